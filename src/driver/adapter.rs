//! What litany runs for each model call: a request on standard input, events on standard output.

use std::io;

use serde_json::{Value, json};

use super::surroundings::AgentSurroundings;
use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::lifecycle::outage;
use crate::model::error::{Doing, Result, error};
use crate::model::facts::Registration;
use crate::model::failure::{Cause, Failure};
use crate::model::job::{AWAIT_JOBS, MISSING_TOOL};
use crate::model::name::AgentId;
use crate::model::op::Verb;
use crate::model::policy::circles::Outcome;
use crate::model::replay::Replay;
use crate::provider::prompt::{self, Prompt};
use crate::provider::{Caller, Progress, Target, Unanswered};
use crate::registry::find;
use crate::store::ledger::Purpose;
use crate::store::{agents, turns, windows};
use crate::substrate::brazen::Reply;
use crate::substrate::litany::request::Request;
use crate::substrate::litany::{events, shelf, steps};
use crate::verbs::agents::read;
use crate::verbs::policy;
use crate::verbs::policy::calls::ToolCall;

/// Makes the call for `agent` on the provider that litany named. Whatever goes wrong is an event that litany records.
pub fn run(cx: &Context, agent: Option<&Registration>, provider: &str) -> io::Result<u8> {
    match call(cx, agent, provider) {
        Ok(reply) => events::reply(reply).map(|()| 0),
        Err(unanswered) => events::fail(failure(unanswered)),
    }
}

fn failure(unanswered: Unanswered) -> Failure {
    match unanswered {
        Unanswered::Failed(failure) => failure,
        Unanswered::Rejected(_, complaint) => Failure { cause: Cause::Request, message: complaint.sentence() },
    }
}

fn call(cx: &Context, agent: Option<&Registration>, provider: &str) -> Result<Reply, Unanswered> {
    let request = Request::read(io::stdin().lock())?;
    let choice = request.choice(provider.parse()?, agent);
    let target = Target::open(&cx.db, agent.map(|agent| &agent.workspace), choice)?;
    let report = |progress: Progress<'_>| {
        send_to_litany(progress).doing("answer litany")?;
        agent.map_or(Ok(()), |agent| record(cx, agent, progress))
    };
    let caller = Caller { paths: &cx.paths, db: &cx.db, agent, purpose: Purpose::Agent, report: &report };
    let Some(agent) = agent else { return prompt::pass_on(caller, target, request.into_neutral()) };

    shelf::shelve(&cx.paths, &Workspace::named(&cx.paths, &agent.workspace), id_of(agent)?)?;
    let request = request.into_neutral();
    let offered = request.offered_names();
    let mut reply = Prompt::load(caller, agent, &AgentSurroundings { cx, agent }, target, request)?.reply()?;
    policy::runaways::count_model_call(cx, agent)?;
    count_missing_tools(cx, agent, &offered, &mut reply)?;
    // litany would tell the parent that its child has finished, while the child only waits for a job.
    if reply.ends_turn() && agent.parent.is_some() && has_job_due(cx, agent)? {
        reply.add_call(AWAIT_JOBS);
    }
    if !reply.replay.adds_anything() {
        // Only the origin can say that the model is not the role's.
        let is_pinned = agent.setup.as_ref().is_some_and(|setup| setup.model_pinned);
        let origin = if is_pinned { reply.replay.origin } else { String::new() };
        reply.replay = Replay { origin, ..Replay::default() };
    }
    Ok(reply)
}

/// Counts each call of a tool that the agent does not have as a failure. One that goes on with a circle is made a call
/// of [`MISSING_TOOL`], so that it gets a verdict and is held.
fn count_missing_tools(cx: &Context, agent: &Registration, offered: &[String], reply: &mut Reply) -> Result<()> {
    let digest = ToolCall { id: "", name: MISSING_TOOL, input: &Value::Null }.digest();
    for (name, input) in reply.calls_mut().filter(|(name, _)| !offered.contains(name)) {
        if cx.db.read(|db| turns::recent_calls(db, agent.handle))?.circle(digest).is_some() {
            *input = json!({ "tool": name, "input": input });
            *name = MISSING_TOOL.into();
            break;
        }
        cx.db.write(|db| turns::add_call(db, agent.handle, digest, Outcome::Failed))?;
    }
    Ok(())
}

