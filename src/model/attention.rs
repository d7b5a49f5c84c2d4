//! Why an agent needs the operator.

use strum::{Display, VariantArray, VariantNames};

use super::agent::StopReason;
use super::delivery::{Merge, MergeState};
use super::facts::{Facts, Registration};
use super::progress::{Stage, Supervisor};
use super::spend::Budget;
use super::status::{Park, Status};
use super::task::{Assignment, Release};
use super::text::count;
use super::time::Usec;
use super::word::impl_word;

/// Most urgent first: an agent that is blocked on the operator, then one that went wrong, then news.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Signal {
    Held,
    Question,
    Budget,
    Runaway,
    Diverged,
    Conflicted,
    Stopped,
    Truncated,
    Flagged,
    Notify,
    Mail,
    Review,
    Done,
}
impl_word!(Signal);

/// A signal with its cause.
#[derive(Debug, Clone, PartialEq)]
pub struct Raised {
    pub signal: Signal,
    /// What tells this occurrence from the next. `yog seen` stores it, and the signal is quiet until it differs.
    pub evidence: String,
    pub why: String,
}

/// What the rest of an agent's tree is doing.
#[derive(Debug, Clone, Copy, Default)]
pub struct TreeActivity {
    /// Some agent of the tree runs, and may be about to wake this one.
    pub any_running: bool,
    /// A descendant runs or is parked, or a job's result is due.
    pub work_below: bool,
}

/// How the delivery of an agent's work stands, which decides what its coming to rest raises.
enum Work {
    /// No task or merge applies to the latest turn.
    Plain,
    /// The work is settled, or yog takes the next step itself.
    Handled,
    /// The operator reviews the work once it is finished.
    ForReview {
        why: String,
        /// A fleet tries the agent again if it stops.
        is_retried: bool,
    },
    /// The gate refused the work, or a fleet gave up on it.
    Failed { at: Usec, why: String, failing_lines: Vec<String> },
}

impl Work {
    fn of(Facts { registration, summary, .. }: Facts<'_>) -> Self {
        if registration.parent.is_some() {
            return Self::Plain;
        }
        match (&registration.assignment, &registration.merge) {
            (Some(task), _) => Self::of_task(task, summary.updated),
            (None, Some(merge)) if summary.updated <= merge.at => Self::of_merge(merge),
            (None, _) => Self::Plain,
        }
    }

    fn of_merge(Merge { at, state, why, failing_lines, .. }: &Merge) -> Self {
        match (state, why) {
            (MergeState::Failed, Some(why)) => {
                Self::Failed { at: *at, why: format!("it is not merged: {why}"), failing_lines: failing_lines.clone() }
            }
            _ => Self::Handled,
        }
    }

    /// `updated` is when the agent's conversation last changed.
    fn of_task(Assignment { id, progress, release, .. }: &Assignment, updated: Usec) -> Self {
        match release {
            Some(Release::Settled(at)) if updated > *at => return Self::Plain,
            Some(Release::FailedStart) => return Self::Plain,
            Some(Release::Settled(_) | Release::Retried) => return Self::Handled,
            None => {}
        }
        match (progress.stage.as_of(updated), progress.supervisor) {
            (Stage::Proposed { at, .. }, _) if updated > *at => Self::ForReview {
                why: format!("task {id} has more work; close it again to update its pull request"),
                is_retried: false,
            },
            (Stage::Closing | Stage::Proposed { .. } | Stage::Landed { .. }, _) => Self::Handled,
            (Stage::Stuck { at, why }, _) | (Stage::Returned { at, why }, Supervisor::Operator | Supervisor::Fleet) => {
                Self::Failed {
                    at: *at,
                    why: format!("task {id}: {why}"),
                    failing_lines: progress.failing_lines.clone(),
                }
            }
            (_, Supervisor::ClosingFleet) => Self::Handled,
            (_, supervisor) => Self::ForReview {
                why: format!("task {id} is ready for review"),
                is_retried: supervisor == Supervisor::Fleet,
            },
        }
    }
}

/// Returns what a failed check printed, for as long as that failure is raised.
pub fn failing_lines(facts: Facts<'_>, raised: &[Raised]) -> Vec<String> {
    match Work::of(facts) {
        Work::Failed { failing_lines, .. } if !raised.is_empty() => failing_lines,
        _ => Vec::new(),
    }
}

/// Returns the signals that the operator has not seen, most urgent first.
pub fn raised(facts: Facts<'_>, status: &Status, tree: TreeActivity) -> Vec<Raised> {
    let mut all = signals_of_marks(facts, status);
    all.extend(signal_of_status(facts, status, tree));
    all.extend(signal_of_mail(facts, status, tree));
    all.extend(signal_of_runaway(facts, status, tree));
    all.retain(|raised| facts.registration.seen.get(&raised.signal) != Some(&raised.evidence));
    all.sort_by_key(|raised| raised.signal);
    all
}

/// Returns the signal that says how the agent came to rest, if that needs the operator.
fn signal_of_status(facts: Facts<'_>, status: &Status, tree: TreeActivity) -> Option<Raised> {
    match status {
        Status::Live | Status::InFlight => None,
        Status::Parked(park) => signal_of_park(facts, park),
        Status::Stopped { reason, failure } => signal_of_stop(facts, *reason, failure.as_deref()),
        Status::Finished => signal_of_finish(facts, tree),
    }
}

