//! `org.yog.Yog1.Agents`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::agent::{Agent, Scanned, Started};
use crate::model::options::{self, Plain};
use crate::model::transcript::Part;
use crate::server::queries;
use crate::verbs::{read, start, steer, stop};

super::interface! {
    "org.yog.Yog1.Agents";
    actions {
        start(goal; options::Start) -> Started = AgentStart, start::start;
        message(agent, text; Plain) -> Agent = AgentMessage, steer::message;
        interrupt(agent, text; Plain) -> Agent = AgentInterrupt, steer::interrupt;
        stop(agent; Plain) -> Agent = AgentStop, stop::stop;
        nudge(agent; Plain) -> Agent = AgentNudge, steer::nudge;
        scan(workspace; Plain) -> Scanned = AgentScan, steer::scan;
    }
    queries {
        get(agent; Plain) -> Agent = queries::get;
    }
    lists {
        list(; options::List) -> Agent = queries::list;
        transcript(agent; options::Transcript) -> Part = read::transcript;
    }

    #[zbus(signal)]
    pub(super) async fn changed(emitter: &SignalEmitter<'_>, agent: Record) -> zbus::Result<()>;
}
