//! `org.yog.Yog1.Manager`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::health::{Check, Done, Overview, Wait};
use crate::model::history::Batch;
use crate::model::leftover::Collected;
use crate::model::lookup::{Hit, Meaning, Note, Resolved};
use crate::model::options::{self, Paging, Plain};
use crate::model::record::Map;
use crate::model::report::Report;
use crate::model::web::Invitation;
use crate::server::{dump, queries, report};
use crate::verbs::manager::{gc, history, meaning, notes, ops, reload, web};

super::interface! {
    "org.yog.Yog1.Manager";
    actions {
        ack(; options::Ack) -> Done = Ack, ops::ack;
        note(text; Plain) -> Note = Note, notes::note;
        gc(; options::Gc) -> Collected = Gc, gc::gc;
        enable_meaning(model; options::EnableMeaning) -> Done = MeaningEnable, meaning::enable;
        disable_meaning(; Plain) -> Done = MeaningDisable, meaning::disable;
        open_web(; options::OpenWeb) -> Invitation = WebOpen, web::open;
        close_web(; Plain) -> Done = WebClose, web::close;
        reload(; Plain) -> Done = Reload, reload::reload;
    }
    queries {
        resolve(handle; Plain) -> Resolved = queries::resolve;
        status(; Plain) -> Overview = queries::status;
        report(; options::Report) -> Report = report::report;
        meaning(; Plain) -> Meaning = queries::meaning;
        history(kind; options::History) -> Batch = history::batch;
    }
    lists {
        ops(; options::Ops) -> Map = ops::ops;
        search(text; options::Search) -> Hit = queries::search;
        dump(; Paging) -> Wait = dump::dump;
        doctor(; Paging) -> Check = queries::doctor;
    }

    #[zbus(signal)]
    pub(super) async fn op(emitter: &SignalEmitter<'_>, row: Record) -> zbus::Result<()>;

    #[zbus(property(emits_changed_signal = "const"))]
    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    #[zbus(property)]
    fn running(&self) -> u32 {
        self.0.view().counts().running
    }

    #[zbus(property)]
    fn attention(&self) -> u32 {
        self.0.view().counts().attention
    }
}
