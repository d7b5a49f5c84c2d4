//! The `task` tool, which an agent has if it was started on a task.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input};
use crate::context::Context;
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::op::Verb;
use crate::model::options::{CreateTask, UpdateTask};
use crate::model::policy::Site;
use crate::model::policy::{Act, Class};
use crate::model::task::Assignment;
use crate::substrate::balls::Project;
use crate::verbs::tasks::edit;
use crate::work::tasks::LoadedTask;

/// The most tasks that may be created from one. A fleet starts them too, so without a limit it might never end.
const MOST_FOLLOW_UPS: usize = 10;

pub const NAME: &str = "task";

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Read,
    Note,
    Create,
}

/// Your task in the backlog. read shows it, or the task `id`. note adds `text` to it. create files a follow-up, with a
/// `title` and a `body` that stand on their own, for needed work that is outside yours.
#[derive(Deserialize, JsonSchema)]
pub struct Task {
    action: Action,
    id: Option<String>,
    text: Option<String>,
    title: Option<String>,
    body: Option<String>,
}

impl Input for Task {
    fn run(self, call: &Call<'_>) -> Result<Answer> {
        act_on_task(call, self)
    }

    fn acts(self, _: &Context, _: &Site) -> Option<Vec<Act>> {
        matches!(self.action, Action::Read).then(|| vec![Act::tool(NAME, Class::Read)])
    }
}

fn act_on_task(call: &Call<'_>, Task { action, id: other, text, title, body }: Task) -> Result<Answer> {
    let Some(Assignment { id, project, .. }) = &call.agent.assignment else {
        bail!(Refused, "not run: you have no task")
    };
    let directory = Some(project.clone());
    let actor = Some(format!("yog-{}", call.agent.root));
    let remark = match action {
        Action::Read => {
            let LoadedTask { spec, store, .. } =
                LoadedTask::find(call.cx, other.as_deref().unwrap_or(id.as_str()), Some(project))?;
            let related = spec.parent.iter().map(|id| ("Parent", id)).chain(spec.needs.iter().map(|id| ("Needs", id)));
            let related: String = related.map(|(relation, id)| format!("{relation}: {id}\n")).collect();
            let column = spec.column(&|other| store.is_open(other));
            return Ok(Block::Page(format!("Task {} ({column})\n{related}\n{}\n", spec.id, spec.goal())).into());
        }
        Action::Note => {
            let Some(text) = text else { bail!(InvalidArgs, "not run: a note needs `text`") };
            call.perform(
                Verb::TaskUpdate,
                [id.as_str()],
                UpdateTask { note: Some(text), directory, actor, ..Default::default() },
                edit::update,
            )?;
            format!("Added the note to task {id}.")
        }
        Action::Create => {
            let Some(title) = title else { bail!(InvalidArgs, "not run: a task needs a `title`") };
            let tag = format!("from:{id}");
            let board = Project::at(&call.cx.paths, project).board(&Default::default())?;
            if board.specs().iter().filter(|spec| spec.tags.contains(&tag)).count() >= MOST_FOLLOW_UPS {
                bail!(LimitExceeded, "not run: your task has {MOST_FOLLOW_UPS} follow-ups; put the rest in a note");
            }
            let options = CreateTask {
                body,
                tags: vec![tag],
                needs: vec![id.to_string()],
                directory,
                actor,
                ..Default::default()
            };
            format!(
                "Created task {}, which can start once yours is closed.",
                call.perform(Verb::TaskCreate, [&title], options, edit::create)?.id
            )
        }
    };
    Ok(Block::Remark(remark).into())
}
