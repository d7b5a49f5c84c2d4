//! Why an agent needs the operator.

use super::agent::StopReason;
use super::delivery::{Merge, MergeState};
use super::facts::Facts;
use super::status::{Park, Status};
use super::task::{Assignment, Release, Stage, Supervisor};
use super::text::count;
use super::time::Usec;

super::words! {
    /// Most urgent first: an agent that is blocked on the operator, then one that went wrong, then news.
    Signal {
        Held = "held",
        Question = "question",
        Budget = "budget",
        Diverged = "diverged",
        Conflicted = "conflicted",
        Stopped = "stopped",
        Truncated = "truncated",
        Flagged = "flagged",
        Notify = "notify",
        Mail = "mail",
        Review = "review",
        Done = "done",
    }
}

/// A signal with its cause.
#[derive(Debug, Clone, PartialEq)]
pub struct Raised {
    pub signal: Signal,
    /// Seen keeps this. The signal is quiet until it differs.
    pub evidence: String,
    pub why: String,
}

/// What the rest of an agent's tree is doing.
#[derive(Debug, Clone, Copy, Default)]
pub struct Surroundings {
    /// Some agent of the tree runs, and may be about to wake this one.
    pub tree_running: bool,
    /// A descendant runs or is parked, or a job's result is due.
    pub work_below: bool,
}

/// What a task, or a merge, makes of its agent's coming to rest.
#[derive(PartialEq)]
enum News {
    /// The same as for an agent with no task.
    Plain,
    /// The task is settled, or yog takes the next step itself.
    None,
    /// `or_stop` is false while a fleet answers for failures.
    Review {
        why: String,
        or_stop: bool,
    },
    Trouble {
        at: Usec,
        why: String,
        failing_lines: Vec<String>,
    },
}

fn news(Facts { registration, summary, .. }: Facts<'_>) -> News {
    match (&registration.assignment, &registration.merge) {
        _ if registration.parent.is_some() => News::Plain,
        (Some(task), _) => news_of_task(task, summary.updated),
        (None, Some(merge)) if summary.updated <= merge.at => news_of_merge(merge),
        (None, _) => News::Plain,
    }
}

fn news_of_merge(Merge { at, state, why, failing_lines, .. }: &Merge) -> News {
    match (state, why) {
        (MergeState::Failed, Some(why)) => {
            News::Trouble { at: *at, why: format!("it is not merged: {why}"), failing_lines: failing_lines.clone() }
        }
        _ => News::None,
    }
}

/// What a failed check printed, for as long as that failure is raised.
pub fn failing_lines(facts: Facts<'_>, raised: &[Raised]) -> Vec<String> {
    match news(facts) {
        News::Trouble { failing_lines, .. } if !raised.is_empty() => failing_lines,
        _ => Vec::new(),
    }
}

fn news_of_task(Assignment { id, progress, release, .. }: &Assignment, updated: Usec) -> News {
    let stage = if progress.stage.is_outdated(updated) { &Stage::Working } else { &progress.stage };
    match (release, stage, progress.supervisor) {
        (Some(Release::Settled(at)), ..) if updated > *at => News::Plain,
        (Some(Release::FailedStart), ..) => News::Plain,
        (None, Stage::Proposed { at, .. }, _) if updated > *at => News::Review {
            why: format!("task {id} has more work; close it again to update its pull request"),
            or_stop: true,
        },
        (Some(_), ..) | (None, Stage::Closing | Stage::Proposed { .. } | Stage::Landed { .. }, _) => News::None,
        (None, Stage::Stuck { at, why }, _)
        | (None, Stage::Returned { at, why }, Supervisor::Operator | Supervisor::Fleet) => {
            News::Trouble { at: *at, why: format!("task {id}: {why}"), failing_lines: progress.failing_lines.clone() }
        }
        (None, _, Supervisor::ClosingFleet) => News::None,
        (None, _, supervisor) => {
            News::Review { why: format!("task {id} is ready for review"), or_stop: supervisor == Supervisor::Operator }
        }
    }
}