fn has_job_due(cx: &Context, agent: &Registration) -> Result<bool> {
    // The jobs are read before the inbox, because a job stops being due once its result is in the inbox.
    Ok(find::by_handle(cx, agent.handle)?.jobs_due > 0 || Conversation::required(&cx.paths, agent)?.has_jobs_result())
}

fn send_to_litany(progress: Progress<'_>) -> io::Result<()> {
    match progress {
        Progress::Begun(model) => events::begin(model),
        Progress::Text(text) => events::live_text(text),
        Progress::Usage(before, now) => events::usage(before, now),
        Progress::CallEnded(error) => events::call_ended(error),
        Progress::Sending(..) | Progress::OverLimit(..) | Progress::Retrying(_) | Progress::Reduced(_) => Ok(()),
    }
}

fn record(cx: &Context, agent: &Registration, progress: Progress<'_>) -> Result<()> {
    match progress {
        Progress::Sending(body, last_entry) => {
            Conversation::required(&cx.paths, agent)?.keep_sent(read::step_number(cx, agent, None)?, body, last_entry)
        }
        Progress::OverLimit(call, why) => policy::spend::park(cx, agent, call, why),
        Progress::Retrying(retry) => outage::note(cx, agent, retry),
        Progress::Reduced(how) => record_window_op(cx, agent, Ok(how)),
        Progress::Begun(_) | Progress::Text(_) | Progress::Usage(..) | Progress::CallEnded(_) => Ok(()),
    }
}

/// Records as an op that the prompt was made smaller, or why it could not be.
fn record_window_op(cx: &Context, agent: &Registration, outcome: Result<&str>) -> Result<()> {
    let mut op = cx.new_op(Verb::AgentWindow, format!("agent {}", agent.handle))?;
    op.set_agent(agent);
    match outcome {
        Ok(how) => op.summary = format!("The prompt of agent {} went {how}", agent.handle),
        Err(cause) => op.fail(&cause),
    }
    cx.record(op)
}

/// Makes the summary that the operator asked for, between two turns. It starts from the request of the agent's last
/// step.
pub fn compact(cx: &Context, agent: &Registration) -> Result<()> {
    // No step is waiting for this call, so nothing is parked for it.
    let report = |progress: Progress<'_>| match progress {
        Progress::OverLimit(..) => Ok(()),
        Progress::Retrying(retry) => outage::note(cx, agent, retry.filter(|retry| !retry.parked)),
        _ => record(cx, agent, progress),
    };
    let summarise = || -> Result<(), Unanswered> {
        let step = steps::Record::new(
            &Workspace::named(&cx.paths, &agent.workspace),
            id_of(agent)?,
            read::step_number(cx, agent, None)?,
        );
        let request = step.request()?;
        let provider = step.provider().ok_or_else(|| error!(Failed, "its last step does not name its provider"))?;
        let target = Target::open(&cx.db, Some(&agent.workspace), request.choice(provider, Some(agent)))?;
        let caller =
            Caller { paths: &cx.paths, db: &cx.db, agent: Some(agent), purpose: Purpose::Agent, report: &report };
        let surroundings = AgentSurroundings { cx, agent };
        Prompt::load(caller, agent, &surroundings, target, request.into_neutral())?
            .compact(agent.compact.as_deref().unwrap_or_default())
    };
    let Err(unanswered) = summarise() else { return Ok(()) };
    let recorded = record_window_op(cx, agent, Err(error!(Failed, "{}", failure(unanswered).message)));
    cx.db.write(|db| {
        agents::set_retry(db, agent.handle, None)?;
        windows::set_compact(db, agent.handle, None)
    })?;
    recorded
}

/// The agent's litany id. litany has made the conversation by the time of any model call.
fn id_of(agent: &Registration) -> Result<&AgentId> {
    agent.id.as_ref().ok_or_else(|| error!(Failed, "agent {} has no conversation", agent.handle))
}
