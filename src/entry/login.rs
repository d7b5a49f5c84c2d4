//! `yog engine login` and `logout`. They run the program's own command in the user's terminal, and tell it only which
//! folder to use. yog opens no file there.

use std::os::unix::fs::DirBuilderExt;
use std::process::{Command, ExitCode};

use crate::cli::Out;
use crate::config::process;
use crate::context::Context;
use crate::model::error::{Doing, Result, bail};
use crate::model::name::EngineName;
use crate::model::op::Verb;
use crate::substrate::program::{Engine, Login};

pub fn sign_in(cx: &Context, out: Out, name: &EngineName) -> Result<ExitCode> {
    let (engine, login) = with_login(cx, name)?;
    cx.paths.create()?;
    let folder = cx.paths.login(&engine.name);
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).doing("make the login's folder")?;
    run(cx, &engine, login, login.sign_in)?;
    std::fs::write(cx.paths.login_mark(&engine.name), "").doing("note the sign-in")?;
    record(cx, out, Verb::EngineLogin, format!("Signed in to {}; its new agents use your subscription", engine.title()))
}

pub fn sign_out(cx: &Context, out: Out, name: &EngineName) -> Result<ExitCode> {
    let (engine, login) = with_login(cx, name)?;
    let mark = cx.paths.login_mark(&engine.name);
    if !mark.exists() {
        bail!(NotFound, "you are not signed in to {}; `yog engine list` shows who pays", engine.title());
    }
    run(cx, &engine, login, login.sign_out)?;
    std::fs::remove_file(mark).doing("note the sign-out")?;
    record(cx, out, Verb::EngineLogout, format!("Signed out of {}; its new agents use a key", engine.title()))
}

fn with_login(cx: &Context, name: &EngineName) -> Result<(Engine, &'static Login)> {
    if *name == EngineName::built_in() {
        bail!(Refused, "litany uses keys alone; store one with `yog provider add`");
    }
    let engine = Engine::named(&cx.config(), name)?;
    match &engine.profile.login {
        Some(login) => Ok((engine, login)),
        None => bail!(
            Refused,
            "yog cannot keep a login of {} away from its model, or may not use one, so it needs a key; store one with \
             `yog provider add`",
            engine.title()
        ),
    }
}

fn run(cx: &Context, engine: &Engine, login: &Login, arguments: &[&str]) -> Result<()> {
    let (environment, folder) = (process::environment(), cx.paths.login(&engine.name));
    let words = engine.command(&cx.paths, &environment, &[])?;
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).args(arguments).current_dir(&folder);
    command
        .env_clear()
        .envs(engine.inherited(environment, &[]).0)
        .envs(&engine.config.env)
        .env(login.variable, &folder);
    let status = command.status().doing(format_args!("run {}", words[0]))?;
    if !status.success() {
        bail!(Failed, "`{} {}` ended with {status}, so nothing has changed", words[0], arguments.join(" "));
    }
    Ok(())
}

fn record(cx: &Context, out: Out, verb: Verb, summary: String) -> Result<ExitCode> {
    let mut op = cx.new_op(verb, "yog engine")?;
    op.summary = summary;
    let done = op.done();
    cx.record(op)?;
    Ok(out.done(&done))
}
