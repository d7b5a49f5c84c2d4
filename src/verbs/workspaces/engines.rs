//! Engines: listing them, and choosing one for a new agent together with its model and who pays for that.

use std::path::{Path, PathBuf};

use super::models;
use crate::config::{Workspace, process};
use crate::context::Context;
use crate::job::confines;
use crate::model::engine::{EngineRecord, Payment, Program};
use crate::model::environment::Environment;
use crate::model::error::{Error, Result, bail, error};
use crate::model::name::{EngineName, RoleName};
use crate::model::options::{Engines, Paging, Start};
use crate::model::provider::{ModelChoice, Protocol, Provider};
use crate::model::servers::{PRESETS, Preset};
use crate::store::providers;
use crate::store::settings::CEILING;
use crate::substrate::program::Engine;

/// The model in the record of an agent whose program chooses, until the program has said which.
const PROGRAMS_CHOICE: &str = "its own choice of model";

/// What conducts a new agent, and with which model.
pub struct Chosen {
    pub program: Option<Program>,
    pub model: ModelChoice,
    pub notices: Vec<String>,
}

/// Checks that an agent with these options can run in the project at `top`. It changes nothing.
pub fn choose(
    cx: &Context,
    workspace: &Workspace,
    top: Option<&Path>,
    environment: &Environment,
    options: &Start,
) -> Result<Chosen> {
    let config = cx.config();
    let name = options.engine.clone().unwrap_or_else(|| config.default_engine(&cx.paths, top));
    if is_same(&name, &EngineName::built_in()) {
        let role = options.role.clone().unwrap_or_else(RoleName::worker);
        let model = models::choose(cx, workspace, &role, options.provider.as_ref(), options.model.as_deref())?;
        return Ok(Chosen { program: None, model, notices: Vec::new() });
    }

    let engine = Engine::named(&config, &name)?;
    let name = &engine.name;
    if options.role.is_some() {
        bail!(Refused, "the engine {name} has no roles, so `--role` works only with litany");
    }
    if options.effort.is_some() && !engine.profile.takes_effort {
        bail!(Refused, "the engine {name} cannot be given an effort; leave `--effort` out");
    }
    if engine.protocols() == [Protocol::OllamaChat] {
        bail!(Refused, "yog passes on no calls in Ollama's own protocol; set `engines.{name}.protocol` to openai_chat");
    }
    engine.command(&cx.paths, environment, &within_reach(cx, top)?)?;

    let known = cx.db.read(|db| providers::visible(db, Some(&workspace.name)))?;
    let asked = options.model.as_deref().or(engine.config.model.as_deref());
    let named = models::named_provider(&known, options.provider.as_ref(), asked)?;
    let payment = match engine.usual_payment(&cx.paths) {
        Payment::Subscription if named.is_some() => Payment::Key,
        usual => usual,
    };
    let (model, programs_model) = match payment {
        Payment::Key => {
            let model = with_key(cx, workspace, &engine, &known, named, asked)?;
            (model.clone(), Some(model.model))
        }
        Payment::Subscription | Payment::OwnAccount => {
            let provider = engine.profile.login.as_ref().map_or(name.as_str(), |login| login.maker).parse()?;
            let programs_model = asked.map(models::checked_id).transpose()?;
            let model = programs_model.clone().unwrap_or_else(|| PROGRAMS_CHOICE.into());
            (ModelChoice { provider, model, max_output_tokens: None, effort: None }, programs_model)
        }
    };
    let program = Program { engine: name.clone(), payment, model: programs_model };
    if let Some(why) = program.why_unmetered() {
        if options.budget_usd.is_some() {
            bail!(Refused, "{why}; leave the budget out, or give it one in tokens");
        }
        if cx.db.read(|db| CEILING.get(db))?.is_some() {
            bail!(Refused, "a daily ceiling is set, and {why}; lift it with `yog ceiling off`, or use a key");
        }
    }
    let partial = engine.profile.unjudged.map(|what| format!("the verdicts on {} are partial: {what}", engine.title()));
    Ok(Chosen { program: Some(program), model, notices: Vec::from_iter(partial) })
}

fn is_same(one: &EngineName, other: &EngineName) -> bool {
    one.as_str().eq_ignore_ascii_case(other.as_str())
}

