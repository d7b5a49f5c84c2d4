//! Start and Fork: each checks everything, then makes the agent's place, registers it and launches its first driver.

use std::time::{Duration, Instant};

use super::place::Wanted;
use super::{Context, find, launch, policy, providers, read, survey, workspaces};
use crate::config::process;
use crate::model::agent::Started;
use crate::model::environment::Environment;
use crate::model::error::{Result, bail, error};
use crate::model::facts::{Registration, Setup};
use crate::model::handle::{Handle, Kind};
use crate::model::limits::{TEXT_BYTES, require_text};
use crate::model::name::{AgentName, RoleName, WorkspaceName};
use crate::model::op::Op;
use crate::model::options::{Fork, Start};
use crate::model::spend::Budget;
use crate::model::text::title;
use crate::provider::keys;
use crate::store::agents::{self, NewRoot};
use crate::store::runs::{self, Begun, Wake};
use crate::store::{self, handles};
use crate::substrate::litany::birth::Birth;
use crate::substrate::litany::{self, Workspace};

/// litany makes an agent in a fraction of this. Start waits for it, so that the record has the agent's id.
const BIRTH_WAIT: Duration = Duration::from_secs(1);

/// What the caller is told beside the record.
#[derive(Default)]
struct Remarks {
    notices: Vec<String>,
    withheld: Vec<String>,
}

pub fn start(cx: &Context, op: &mut Op, [goal]: [&str; 1], options: Start) -> Result<Started> {
    begin(cx, op, goal, None, options)
}

/// A new root agent that has another's conversation behind it, and its directory, environment and model.
pub fn fork(cx: &Context, op: &mut Op, [agent, goal]: [&str; 2], options: Fork) -> Result<Started> {
    let source = find::subject(cx, op, agent)?;
    let from = match options.step {
        Some(step) => read::step_record(cx, &source, Some(step))?.commit().ok_or_else(|| {
            error!(Refused, "step {step} did not succeed, so litany kept no commit for it; choose another")
        })?,
        None => format!("agents/{}", find::id_of(&source)?),
    };
    let environment = cx.db.read(|db| agents::environment(db, source.root))?;
    let pinned =
        source.setup.as_ref().filter(|setup| setup.model_pinned && options.model.is_none()).map(|setup| &setup.model);
    let options = Start {
        workspace: Some(source.workspace.clone()),
        directory: options.directory.or(survey::agent(cx, &source)?.member.record.directory),
        worktree: options.worktree,
        name: options.name,
        role: options.role,
        provider: pinned.map(|choice| choice.provider.clone()),
        model: options.model.or(pinned.map(|choice| choice.model.clone())),
        // It was filtered when the source started.
        allow_env: environment.iter().flat_map(|environment| environment.0.keys().cloned()).collect(),
        environment,
        budget_usd: source.budget.usd,
        budget_tokens: source.budget.tokens,
    };
    let started = begin(cx, op, goal, Some(from), options)?;
    op.summary = format!("Forked agent {} as {}: {}", source.handle, started.agent.handle, started.agent.title);
    Ok(started)
}

fn begin(cx: &Context, op: &mut Op, goal: &str, from: Option<String>, options: Start) -> Result<Started> {
    let mut remarks = Remarks::default();
    let agent = match cx.db.read(|db| agents::started_by(db, op.id))? {
        Some(agent) => agent,
        None => create(cx, op.id, goal, from, options, &mut remarks)?,
    };
    let Remarks { notices, withheld } = remarks;
    find::concern(op, &agent);
    if let Some(run) = agent.run.as_ref().filter(|_| agent.id.is_none()) {
        op.unit = Some(run.unit.clone());
        if !cx.systemd.exists(&run.unit)? {
            launch::start_unit(cx, &agent, run)?;
        }
    }
    await_birth(cx, agent.handle)?;
    let limits = policy::spend::limits_on(cx, &agent)?;
    let agent = survey::agent(cx, &agent)?.member.record;
    op.summary = format!("Started agent {}: {}", agent.handle, agent.title);
    op.stdout = (!notices.is_empty()).then(|| notices.join("\n"));
    Ok(Started { agent, notices, withheld, limits })
}

/// Registers the agent together with its first run, so that it is live from the moment that anyone can see it.
fn create(
    cx: &Context,
    op: Handle,
    goal: &str,
    from: Option<String>,
    options: Start,
    Remarks { notices, withheld }: &mut Remarks,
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
        Birth { goal: goal.to_owned(), name, role: options.role, from, directory: place.directory.clone(), pins };
    birth.save(&cx.paths.birth(handle))?;

    let confines = policy::sandbox::confines_of(cx, &place.directory, Some(&place.project))?;
    let setup = Setup { title: title(goal), place, model, model_pinned: options.model.is_some() };
    let root =
        NewRoot { handle, workspace: &workspace.name, name: &birth.name, op, setup: &setup, environment: &environment };
    let begun = cx.db.write(|db| {
        agents::insert_root(db, &root)?;
        store::policy::keep_confines(db, handle, &confines)?;
        store::ledger::set_budget(db, handle, Budget { usd: options.budget_usd, tokens: options.budget_tokens })?;
        runs::begin(db, handle, Wake::Anyway)
    })?;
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
    let mut environment = given.unwrap_or_default().completed_by(process::environment())?;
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
