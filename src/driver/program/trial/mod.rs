//! Doctor's trial of the installed programs, which change often. Each conducts a real agent against a scripted model,
//! in a yog of its own that is then removed. No key, login or row of the user's has a part in it.

mod model;

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::json;

use self::model::{INPUT_TOKENS, Model, Seen};
use crate::config::{Paths, process};
use crate::context::Context;
use crate::model::agent::{Agent, State};
use crate::model::error::{Doing, Result, bail};
use crate::model::health::Check;
use crate::model::op::Verb;
use crate::model::options::{AddProvider, Start};
use crate::model::provider::{Key, Protocol};
use crate::model::servers::PRESETS;
use crate::model::text::count;
use crate::model::time::span;
use crate::registry::{find, survey};
use crate::store::Durability;
use crate::substrate::directory::temporary_folder;
use crate::substrate::program::Engine;
use crate::verbs::action::Caller;
use crate::verbs::agents::{start, stop};
use crate::verbs::workspaces::providers;

const CHECK: &str = "engine";
const CLIENT: &str = "yog doctor";
const TRIAL_TIME: Duration = Duration::from_secs(60);

/// Tries all installed programs at once. One that is missing counts only if `config.yaml` has a use for it.
pub fn checks(cx: &Context) -> Vec<Check> {
    let (config, environment) = (cx.config(), process::environment());
    let is_wanted = |engine: &Engine| {
        config.engines.contains_key(&engine.name) || config.default_engine(&cx.paths, None) == engine.name
    };
    std::thread::scope(|threads| {
        let check_if_installed = |engine: Engine| match engine.command(&cx.paths, &environment, &[]) {
            Ok(_) => Some(check(cx, &engine)),
            Err(missing) if is_wanted(&engine) => {
                let (detail, remedy) = missing.message.split_once("; ").unwrap_or((&missing.message, "install it"));
                Some(Check::warning(CHECK, detail, remedy))
            }
            Err(_) => None,
        };
        let trials = Vec::from_iter(
            Engine::all(&config).into_iter().map(|engine| threads.spawn(move || check_if_installed(engine))),
        );
        trials.into_iter().filter_map(|trial| trial.join().expect("a trial does not panic")).collect()
    })
}

fn check(cx: &Context, engine: &Engine) -> Check {
    let name = &engine.name;
    let Some(&protocol) = engine.protocols().first() else {
        let remedy = format!("if it can be given a URL and a key, set `engines.{name}.protocol` in config.yaml");
        return Check::warning(CHECK, format!("{name} is not tried, since it would call its own provider"), remedy);
    };
    match try_out(cx, engine, protocol) {
        Ok(Seen { calls, .. }) if engine.has_profile() => Check::ok(
            CHECK,
            format!(
                "{name} has no shell of its own, and its {} to a scripted model were counted",
                count(calls, "call")
            ),
        ),
        Ok(Seen { calls, own_tools, .. }) => {
            let own = if own_tools.is_empty() { "none".into() } else { own_tools.join(", ") };
            let calls = count(calls, "call");
            Check::ok(CHECK, format!("the {calls} of {name} to a scripted model were counted; its own tools: {own}"))
        }
        Err(cause) => {
            let remedy = match engine.install_command() {
                Some(install) => format!("install the version that yog knows, with `{install}`"),
                None => format!("correct `engines.{name}` in config.yaml"),
            };
            // The cause may end with a remedy for the trial's agent, which is gone.
            let detail =
                ["; `yog nudge", "; install the version"].iter().find_map(|start| cause.message.split_once(start));
            let detail = detail.map_or(cause.message.as_str(), |(detail, _)| detail);
            Check::failed(CHECK, format!("{name} failed against a scripted model: {detail}"), remedy)
        }
    }
}