fn within_reach(cx: &Context, top: Option<&Path>) -> Result<Vec<PathBuf>> {
    let Some(top) = top else { return Ok(Vec::new()) };
    confines::within_agents_reach(cx, &confines::of_directory(cx, top, None)?)
}

/// Chooses a provider whose protocol the program speaks, and a model on it.
///
/// The provider is the `named` one, or else that of litany's agents if it fits, or else the only one that does.
fn with_key(
    cx: &Context,
    workspace: &Workspace,
    engine: &Engine,
    known: &[Provider],
    named: Option<(Provider, &str)>,
    asked: Option<&str>,
) -> Result<ModelChoice> {
    let (title, protocols) = (engine.title(), engine.protocols());
    let spoken = Vec::from_iter(protocols.iter().map(Protocol::to_string)).join(" or ");
    if let Some((provider, model)) = named {
        if !protocols.contains(&provider.protocol) {
            bail!(Refused, "{title} speaks {spoken}, and the provider {} speaks {}", provider.name, provider.protocol);
        }
        return models::choice(&provider, model, None, None);
    }
    let fitting = Vec::from_iter(known.iter().filter(|provider| protocols.contains(&provider.protocol)));
    let usual = models::choose(cx, workspace, &RoleName::worker(), None, None).ok();
    let usual = usual.and_then(|usual| Some((*fitting.iter().find(|own| own.name == usual.provider)?, usual.model)));
    let (provider, model) = match (&usual, &fitting[..]) {
        (Some((provider, model)), _) => (*provider, Some(model.as_str())),
        (None, [only]) => (*only, Preset::named(only.name.as_str()).and_then(|preset| preset.model)),
        (None, []) => return Err(no_provider(engine, &spoken)),
        (None, _) => {
            bail!(Ambiguous, "several providers could serve {title}; name one, as in `--model PROVIDER/MODEL`")
        }
    };
    let none = || {
        error!(
            NotEnabled,
            "no model is chosen for {title}; give `--model`, or set `engines.{}.model` in config.yaml", engine.name
        )
    };
    models::choice(provider, asked.or(model).ok_or_else(none)?, None, None)
}

fn no_provider(engine: &Engine, spoken: &str) -> Error {
    let preset = PRESETS.iter().find(|preset| engine.protocols().contains(&preset.protocol));
    let name = preset.map_or("NAME --url URL", |preset| preset.name);
    let mut remedy = format!("add one with `yog provider add {name} --key-stdin`");
    if engine.profile.login.is_some() {
        remedy += &format!(", or use your subscription with `yog engine login {}`", engine.name);
    }
    error!(NotEnabled, "{} needs a provider that speaks {spoken}; {remedy}", engine.title())
}

pub fn list(cx: &Context, _: [&str; 0], options: Engines) -> Result<Vec<EngineRecord>> {
    let Engines { directory, environment, limit, after } = options;
    let (config, environment) = (cx.config(), environment.unwrap_or_default().completed_by(process::environment())?);
    let project =
        directory.and_then(|directory| confines::of_directory(cx, &directory.canonicalize().ok()?, None).ok());
    let top = project.as_ref().map(|confines| confines.project.as_path());
    let (default, within_reach) = (config.default_engine(&cx.paths, top), within_reach(cx, top)?);
    let mut records = vec![EngineRecord {
        default: is_same(&default, &EngineName::built_in()),
        engine: EngineName::built_in(),
        installed: true,
        path: None,
        install: None,
        payment: Payment::Key,
        protocols: Vec::new(),
        unjudged: None,
    }];
    for engine in Engine::all(&config) {
        let path =
            engine.command(&cx.paths, &environment, &within_reach).ok().map(|command| PathBuf::from(&command[0]));
        records.push(EngineRecord {
            default: is_same(&default, &engine.name),
            installed: path.is_some(),
            install: engine.install_command().filter(|_| path.is_none()),
            path,
            payment: engine.usual_payment(&cx.paths),
            protocols: engine.protocols(),
            unjudged: engine.profile.unjudged.map(str::to_owned),
            engine: engine.name,
        });
    }
    Paging { limit, after }.apply(records, |record| record.engine.to_string())
}
