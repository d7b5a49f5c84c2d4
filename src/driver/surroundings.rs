//! What an agent's prompt says of its machine, its directory and the work that it has running.

use crate::config::process;
use crate::context::Context;
use crate::conversation::Conversation;
use crate::job::confines;
use crate::model::error::Result;
use crate::model::facts::{Confines, Registration};
use crate::model::text::{command_line, one_line, quoted};
use crate::model::time::Usec;
use crate::provider::prompt::Surroundings;
use crate::store::{agents, jobs};
use crate::substrate::git::Checkout;
use crate::work::confined::Confined;

/// The most uncommitted files that the prompt names.
const MOST_FILES: usize = 12;
/// The most jobs that the prompt names, and the most children.
const MOST_RUNNING: usize = 20;

pub struct AgentSurroundings<'a> {
    pub cx: &'a Context,
    pub agent: &'a Registration,
}

impl Surroundings for AgentSurroundings<'_> {
    fn place(&self) -> Result<String> {
        let Self { cx, agent } = *self;
        let confines = confines::of_agent(cx, agent)?;
        let moved = Conversation::required(&cx.paths, agent)?.directory();
        let now = Usec::now().timestamp().to_zoned_datetime(jiff::tz::TimeZone::system());
        let mut lines = vec![
            format!("# Where you are\n\nAs of {}:", now.strftime("%A %F, %R %Z")),
            format!("- Working directory: {}", moved.as_ref().unwrap_or(&confines.directory).display()),
            format!("- System: {}, {}", process::system_name(), std::env::consts::ARCH),
            format!("- Git: {}", git(&Confined::of_agent(cx, agent, &confines.project)?, &confines)),
            format!("- Sandbox: {}", confines::described(cx, &confines)?),
        ];
        if agent.parent.is_some() {
            lines.push(
                "- You are the child of another agent, and others may be changing these files. It gets your report \
                 once your jobs without a terminal have ended, so kill those that you no longer need."
                    .into(),
            );
        }
        Ok(lines.join("\n"))
    }

    fn running(&self) -> Result<String> {
        let Self { cx, agent } = *self;
        let (jobs, tree) = cx.db.read(|db| Ok((jobs::running(db)?, agents::tree(db, agent.root)?)))?;
        let jobs = jobs.iter().filter(|job| job.agent == Some(agent.handle)).take(MOST_RUNNING);
        let jobs = jobs.map(|job| format!("\n- job {}: {}", job.handle, command_line(&job.order.command, 120)));
        let is_at_work = |child: &&Registration| {
            child.run.is_some()
                || child.jobs_due > 0
                || child.held.is_some()
                || child.retry.is_some()
                || child.over_limit.is_some()
        };
        let children =
            tree.iter().filter(|child| child.parent == Some(agent.handle)).filter(is_at_work).take(MOST_RUNNING);
        let children =
            children.map(|child| format!("\n- child {} ({})", child.name.as_deref().unwrap_or_default(), child.handle));
        let lines: String = jobs.chain(children).collect();
        Ok(if lines.is_empty() { lines } else { format!("Still running when that was written:{lines}") })
    }
}

/// Describes the branch and the uncommitted files.
fn git(confined: &Confined<'_>, confines: &Confines) -> String {
    let Some(checkout) = confines.git.as_ref().and_then(|git| Checkout::around(&git.top).ok()?) else {
        return "this is not a repository.".into();
    };
    let branch =
        checkout.branch().map_or("on no branch".into(), |branch| format!("on branch {}", one_line(&branch, 200)));
    let Ok(files) = checkout.uncommitted_paths(&confined.access(&checkout.top)) else { return format!("{branch}.") };
    let more = files.len().saturating_sub(MOST_FILES);
    let names = Vec::from_iter(files.iter().take(MOST_FILES).map(|file| quoted(&file.to_string_lossy()))).join(", ");
    match (files.len(), more) {
        (0, _) => format!("{branch}, with nothing uncommitted."),
        (_, 0) => format!("{branch}. Uncommitted: {names}."),
        _ => format!("{branch}. Uncommitted: {names}, and {more} more."),
    }
}
