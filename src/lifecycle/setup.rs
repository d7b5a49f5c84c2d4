//! Gets a new worktree ready to build: the project's `copy` and `setup` settings.

use std::time::Duration;

use crate::config::process::random;
use crate::context::Context;
use crate::job::{confines, output, unit};
use crate::model::error::{Result, bail};
use crate::model::facts::Registration;
use crate::model::text::{command_line, one_line};
use crate::store::jobs;
use crate::work::confined::{Confined, Step};
use crate::work::worktree;

/// Copies the files and runs the commands, which are confined as the agent's own are.
///
/// It runs in an agent's first driver, before the first model call.
pub fn set_up(cx: &Context, agent: &Registration, is_stopped: impl Fn() -> bool) -> Result<()> {
    let Some(place) = agent.place() else { return Ok(()) };
    let Some(project) = worktree::project_of(cx, place)? else { return Ok(()) };
    let settings = cx.config().project(&cx.paths, &project);
    let hidden = confines::hidden_paths(cx, Some(&project));
    let paths =
        Vec::from_iter(settings.copy.into_iter().flat_map(|path| worktree::without_hidden(&project, path, &hidden)));
    if !paths.is_empty() {
        Confined::of_agent(cx, agent, &project)?.run::<()>(&place.checkout, Step::Copy { paths })?;
    }
    for command in &settings.setup {
        let order = unit::order(cx, command, place.checkout.clone(), None)?;
        let job = unit::register(cx, &format!("setup {}", random()), Some(agent.handle), &order)?;
        let ended = super::jobs::start(cx, &job)
            .and_then(|()| output::await_end(cx, job.clone(), Duration::MAX, |_| is_stopped()));
        cx.db.write(|db| jobs::set_reader(db, job.handle, None))?;
        let Some(end) = ended?.end else { bail!(Failed, "the set-up was cut short") };
        if end.exit != 0 {
            let said = match end.failure {
                Some(failure) => failure.to_string(),
                None => one_line(end.output.plain().lines().last().unwrap_or("it printed nothing"), 300),
            };
            bail!(
                Failed,
                "the project's setup, `{}`, exited with {} ({said}); see `yog job poll {}`",
                command_line(command, 100),
                end.exit,
                job.handle
            );
        }
    }
    Ok(())
}
