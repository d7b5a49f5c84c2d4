//! Flag and Seen: raising a signal by hand, and acknowledging those that are raised.

use crate::context::{Context, Lock};
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::facts::Flag;
use crate::model::limits::{NOTE_BYTES, require_text};
use crate::model::op::Op;
use crate::model::options;
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::registry::{find, survey};
use crate::store::{agents, failures};
use crate::verbs::once;

pub fn flag(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Flag) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let reason = options.reason.unwrap_or_else(|| "to look at later".into());
    require_text("reason", &reason, NOTE_BYTES)?;
    let flag = Flag { reason: one_line(&reason, 400), at: Usec::now() };
    op.summary = format!("Flagged agent {}: {}", agent.handle, flag.reason);
    once::commit(cx, op, "flag", |db, _| agents::set_flag(db, agent.handle, &flag))?;
    survey::record(cx, &agent)
}

/// Acknowledges the raised signals. Each one's evidence is kept, and it stays quiet until that differs.
pub fn seen(cx: &Context, op: &mut Op, [agent]: [&str; 1], options: options::Seen) -> Result<Agent> {
    let agent = find::for_action(cx, op, agent)?;
    let _signals = cx.lock(Lock::Signals(agent.handle));
    once::step(cx, op, "acknowledge", |step| {
        let survey::Surveyed { mut registration, mut member, .. } = survey::agent(cx, &agent)?;
        member.raised.retain(|raised| options.signal.is_none_or(|signal| signal == raised.signal));
        let signals: Vec<&str> = member.raised.iter().map(|raised| raised.signal.as_str()).collect();
        let what = if signals.is_empty() { "nothing was raised".into() } else { signals.join(", ") };
        step.op.summary = format!("Saw agent {}: {what}", agent.handle);
        registration.seen.extend(member.raised.into_iter().map(|raised| (raised.signal, raised.evidence)));
        step.commit(|db, _| {
            if options.signal.is_none() {
                failures::acknowledge_those_of(db, agent.handle)?;
            }
            agents::set_seen(db, agent.handle, &registration.seen)
        })
    })?;
    survey::record(cx, &agent)
}
