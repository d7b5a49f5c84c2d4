//! The gate, which checks the work in a worktree and delivers it. A task's Close and an agent's Merge both start it.
//!
//! It is a job that runs no code of the repository's itself. It has the checks run in the agent's sandbox, and then
//! the squash in that of the user's checkout. Its exit hook records the verdict, and finishes the close or the merge.

mod cut_short;
mod end;
mod record;
mod run;

use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::end::job_ended;
pub use self::run::run;
use super::confined::Confined;
use super::ports::Ports;
use super::tasks::backlog;
use super::worktree;
use crate::config::{ProjectConfig, Shim};
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::{output, unit};
use crate::model::delivery::{Delivery, Findings, Refusal};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::{Place, Registration};
use crate::model::handle::Handle;
use crate::model::job::{JobKind, Order};
use crate::model::op::Op;
use crate::model::text::shell_word;
use crate::store::{Connection, agents, jobs, private};
use crate::substrate::balls::Project;
use crate::substrate::git::Checkout;

/// What a gate job leaves for its exit hook.
#[derive(Default, Serialize, Deserialize)]
struct Report {
    /// The step that runs now.
    step: Option<Running>,
    findings: Findings,
    /// The commit that the target is being moved to.
    squash: Option<String>,
    outcome: Option<Outcome>,
}

#[derive(Serialize, Deserialize)]
enum Running {
    Checks(Handle),
    Squash(Handle),
}

#[derive(Serialize, Deserialize)]
enum Outcome {
    Delivered { commit: String },
    ReadyForPullRequest,
    Nothing,
    AlreadyThere,
    Refused(Refusal),
}

impl Report {
    fn load(cx: &Context, job: Handle) -> Self {
        let text = std::fs::read(cx.paths.job_file(job, "gate")).unwrap_or_default();
        serde_json::from_slice(&text).unwrap_or_default()
    }

    fn save(&self, cx: &Context, job: Handle) -> Result<()> {
        let text = serde_json::to_vec(self).doing("write the gate's report")?;
        std::fs::write(cx.paths.job_file(job, "gate"), text).doing("write the gate's report")
    }
}

/// A gate job whose preconditions hold, and which is not yet registered.
pub struct NewGate {
    order: Order,
    /// The variables that the checks get.
    environment: Environment,
    /// All the operator's variables, which the pull request command gets if there is one.
    operators: Option<Environment>,
}

impl NewGate {
    pub fn check(cx: &Context, delivery: Delivery, given: Option<Environment>, allow_env: Vec<String>) -> Result<Self> {
        worktree::require_unshared(cx, &delivery.worktree, delivery.agent)?;
        let operators = backlog::operator_environment(cx, &Project::at(&cx.paths, &delivery.project), given)?;
        let mut environment = operators.clone();
        cx.withhold_secrets(&mut environment, allow_env);
        require_on_branch(&Confined::new(cx, &delivery.project, environment.clone()), &delivery)?;
        if let Some(ports) = Ports::of(cx, &delivery.worktree)? {
            ports.add_to(&mut environment);
        }
        let of_agent = delivery.agent.map(|agent| cx.db.read(|db| agents::context(db, agent))).transpose()?.flatten();
        let context = of_agent.or(environment.context()?);

        let command = format!("exec {} gate \"$YOG_JOB\"", shell_word(&cx.paths.shim(Shim::Unit).to_string_lossy()));
        let plain = unit::order(cx, &command, delivery.project.clone(), None)?;
        let operators = delivery.pull_request.is_some().then_some(operators);
        let description = Some(format!("the gate of {}", delivery.owner()));
        Ok(Self {
            order: Order { kind: JobKind::Gate(delivery.into()), description, context, ..plain },
            environment,
            operators,
        })
    }

    pub fn register(&self, cx: &Context, db: &Connection, op: &Op) -> Result<Handle> {
        let job = jobs::insert(db, op.id.as_str(), None, &self.order)?.handle;
        private::keep_environment(&cx.paths.job_file(job, "environment"), &self.environment)?;
        if let Some(operators) = &self.operators {
            private::keep_environment(&cx.paths.job_file(job, "operator"), operators)?;
        }
        Ok(job)
    }
}

/// Refuses a worktree that is not on its branch. If only the branch is left, the worktree is made again.
fn require_on_branch(confined: &Confined<'_>, Delivery { project, worktree, branch, .. }: &Delivery) -> Result<()> {
    if Checkout::at(project)?.tip(branch).is_some() {
        worktree::open(confined, worktree, branch, "HEAD")?;
    }
    if worktree.exists() {
        let checkout = Checkout::at(worktree)?;
        checkout.return_to_branch()?;
        if checkout.branch().as_ref() != Some(branch) {
            bail!(
                Refused,
                "{} is not on its branch, so its work would not be delivered; check {branch} out there",
                worktree.display()
            );
        }
    }
    Ok(())
}

/// Holds a driver back while a gate has its worktree, which is off its branch then and may be about to go.
pub fn await_end(cx: &Context, agent: &Registration, is_stopped: impl Fn() -> bool) -> Result<()> {
    let Some(top) = agent.place().map(|place| &place.checkout) else { return Ok(()) };
    for job in cx.db.read(jobs::running)? {
        if matches!(&job.order.kind, JobKind::Gate(delivery) if delivery.worktree == *top) {
            output::await_end(cx, job, Duration::MAX, |_| is_stopped())?;
        }
    }
    Ok(())
}

/// Returns the agent's last reply, whole, if that ended its turn.
pub fn summary_of(cx: &Context, agent: &Registration) -> Option<String> {
    Conversation::of(&cx.paths, agent)?.transcript().ok()?.final_reply()
}

/// Returns the settings of the project that the work tree at `top` belongs to.
pub fn settings_of(cx: &Context, top: &Path) -> Result<ProjectConfig> {
    let project = Project::around(&cx.paths, top)?.map_or(top.to_owned(), |project| project.top);
    Ok(cx.config().project(&cx.paths, &project))
}

/// Notes what the work of an agent in a worktree does to its own checks, for whoever reviews it.
pub fn note_cautions(cx: &Context, agent: &Registration) -> Result<()> {
    let place = agent.place().filter(|place| place.is_worktree());
    let Some(Place { checkout: top, project, base: Some(base), .. }) = place.filter(|place| place.checkout.exists())
    else {
        return Ok(());
    };
    let (checkout, confined) = (Checkout::at(top)?, Confined::of_agent(cx, agent, project)?);
    // The target may have been merged in since the start, and that is not the agent's work.
    let target = Checkout::at(project)?.branch().filter(|_| agent.assignment.is_some());
    let base = target.and_then(|target| checkout.fork_tree(&target).ok()).unwrap_or_else(|| base.clone());
    let cautions = checkout.cautions(&base, &settings_of(cx, project)?.gate, &confined.access(top))?;
    cx.db.write(|db| agents::set_cautions(db, agent.root, &cautions))
}
