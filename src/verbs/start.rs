//! Start: checks everything, then makes the agent's place, registers it and launches its first driver.

use std::time::{Duration, Instant};

use super::place::Wanted;
use super::{Context, find, launch, providers, survey, workspaces};
use crate::config::process;
use crate::model::agent::Started;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail};
use crate::model::facts::{Registration, Setup};
use crate::model::handle::{Handle, Kind};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::{AgentName, RoleName, WorkspaceName};
use crate::model::op::Op;
use crate::model::options::Start;
use crate::model::text::title;
use crate::provider::keys;
use crate::store::agents::{self, NewRoot};
use crate::store::handles;
use crate::store::runs::{self, Begun, Wake};
use crate::substrate::litany::birth::Birth;
use crate::substrate::litany::{self, Workspace};

/// litany makes an agent in a fraction of this. Start waits for it, so that the record has the agent's id.
const BIRTH_WAIT: Duration = Duration::from_secs(1);

pub fn start(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    let (mut notices, mut withheld) = (Vec::new(), Vec::new());
    let agent = match cx.db.read(|db| agents::started_by(db, op.id))? {
        Some(agent) => agent,
        None => create(cx, op.id, goal, options, &mut notices, &mut withheld)?,
    };
    find::concern(op, &agent);
    if let Some(run) = agent.run.as_ref().filter(|_| agent.id.is_none()) {
        op.unit = Some(run.unit.clone());
        if !cx.systemd.exists(&run.unit)? {
            launch::start_unit(cx, &agent, run)?;
        }
    }
    await_birth(cx, agent.handle)?;
    let agent = survey::agent(cx, &agent)?.member.record;
    op.summary = format!("Started agent {}: {}", agent.handle, agent.title);
    op.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    Ok(Started { agent, notices, withheld })
}

/// Registers the agent together with its first run, so that it is live from the moment that anyone can see it.
fn create(
    cx: &Context,
    op: Handle,
    goal: &str,
    options: Start,
    notices: &mut Vec<String>,
    withheld: &mut Vec<String>,
) -> Result<Registration> {
    require_text("goal", goal, TEXT_BYTES)?;
    let wanted = Wanted::check(cx, options.directory.as_deref(), options.worktree)?;
    let mut pins = wanted.instructions(notices)?;
    let environment = environment(cx, options.environment, options.allow_env, withheld)?;
    let workspace = match options.workspace.filter(|name| *name != WorkspaceName::home()) {
        Some(name) => Workspace::existing(&cx.paths, &name)?,
        None => Workspace::named(&cx.paths, &WorkspaceName::home()),
    };
    let role = options.role.clone().unwrap_or_else(RoleName::worker);
    let model = providers::choose(cx, &workspace, &role, options.provider.as_ref(), options.model.as_deref())?;
    workspaces::ensure(cx, &workspace)?.role(&role)?;

    let _name = options.name.as_ref().map(|name| cx.exclusive("name", name));
    let name = free_name(cx, &workspace, options.name)?;
    let _place = wanted.top().map(|top| cx.exclusive("directory", top.display()));
    let handle = cx.db.write(|db| handles::mint(db, Kind::Agent))?;
    let place = wanted.prepare(cx, handle, &name, notices)?;
    pins.insert(
        0,
        format!("Your commands and file tools start in {}. That is where your work goes.", place.directory.display()),
    );
    let birth =
        Birth { goal: goal.to_owned(), name, role: options.role, from: None, directory: place.directory.clone(), pins };
    birth.save(&cx.paths.birth(handle))?;

    let setup = Setup { title: title(goal), place, model, model_pinned: options.model.is_some() };
    let root =
        NewRoot { handle, workspace: &workspace.name, name: &birth.name, op, setup: &setup, environment: &environment };
    let begun =
        cx.db.write(|db| agents::insert_root(db, &root).and_then(|()| runs::begin(db, handle, Wake::Anyway)))?;
    debug_assert!(matches!(begun, Begun::New(_)));
    find::by_handle(cx, handle)
}

/// A caller that sends no environment gets the server's, which is the user manager's.
fn environment(
    cx: &Context,
    given: Option<Environment>,
    mut allowed: Vec<String>,
    withheld: &mut Vec<String>,
) -> Result<Environment> {
    let own = process::environment();
    let mut environment = given.unwrap_or_else(|| own.clone());
    environment.validate()?;
    for (name, value) in own.0.into_iter().filter(|(name, _)| ["PATH", "HOME", "USER", "LANG"].contains(&name.as_str()))
    {
        environment.0.entry(name).or_insert(value);
    }
    allowed.extend(cx.config().environment.allow);
    *withheld = environment.withhold_secrets(&allowed, &keys::all(&cx.paths));
    Ok(environment)
}

fn free_name(cx: &Context, workspace: &Workspace, wanted: Option<AgentName>) -> Result<String> {
    let taken = cx.db.read(|db| agents::names(db, &workspace.name))?;
    match wanted {
        Some(name) if taken.contains(name.as_str()) => {
            bail!(Refused, "the workspace {} has an agent named {name}; choose another name", workspace.name)
        }
        Some(name) => Ok(name.to_string()),
        None => litany::mint_name(&taken),
    }
}

fn await_birth(cx: &Context, agent: Handle) -> Result<()> {
    let deadline = Instant::now() + BIRTH_WAIT;
    while Instant::now() < deadline
        && find::by_handle(cx, agent).map(|agent| agent.id.is_none() && agent.run.is_some())?
    {
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}
