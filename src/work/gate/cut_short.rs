//! Cleans up after a gate that was killed in the middle of a step.

use std::time::{Duration, Instant};

use super::Running;
use crate::context::Context;
use crate::model::delivery::Delivery;
use crate::model::error::{Doing, Result};
use crate::model::handle::Handle;
use crate::substrate::git::confined::products;
use crate::substrate::git::{Checkout, branch_ref};
use crate::systemd::names;
use crate::work::confined::{Confined, Step, stop_step};
use crate::work::worktree;

/// How long a squash may go on after its gate was killed. Cut short, it leaves the checkout half updated.
const SQUASH_GRACE: Duration = Duration::from_secs(3);

/// Ends the step and cleans up after it, and returns what the operator should know.
///
/// `squash` is the commit that was being delivered.
pub(super) fn tidy(cx: &Context, step: Running, squash: Option<String>, delivery: &Delivery) -> Result<Vec<String>> {
    let confined = Confined::of_project(cx, &delivery.project);
    match step {
        Running::Checks(id) => {
            stop_step(cx, id)?;
            take_checks_back(&confined, delivery)
        }
        Running::Squash(id) => {
            await_squash(cx, id)?;
            stop_step(cx, id)?;
            if let Some(commit) = squash {
                finish_squash(&confined, &delivery.target, commit)?;
            }
            Ok(Vec::new())
        }
    }
}

fn await_squash(cx: &Context, step: Handle) -> Result<()> {
    let (unit, began) = (names::step(step), Instant::now());
    while began.elapsed() < SQUASH_GRACE && cx.systemd.exists(&unit)? {
        std::thread::sleep(Duration::from_millis(20));
    }
    Ok(())
}

/// Takes back what the checks had changed in the worktree, which the next gate would take for the work.
fn take_checks_back(confined: &Confined<'_>, delivery: &Delivery) -> Result<Vec<String>> {
    let (cx, top) = (confined.cx, &delivery.worktree);
    let Ok(checkout) = Checkout::at(top) else { return Ok(Vec::new()) };
    checkout.return_to_branch()?;
    if !products::are_cut_short(&checkout) {
        return Ok(Vec::new());
    }
    // The changes may as well be the operator's.
    let reference = worktree::reference("checks", None);
    checkout.snapshot(&reference, cx.config().checkpoints.cap(), &confined.access(top))?;
    if !confined.run::<bool>(top, Step::TakeChecksBack)? {
        checkout.remove_reference(&reference)?;
        return Ok(Vec::new());
    }
    Ok(vec![format!("files changed during the checks, and are now as they were before; {reference} has the changes")])
}

/// Updates the files of a checkout whose branch has moved to `commit`. Its next commit would otherwise undo the
/// delivery.
fn finish_squash(confined: &Confined<'_>, target: &str, commit: String) -> Result<()> {
    let main = Checkout::at(&confined.project)?;
    let has_moved = main.leads_to(&branch_ref(target), commit.parse().doing("read the gate's report")?);
    match main.holder_of(target).filter(|_| has_moved) {
        Some(holder) => confined.run(&holder, Step::CatchUp { base: format!("{commit}^"), commit }),
        None => Ok(()),
    }
}
