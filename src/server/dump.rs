//! Dump: every call in progress and every running agent, with what each waits on.

use std::time::Duration;

use super::Server;
use super::view::Entry;
use crate::config::waits;
use crate::conversation::Conversation;
use crate::model::agent::State;
use crate::model::error::Result;
use crate::model::health::{Wait, Waiter};
use crate::model::options::Paging;
use crate::model::text::inert;
use crate::model::time::span;
use crate::store::agents;

pub fn dump(server: &Server, _: [&str; 0], options: Paging) -> Result<Vec<Wait>> {
    let millis = |span: Duration| span.as_millis() as u64;
    let mut lines = Vec::new();
    for call in server.calls.open() {
        let (waits_on, since) = waits::of(call.thread).unwrap_or(("nothing: it is working".into(), call.began));
        let (duration_ms, waited_ms) = (millis(call.began.elapsed()), millis(since.elapsed()));
        lines.push(Wait {
            kind: Waiter::Call,
            name: call.method,
            client: Some(call.client),
            unit: None,
            duration_ms,
            waits_on,
            waited_ms,
        });
    }
    // A dump is wanted most when something is wrong, so it does without a database that fails.
    let runs = server.cx.db.read(agents::running).unwrap_or_default();
    let mut running: Vec<Entry> = server.view().running().cloned().collect();
    running.sort_by_key(|entry| entry.record.created_usec);
    for Entry { record: agent, reading, .. } in running {
        let started =
            runs.iter().find(|run| run.handle == agent.handle).and_then(|run| Some(run.run.as_ref()?.started));
        let step = reading.summary().position.step;
        let conversation = agent.id.as_ref().map(|id| Conversation::new(&server.cx.paths, &agent.workspace, id));
        let call = conversation.and_then(|conversation| match agent.state {
            State::InFlight => {
                let model = agent.model.as_deref().unwrap_or("its model");
                Some((format!("model call {step}, to {model}"), conversation.steps(&[step]).pop()?.started_usec))
            }
            _ => conversation.open_tool_call(step).map(|(call, since)| (format!("the tool {call}"), since)),
        });
        let between = || ("its driver, between calls".into(), agent.updated_usec.max(started.unwrap_or_default()));
        let (waits_on, since) =
            call.filter(|(_, since)| started.is_none_or(|started| *since >= started)).unwrap_or_else(between);
        let (duration_ms, waited_ms) = (millis(started.unwrap_or(since).elapsed()), millis(since.elapsed()));
        let (name, unit) = (agent.handle.to_string(), agent.unit.clone());
        lines.push(Wait { kind: Waiter::Agent, name, client: None, unit, duration_ms, waits_on, waited_ms });
    }
    options.apply(lines, |line| line.name.clone())
}

pub fn to_journal(server: &Server) {
    let lines = dump(server, [], Paging::default()).unwrap_or_default();
    let calls = lines.iter().filter(|line| line.kind == Waiter::Call).count();
    log::info!("Dump: calls in progress: {calls}; running agents: {}", lines.len() - calls);
    for Wait { kind, name, duration_ms, waits_on, waited_ms, .. } in lines {
        let [running, waited] = [duration_ms, waited_ms].map(|millis| span(Duration::from_millis(millis)));
        log::info!("Dump: {kind} {name}, running for {running}, has waited {waited} on {}", inert(&waits_on));
    }
}