/// The signals that the operator has not seen, most urgent first.
pub fn raised(facts: Facts<'_>, status: &Status, around: Surroundings) -> Vec<Raised> {
    let Facts { registration, summary, .. } = facts;
    let position = format!("{}.{}", summary.position.step, summary.position.entry);
    let mut all = Vec::new();
    let mut raise = |signal, evidence: String, why: String| {
        if registration.seen.get(&signal) != Some(&evidence) {
            all.push(Raised { signal, evidence, why });
        }
    };

    let news = news(facts);
    let with_cautions =
        |why: String| registration.cautions.iter().fold(why, |why, caution| format!("{why}; its work {caution}"));
    match status {
        Status::Parked(Park::Held(held)) => {
            raise(Signal::Held, format!("{position} {}", held.call), format!("a call is held: {}", held.reason));
        }
        Status::Parked(Park::Question(held)) => {
            let choices =
                if held.choices.is_empty() { String::new() } else { format!(" [{}]", held.choices.join(" | ")) };
            raise(Signal::Question, format!("{position} {}", held.call), format!("it asks: {}{choices}", held.reason));
        }
        Status::Parked(Park::Budget(why)) => raise(Signal::Budget, position, why.clone()),
        Status::Stopped { reason: StopReason::Operator, .. } => {}
        Status::Stopped { .. } | Status::Finished if news == News::None => {}
        Status::Stopped { .. } if matches!(news, News::Review { or_stop: false, .. }) => {}
        Status::Stopped { reason, failure } => {
            let signal = if *reason == StopReason::OutputLimit { Signal::Truncated } else { Signal::Stopped };
            let at = registration.ending.as_ref().map_or(0, |ending| ending.at.0);
            let own = failure.clone().unwrap_or_else(|| reason.to_string());
            raise(signal, format!("{position} {at}"), if let News::Trouble { why, .. } = news { why } else { own });
        }
        Status::Finished if registration.parent.is_none() && !around.work_below && !registration.halted => {
            // Compaction renumbers entries without the agent having said anything new.
            let step = summary.position.step;
            match news {
                News::Review { why, .. } => raise(Signal::Review, step.to_string(), with_cautions(why)),
                News::Trouble { at, why, .. } => raise(Signal::Review, format!("{step} {}", at.0), with_cautions(why)),
                News::Plain | News::None => {
                    raise(Signal::Done, step.to_string(), with_cautions("it finished its turn".into()))
                }
            }
        }
        Status::Finished | Status::Live | Status::InFlight | Status::Parked(Park::Provider(_)) => {}
    }
    if let Some(mail) = summary.mail.filter(|_| {
        !around.tree_running && !registration.mail_in_transit && !registration.halted && !status.is_parked()
    }) {
        let why = format!("{} waiting with no driver; `yog scan` delivers mail", count(mail.count, "message"));
        raise(Signal::Mail, mail.newest.0.to_string(), why);
    }
    if let Some(mark) = summary.marks.notify.as_ref().filter(|_| status.stop_reason() != Some(StopReason::Operator)) {
        raise(Signal::Notify, mark.clone(), "its workflow asked for you".into());
    }
    if let Some(mark) = &summary.marks.conflicted {
        raise(Signal::Conflicted, mark.clone(), "litany could not merge into its conversation branch".into());
    }
    if let Some(verdict) = &registration.diverged {
        raise(
            Signal::Diverged,
            verdict.at.0.to_string(),
            format!("the monitor says that it has diverged: {}", verdict.reason),
        );
    }
    if let Some(flag) = &registration.flag {
        raise(Signal::Flagged, flag.at.0.to_string(), format!("flagged: {}", flag.reason));
    }
    all.sort_by_key(|raised| raised.signal);
    all
}

#[cfg(test)]
mod tests;
