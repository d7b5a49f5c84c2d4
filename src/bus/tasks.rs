//! `org.yog.Yog1.Tasks`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::files::Change;
use crate::model::health::Done;
use crate::model::import::Imported;
use crate::model::job::Job;
use crate::model::options::{self, OfTask, Paging};
use crate::model::task::{Fleet, Task};
use crate::server::boards;
use crate::verbs::tasks::{attempts, claims, close, edit, fleet, import, read};

super::interface! {
    "org.yog.Yog1.Tasks";
    actions {
        create(title; options::CreateTask) -> Task = TaskCreate, edit::create;
        update(task; options::UpdateTask) -> Task = TaskUpdate, edit::update;
        import(text; options::ImportTasks) -> Imported = TaskImport, import::import;
        reopen(task; options::ReopenTask) -> Task = TaskReopen, edit::reopen;
        claim(task; options::ClaimTask) -> Task = TaskClaim, claims::claim;
        unclaim(task; options::UnclaimTask) -> Task = TaskUnclaim, claims::unclaim;
        close(task; options::CloseTask) -> Job = TaskClose, close::close;
        fan(task; options::Fan) -> Task = TaskFan, attempts::fan;
        deliver(agent; options::CloseTask) -> Job = TaskDeliver, close::deliver;
        retire(task; options::Retire) -> Task = TaskRetire, attempts::retire;
        share(remote; options::Share) -> Done = TaskShare, edit::share;
        start_fleet(; options::StartFleet) -> Fleet = FleetStart, fleet::start;
        stop_fleet(; OfTask) -> Done = FleetStop, fleet::stop;
    }
    queries {
        get(task; OfTask) -> Task = read::get;
    }
    lists {
        board(; options::Board) -> Task = boards::board;
        diff(task; options::TaskDiff) -> Change = read::diff;
        fleets(; Paging) -> Fleet = fleet::list;
    }

    #[zbus(signal)]
    pub(super) async fn changed(emitter: &SignalEmitter<'_>, task: Record) -> zbus::Result<()>;
}
