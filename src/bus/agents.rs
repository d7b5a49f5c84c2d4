//! `org.yog.Yog1.Agents`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::agent::{Agent, Resumed, Scanned, Sent, Started};
use crate::model::checkpoint::{Checkpoint, Undone};
use crate::model::delivery::Discarded;
use crate::model::files::{Change, File};
use crate::model::health::{Done, Load};
use crate::model::job::Job;
use crate::model::options::{self, Paging, Plain};
use crate::model::step::{Prompt, Step};
use crate::model::transcript::{Part, Piece};
use crate::server::queries;
use crate::verbs::agents::{
    attention, compact, config, delete, fork, merge, read, resume, scan, start, steer, stop, undo,
};

super::interface! {
    "org.yog.Yog1.Agents";
    actions {
        start(goal; options::Start) -> Started = AgentStart, start::start;
        message(agent, text; options::Message) -> Sent = AgentMessage, steer::message;
        interrupt(agent, text; Plain) -> Agent = AgentInterrupt, steer::interrupt;
        stop(agent; options::Stop) -> Agent = AgentStop, stop::stop;
        nudge(agent; Plain) -> Agent = AgentNudge, steer::nudge;
        resume(; options::Resume) -> Resumed = AgentResume, resume::resume;
        compact(agent; options::Compact) -> Agent = AgentCompact, compact::compact;
        scan(workspace; Plain) -> Scanned = AgentScan, scan::scan;
        fork(agent, goal; options::Fork) -> Started = AgentFork, fork::fork;
        retarget(agent; options::Retarget) -> Agent = AgentRetarget, config::retarget;
        set_workflow(agent; options::SetWorkflow) -> Agent = AgentSetWorkflow, config::set_workflow;
        switch_model(agent, model; Plain) -> Agent = AgentSwitchModel, config::switch_model;
        undo(agent; options::Undo) -> Undone = AgentUndo, undo::undo;
        merge(agent; options::Merge) -> Job = AgentMerge, merge::merge;
        discard(agent; options::Discard) -> Discarded = AgentDiscard, merge::discard;
        delete(agent; options::Delete) -> Done = AgentDelete, delete::delete;
        flag(agent; options::Flag) -> Agent = AgentFlag, attention::flag;
        seen(agent; options::Seen) -> Agent = AgentSeen, attention::seen;
    }
    queries {
        get(agent; Plain) -> Agent = queries::get;
        step(agent; options::Step) -> Prompt = read::step;
    }
    lists {
        list(; options::List) -> Agent = queries::list;
        attention(; options::Attention) -> Agent = queries::attention;
        transcript(agent; options::Transcript) -> Part = read::transcript;
        follow(agent; Paging) -> Piece = read::follow;
        steps(agent; Paging) -> Step = read::steps;
        inbox(agent; Paging) -> Part = read::inbox;
        files(agent; options::Files) -> File = read::files;
        diff(agent; options::Diff) -> Change = read::diff;
        checkpoints(agent; Paging) -> Checkpoint = read::checkpoints;
        usage(; Paging) -> Load = queries::usage;
    }

    #[zbus(signal)]
    pub(super) async fn changed(emitter: &SignalEmitter<'_>, agent: Record) -> zbus::Result<()>;

    #[zbus(signal)]
    pub(super) async fn output(emitter: &SignalEmitter<'_>, piece: Record) -> zbus::Result<()>;
}
