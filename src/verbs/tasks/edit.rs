//! Create, Update, Reopen and Share.

use super::read;
use crate::context::Context;
use crate::model::error::{Result, bail, error};
use crate::model::health::Done;
use crate::model::limits::{BODY_BYTES, KEY_BYTES, MOST_WORDS, NOTE_BYTES, TITLE_BYTES, WORD_BYTES, require_text};
use crate::model::name::TaskId;
use crate::model::op::Op;
use crate::model::options::{CreateTask, ReopenTask, Share, UpdateTask};
use crate::model::task::{BEFORE_NOTE, Task, require_tag};
use crate::model::text::quoted;
use crate::model::time::Usec;
use crate::substrate::balls::command::Line;
use crate::substrate::balls::{Project, import};
use crate::verbs::once;
use crate::work;
use crate::work::tasks::backlog::{actor, bl, operator_environment, report, set_up, stamp};
use crate::work::tasks::{LoadedTask, claims};

pub fn create(cx: &Context, op: &mut Op, [title]: [&str; 1], options: CreateTask) -> Result<Task> {
    let (title, actor) = (checked_title(title)?, actor(options.actor.as_deref())?);
    check_sizes(options.body.as_deref(), &[&options.tags, &options.needs])?;
    options.tags.iter().try_for_each(|tag| require_tag(tag))?;
    if options.subtask && options.parent.is_none() {
        bail!(InvalidArgs, "a subtask needs the option `parent`");
    }
    let project = work::tasks::project(cx, options.directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    let (parent, needs) = (ids(cx, &project, &options.parent)?, ids(cx, &project, &options.needs)?);
    operator_environment(cx, &project, options.environment)?;
    let backlog = set_up(cx, &project)?;
    let (id, notices): (TaskId, _) = once::step(cx, op, "create", |step| {
        if let Some(id) = project.store()?.and_then(|store| store.changed_with(&stamp(step.op))) {
            return step.keep((id, Vec::new()));
        }
        let line = Line::by("create", &actor)
            .with("-m", [stamp(step.op)])
            .with("--body", options.body)
            .with("-p", options.priority)
            .with(if options.subtask { "--subtask-of" } else { "--parent" }, parent)
            .with("-t", options.tags)
            .with("--needs", needs);
        let printed = bl(cx, &backlog, &line.on(&[&title]))?;
        let created = (printed.stdout.trim().parse()?, report(step.op, printed));
        step.keep(created)
    })?;
    let task = LoadedTask::of(cx, &project.top, &id)?;
    task.name_in(op);
    op.summary = format!("Created task {id}: {title}");
    read::full_record(cx, &task, notices)
}

pub fn update(cx: &Context, op: &mut Op, [task]: [&str; 1], options: UpdateTask) -> Result<Task> {
    let title = options.title.as_deref().map(checked_title).transpose()?;
    let actor = actor(options.actor.as_deref())?;
    check_sizes(
        options.body.as_deref(),
        &[&options.tags, &options.remove_tags, &options.needs, &options.remove_needs],
    )?;
    options.tags.iter().try_for_each(|tag| require_tag(tag))?;
    if let Some(note) = &options.note {
        require_text("note", note, NOTE_BYTES)?;
    }
    let (task, backlog) = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?.locked(cx)?;
    let notices = once::step(cx, op, "update", |step| {
        if task.store.has_change_with(&stamp(step.op)) {
            return step.keep(Vec::new());
        }
        task.require_open()?;
        operator_environment(cx, &task.project, options.environment.clone())?;
        let line = update_line(cx, &task, &actor, UpdateTask { title, ..options })?.with("-m", [stamp(step.op)]);
        let notices = report(step.op, bl(cx, &backlog, &line.on(&[task.spec.id.as_str()]))?);
        step.keep(notices)
    })?;
    let task = task.reload(cx)?;
    op.summary = format!("Updated task {}: {}", task.spec.id, task.spec.title);
    read::full_record(cx, &task, notices)
}

fn update_line(cx: &Context, task: &LoadedTask, actor: &str, options: UpdateTask) -> Result<Line> {
    let noted =
        options.note.as_ref().map(|note| with_note(options.body.as_deref().unwrap_or(&task.spec.body), note, actor));
    check_sizes(noted.as_deref(), &[])?;
    let line = Line::by("update", actor)
        .with("--title", options.title)
        .with("--body", noted.or(options.body))
        .with("-p", options.priority)
        .switch("--no-priority", options.no_priority)
        .with("-t", options.tags)
        .with("--no-tag", options.remove_tags)
        .with("--parent", ids(cx, &task.project, &options.parent)?)
        .switch("--no-parent", options.no_parent)
        .with("--needs", ids(cx, &task.project, &options.needs)?)
        .with("--no-needs", ids(cx, &task.project, &options.remove_needs)?);
    if line.words == Line::by("update", actor).words {
        bail!(InvalidArgs, "nothing to change was given; `yog task update --help` shows what can be");
    }
    Ok(line)
}

/// Adds a note to a task's body, which is what the task's agent and every reader gets.
fn with_note(body: &str, note: &str, actor: &str) -> String {
    let body = body.trim_end();
    let rule = if body.is_empty() { "" } else { BEFORE_NOTE };
    format!("{body}{rule}{}\n  {:.0}  {actor}\n", note.trim(), Usec::now().timestamp())
}

/// Makes a closed task ready again, under its own id. What it delivered stays where it is.
pub fn reopen(cx: &Context, op: &mut Op, [task]: [&str; 1], options: ReopenTask) -> Result<Task> {
    let actor = actor(options.actor.as_deref())?;
    if let Some(note) = &options.note {
        require_text("note", note, NOTE_BYTES)?;
    }
    let (task, backlog) = LoadedTask::for_action(cx, op, task, options.directory.as_deref())?.locked(cx)?;
    let (id, body) = (&task.spec.id, &task.spec.body);
    let notices = once::step(cx, op, "reopen", |step| {
        if task.store.has_change_with(&stamp(step.op)) {
            return step.keep(Vec::new());
        }
        if !task.spec.closed {
            bail!(Refused, "task {id} is open already; `yog task show {id}` says how it stands");
        }
        let body = options.note.map_or_else(|| body.clone(), |note| with_note(body, &note, &actor));
        check_sizes(Some(&body), &[])?;
        operator_environment(cx, &task.project, options.environment)?;
        // yog may not have seen the close yet, if another program made it.
        claims::settle(cx, &task)?;
        let line = Line::import(&actor, vec![import::reopened_record(&task.store, id, body)?]);
        let notices = report(step.op, bl(cx, &backlog, &line.with("-m", [stamp(step.op)]))?);
        step.keep(notices)
    })?;
    op.summary = format!("Reopened task {id}: {}", task.spec.title);
    read::full_record(cx, &task.reload(cx)?, notices)
}

/// Shares a backlog through a remote, given by its name or its URL. `off` ends that.
pub fn share(cx: &Context, op: &mut Op, [remote]: [&str; 1], options: Share) -> Result<Done> {
    require_text("remote", remote, KEY_BYTES)?;
    let project = work::tasks::project(cx, options.directory.as_deref())?;
    op.cwd = Some(project.top.clone());
    let url = project.checkout()?.remote_url(remote).unwrap_or_else(|| remote.to_owned());
    // A URL may hold a token.
    op.argv[0] = remote.rsplit('@').next().unwrap_or(remote).to_owned();
    let is_off = remote.eq_ignore_ascii_case("off");
    if !is_off && (url.starts_with('-') || !url.contains(['/', ':'])) {
        bail!(
            InvalidArgs,
            "{} is neither a remote of {} nor a URL; `git remote` lists them",
            quoted(remote),
            project.top.display()
        );
    }
    // bl runs git in its store, and not in the project.
    let url = if url.contains(':') { url } else { project.top.join(url).display().to_string() };
    operator_environment(cx, &project, options.environment)?;
    let backlog = set_up(cx, &project)?;
    let set = |url: &str| bl(cx, &backlog, &Line::new(&["conf", "set", "task-remote", url]));
    op.summary = format!("The backlog of {} stays on this machine", project.top.display());
    if is_off {
        set("none")?;
        return Ok(op.done());
    }
    set(&url)?;
    let failure = match bl(cx, &backlog, &Line::new(&["prime"])) {
        Ok(printed) if !printed.missed_remote() => {
            report(op, printed);
            op.summary = format!("The backlog of {} is shared through {}", project.top.display(), op.argv[0]);
            return Ok(op.done());
        }
        Ok(_) => format!("{} cannot be reached; check it with `git ls-remote`", op.argv[0]),
        Err(cause) => cause.message,
    };
    set("none")?;
    bail!(Failed, "the backlog is not shared: {failure}")
}

fn checked_title(title: &str) -> Result<String> {
    require_text("title", title, TITLE_BYTES)?;
    if title.trim().contains(['\n', '\r', '\0']) {
        bail!(InvalidArgs, "a title is one line; put the rest in the body");
    }
    Ok(title.trim().trim_start_matches('\u{feff}').to_owned())
}

fn check_sizes(body: Option<&str>, lists: &[&[String]]) -> Result<()> {
    if let Some(body) = body.filter(|body| body.len() > BODY_BYTES) {
        bail!(LimitExceeded, "the body is {} bytes, over the limit of {BODY_BYTES}; shorten it", body.len());
    }
    if lists.iter().any(|list| list.len() > MOST_WORDS) {
        bail!(LimitExceeded, "one call takes at most {MOST_WORDS} tags, and as many dependencies");
    }
    for word in lists.iter().copied().flatten() {
        require_text("tag or dependency", word, WORD_BYTES)?;
    }
    Ok(())
}

/// Finds the tasks that `texts` name, all of which must be in this project.
fn ids<'a>(cx: &Context, project: &Project, texts: impl IntoIterator<Item = &'a String>) -> Result<Vec<TaskId>> {
    let id = |text: &String| match LoadedTask::find(cx, text, Some(&project.top))? {
        task if task.project.top == project.top => Ok(task.spec.id),
        task => Err(error!(InvalidArgs, "task {text} is in another project, {}", task.project.top.display())),
    };
    texts.into_iter().map(id).collect()
}
