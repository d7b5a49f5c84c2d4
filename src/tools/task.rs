//! The `task` tool, which an agent has if it was started on a task.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Answer, Call, Input};
use crate::context::Context;
use crate::model::block::Block;
use crate::model::error::{Result, bail};
use crate::model::op::Verb;
use crate::model::options::{CreateTask, UpdateTask};
use crate::model::policy::{Act, Class, Site};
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
        let Some(own) = &call.agent.assignment else { bail!(Refused, "not run: you have no task") };
        let block = match self.action {
            Action::Read => read(call, own, self.id.as_deref()),
            Action::Note => note(call, own, self.text),
            Action::Create => create(call, own, self.title, self.body),
        };
        Ok(block?.into())
    }

    fn acts(self, _: &Context, _: &Site) -> Option<Vec<Act>> {
        matches!(self.action, Action::Read).then(|| vec![Act::tool(NAME, Class::Read)])
    }
}

/// Shows the task `id` of the agent's project, or else its own.
fn read(call: &Call<'_>, own: &Assignment, id: Option<&str>) -> Result<Block> {
    let LoadedTask { spec, store, .. } = LoadedTask::find(call.cx, id.unwrap_or(own.id.as_str()), Some(&own.project))?;
    let related = spec.parent.iter().map(|id| ("Parent", id)).chain(spec.needs.iter().map(|id| ("Needs", id)));
    let related: String = related.map(|(relation, id)| format!("{relation}: {id}\n")).collect();
    let column = spec.column(&|other| store.is_open(other));
    Ok(Block::Page(format!("Task {} ({column})\n{related}\n{}\n", spec.id, spec.goal())))
}

fn note(call: &Call<'_>, Assignment { id, project, .. }: &Assignment, note: Option<String>) -> Result<Block> {
    if note.is_none() {
        bail!(InvalidArgs, "not run: a note needs `text`");
    }
    let options = UpdateTask { note, directory: Some(project.clone()), actor: Some(actor(call)), ..Default::default() };
    call.perform(Verb::TaskUpdate, [id.as_str()], options, edit::update)?;
    Ok(Block::Remark(format!("Added the note to task {id}.")))
}

/// Files a follow-up, which needs the agent's own task.
fn create(call: &Call<'_>, own: &Assignment, title: Option<String>, body: Option<String>) -> Result<Block> {
    let Some(title) = title else { bail!(InvalidArgs, "not run: a task needs a `title`") };
    let tag = format!("from:{}", own.id);
    let board = Project::at(&call.cx.paths, &own.project).board(&Default::default())?;
    if board.specs().iter().filter(|spec| spec.tags.contains(&tag)).count() >= MOST_FOLLOW_UPS {
        bail!(LimitExceeded, "not run: your task has {MOST_FOLLOW_UPS} follow-ups; put the rest in a note");
    }
    let options = CreateTask {
        body,
        tags: vec![tag],
        needs: vec![own.id.to_string()],
        directory: Some(own.project.clone()),
        actor: Some(actor(call)),
        ..Default::default()
    };
    let created = call.perform(Verb::TaskCreate, [&title], options, edit::create)?;
    Ok(Block::Remark(format!("Created task {}, which can start once yours is closed.", created.id)))
}

/// The name under which the agent's tree changes the backlog.
fn actor(call: &Call<'_>) -> String {
    format!("yog-{}", call.agent.root)
}
