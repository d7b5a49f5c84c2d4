//! Why a fleet starts nothing, and whether it has anything left to do.

use std::collections::BTreeMap;

use super::{KeptTask, Move, Need, Situation, tasks_with};
use crate::model::progress::Stage;
use crate::model::task::TaskSpec;
use crate::model::text::count;

/// Why one open task does not start.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Ready,
    AtWork,
    /// Its agent is parked, and the fleet goes on with it once the operator has answered.
    Parked,
    /// The fleet has done what it can.
    LeftToOperator,
    Proposed,
    LacksCode,
    Blocked,
    ClaimedByOthers,
    LacksTags,
}

impl Standing {
    fn words(self) -> &'static str {
        match self {
            Self::Ready => "ready",
            Self::AtWork => "under way",
            Self::Parked => "waiting for your answer",
            Self::LeftToOperator => "left to you",
            Self::Proposed => "waiting to be merged",
            Self::LacksCode => "waiting for code from another machine",
            Self::Blocked => "blocked",
            Self::ClaimedByOthers => "claimed outside the fleet",
            Self::LacksTags => "without the fleet's tags",
        }
    }
}

impl Situation<'_> {
    pub(super) fn why_idle(&self, needs: &[(&KeptTask, Need)], free_slots: usize) -> String {
        if let Some(hold) = &self.fleet.why {
            return hold.clone();
        }
        if free_slots > 0 {
            return self.describe_backlog(needs);
        }
        let full = match self.fleet.cap {
            1 => "its only slot is taken".into(),
            cap => format!("all its {cap} slots are taken"),
        };
        match tasks_with(needs, &Need::Parked).len() {
            0 => full,
            parked => format!(
                "{full}, {parked} by waiting for you, since no more than {} may wait without one (--max-waiting)",
                count(self.fleet.max_waiting, "agent")
            ),
        }
    }

    /// Says why none of the open tasks can start.
    pub(super) fn describe_backlog(&self, needs: &[(&KeptTask, Need)]) -> String {
        let mut numbers = BTreeMap::<Standing, u32>::new();
        for spec in self.open_tasks() {
            *numbers.entry(self.standing(spec, needs)).or_default() += 1;
        }
        if numbers.is_empty() {
            return "no task is open".into();
        }
        let parts = numbers.into_iter().map(|(standing, number)| format!("{number} {}", standing.words()));
        let mut text = format!("no task can start: {}", Vec::from_iter(parts).join(", "));
        let mut lacking = self.open_tasks().filter(|spec| self.is_due(spec, needs));
        if let Some((task, needed)) = lacking.find_map(|spec| Some((&spec.id, (self.lacks_code_of)(spec)?))) {
            text += &format!("; {task} needs the code of {needed}, which has not arrived");
        }
        text
    }

    /// Whether no task is left that the fleet could start, go on with or deliver.
    pub(super) fn is_through(&self, needs: &[(&KeptTask, Need)]) -> bool {
        use Standing::{AtWork, LacksCode, Parked, Ready};
        self.is_backlog_current
            && self.fleet.paused_by.is_none()
            && self.open_tasks().all(|spec| ![Ready, AtWork, Parked, LacksCode].contains(&self.standing(spec, needs)))
    }

    fn open_tasks(&self) -> impl Iterator<Item = &TaskSpec> {
        self.backlog.iter().copied().filter(|spec| !spec.closed)
    }

    fn standing(&self, spec: &TaskSpec, needs: &[(&KeptTask, Need)]) -> Standing {
        let has_subtasks = spec.subtasks.iter().any(self.is_open);
        match needs.iter().find(|(task, _)| task.id == spec.id) {
            Some((_, Need::Parked | Need::Aside)) => Standing::Parked,
            Some((task, Need::Nothing)) => match task.progress.stage {
                Stage::Closing | Stage::Landed { .. } => Standing::AtWork,
                Stage::Proposed { .. } => Standing::Proposed,
                _ => Standing::LeftToOperator,
            },
            Some((_, Need::Move(Move::Close))) if has_subtasks => Standing::Blocked,
            Some((_, need)) if *need != Need::Move(Move::Start) => Standing::AtWork,
            _ if self.is_due(spec, needs) && !has_subtasks => {
                if (self.lacks_code_of)(spec).is_some() {
                    Standing::LacksCode
                } else {
                    Standing::Ready
                }
            }
            _ if spec.claimant.is_some() => Standing::ClaimedByOthers,
            _ if !self.fleet.takes(spec) => Standing::LacksTags,
            _ => Standing::Blocked,
        }
    }
}