/// Returns how far the conversation has come, in the form that stored evidence has.
fn position(Facts { summary, .. }: Facts<'_>) -> String {
    format!("{}.{}", summary.position.step, summary.position.entry)
}

fn signal_of_park(facts: Facts<'_>, park: &Park) -> Option<Raised> {
    let position = position(facts);
    match park {
        Park::Held(held) => {
            let why = format!("a call is held: {}", held.reason);
            Some(Raised { signal: Signal::Held, evidence: format!("{position} {}", held.call), why })
        }
        Park::Question(held) => {
            let mut why = format!("it asks: {}", held.reason);
            if !held.choices.is_empty() {
                why += &format!(" [{}]", held.choices.join(" | "));
            }
            Some(Raised { signal: Signal::Question, evidence: format!("{position} {}", held.call), why })
        }
        Park::Budget(why) => Some(Raised { signal: Signal::Budget, evidence: position, why: why.clone() }),
        Park::Provider(_) | Park::Slot => None,
    }
}

fn signal_of_stop(facts: Facts<'_>, reason: StopReason, failure: Option<&str>) -> Option<Raised> {
    let signal = match reason {
        StopReason::Operator => return None,
        StopReason::OutputLimit => Signal::Truncated,
        StopReason::Provider | StopReason::Crash | StopReason::Oom | StopReason::Reboot => Signal::Stopped,
    };
    let why = match Work::of(facts) {
        Work::Handled | Work::ForReview { is_retried: true, .. } => return None,
        Work::Failed { why, .. } => why,
        Work::Plain | Work::ForReview { is_retried: false, .. } => failure.unwrap_or(reason.as_str()).to_owned(),
    };
    // Two drivers can die at one position, so the evidence has the time too.
    let ended_at = facts.registration.ending.as_ref().map_or(0, |ending| ending.at.0);
    Some(Raised { signal, evidence: format!("{} {ended_at}", position(facts)), why })
}

fn signal_of_finish(facts: Facts<'_>, tree: TreeActivity) -> Option<Raised> {
    let Facts { registration, summary, .. } = facts;
    if registration.parent.is_some() || registration.halted || tree.work_below {
        return None;
    }
    // The evidence leaves out the entry, because compaction renumbers entries when the agent has said nothing new.
    let step = summary.position.step;
    let (signal, evidence, why) = match Work::of(facts) {
        Work::Handled => return None,
        Work::Plain => (Signal::Done, step.to_string(), "it finished its turn".into()),
        Work::ForReview { why, .. } => (Signal::Review, step.to_string(), why),
        Work::Failed { at, why, .. } => (Signal::Review, format!("{step} {}", at.0), why),
    };
    Some(Raised { signal, evidence, why: with_cautions(why, registration) })
}

/// Adds to `why` what the agent's work does to the checks that will judge it.
fn with_cautions(mut why: String, registration: &Registration) -> String {
    for caution in &registration.cautions {
        why += &format!("; its work {caution}");
    }
    why
}

/// Returns the signal for mail that no driver is going to read.
fn signal_of_mail(
    Facts { registration, summary, .. }: Facts<'_>,
    status: &Status,
    tree: TreeActivity,
) -> Option<Raised> {
    let mail = summary.mail?;
    let may_get_driver = tree.any_running || registration.mail_in_transit;
    let rests_on_purpose = registration.halted || status.is_parked();
    if may_get_driver || rests_on_purpose {
        return None;
    }
    let why = format!("{} waiting with no driver; `yog scan` delivers mail", count(mail.count, "message"));
    Some(Raised { signal: Signal::Mail, evidence: mail.newest.0.to_string(), why })
}

/// Returns the signal for a long turn with no spending limit, for as long as that turn goes on without a budget.
fn signal_of_runaway(Facts { registration, .. }: Facts<'_>, status: &Status, tree: TreeActivity) -> Option<Raised> {
    let flag = registration.runaway.as_ref()?;
    let goes_on = status.is_running_or_parked() || tree.work_below;
    let raised = Raised { signal: Signal::Runaway, evidence: flag.at.0.to_string(), why: flag.reason.clone() };
    (goes_on && registration.budget == Budget::default()).then_some(raised)
}

/// Returns the signals for the marks and flags that others put on an agent, whether it runs or not.
fn signals_of_marks(Facts { registration, summary, .. }: Facts<'_>, status: &Status) -> Vec<Raised> {
    let mut all = Vec::new();
    if let Some(mark) = &summary.marks.notify
        && status.stop_reason() != Some(StopReason::Operator)
    {
        all.push(Raised { signal: Signal::Notify, evidence: mark.clone(), why: "its workflow asked for you".into() });
    }
    if let Some(mark) = &summary.marks.conflicted {
        let why = "litany could not merge into its conversation branch".into();
        all.push(Raised { signal: Signal::Conflicted, evidence: mark.clone(), why });
    }
    if let Some(verdict) = &registration.diverged {
        let why = format!("the monitor says that it has diverged: {}", verdict.reason);
        all.push(Raised { signal: Signal::Diverged, evidence: verdict.at.0.to_string(), why });
    }
    if let Some(flag) = &registration.flag {
        let why = format!("flagged: {}", flag.reason);
        all.push(Raised { signal: Signal::Flagged, evidence: flag.at.0.to_string(), why });
    }
    all
}

#[cfg(test)]
mod tests;