fn try_out(users: &Context, engine: &Engine, protocol: Protocol) -> Result<Seen> {
    let folder = temporary_folder(&users.paths.home, ".yog-trial").doing("make a folder")?;
    let cx = &context_in(folder.path(), users, engine)?;
    let model = Model::serve(protocol).doing("start the scripted model")?;
    let provider = AddProvider {
        url: Some(model.url.clone()),
        protocol: Some(protocol),
        key: Some(Key("scripted".into())),
        ..AddProvider::default()
    };
    Caller::named(CLIENT, None).call(cx, Verb::ProviderAdd, providers::add, ["scripted"], provider)?;

    // A program shapes its tools after the model's name.
    let usual = PRESETS.iter().filter(|preset| preset.protocol == protocol).find_map(|preset| preset.model);
    let name = engine.config.model.as_deref().and_then(|name| name.rsplit('/').next()).or(usual).unwrap_or("scripted");
    let options =
        Start { engine: Some(engine.name.clone()), model: Some(format!("scripted/{name}")), ..Start::default() };
    let started =
        Caller::named(CLIENT, None).call(cx, Verb::AgentStart, start::start, ["Run one command."], options)?;
    let agent = await_rest(cx, started.agent)?;

    let seen = model.seen();
    if agent.state != State::Quiescent {
        bail!(Failed, "{}", agent.failure.unwrap_or_else(|| "it did not finish its turn".into()));
    }
    if !seen.has_called {
        bail!(Failed, "it did not offer its model yog's bash tool");
    }
    if !seen.has_output {
        bail!(Failed, "its model did not get the output of a command");
    }
    if agent.input_tokens != seen.calls * INPUT_TOKENS {
        bail!(Failed, "it used {} input tokens, and {} were counted", seen.calls * INPUT_TOKENS, agent.input_tokens);
    }
    Ok(seen)
}

/// Makes a yog whose only settings are the user's for this engine, and whether there is a sandbox.
fn context_in(folder: &Path, users: &Context, engine: &Engine) -> Result<Context> {
    let [config_home, data_home, state_home, cache_home] =
        ["config", "data", "state", "cache"].map(|name| folder.join(name));
    let paths = Paths { config_home, data_home, state_home, cache_home, ..users.paths.clone() };
    let own = &engine.config;
    let settings = json!({
        "command": own.command,
        "protocol": own.protocol.map(|protocol| protocol.0),
        "env": own.env,
        "write": Vec::from_iter(own.write.iter().map(|path| path.0.to_string_lossy())),
    });
    let has_sandbox = users.config().general_guards(&users.paths).sandbox.enabled;
    let config = json!({
        "engines": { engine.name.as_str(): settings },
        "sandbox": { "enabled": has_sandbox },
        // So the agent also ends soon if doctor is interrupted, and its model has gone.
        "model_calls": { "retry_for": "2s", "silence": TRIAL_TIME.as_secs() },
    });
    let file = paths.config_file();
    let written = std::fs::create_dir_all(file.parent().unwrap_or(folder))
        .and_then(|()| std::fs::write(&file, format!("{config}\n")));
    written.doing("write the trial's settings")?;
    paths.create()?;
    paths.link_shims()?;
    let cx = Context::new(paths, Durability::Ordered);
    cx.log.keep_from_journal()?;
    Ok(cx)
}

/// Returns the agent's record once its units have gone, so that nothing writes into the trial's folder any more.
fn await_rest(cx: &Context, Agent { handle, .. }: Agent) -> Result<Agent> {
    let began = Instant::now();
    let mut last_unit = None;
    while let Some(run) = find::by_handle(cx, handle)?.run {
        if began.elapsed() > TRIAL_TIME {
            Caller::named(CLIENT, None).call(cx, Verb::AgentStop, stop::stop, [handle.as_str()], Default::default())?;
            bail!(Failed, "it did not finish within {}", span(TRIAL_TIME));
        }
        last_unit = Some(run.unit);
        std::thread::sleep(Duration::from_millis(50));
    }
    cx.systemd.stop(last_unit.as_slice())?;
    survey::record(cx, &find::by_handle(cx, handle)?)
}
