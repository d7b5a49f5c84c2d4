//! Starts an agent's program as its profile says.

use std::io::Write;
use std::net::{Ipv4Addr, TcpListener};
use std::path::Path;

use super::{Driver, texts};
use crate::config::process::random;
use crate::context::units;
use crate::conversation::program::Folder;
use crate::job::confines;
use crate::job::program::{Access, Unit};
use crate::model::engine::Payment;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::provider::Protocol;
use crate::provider::Target;
use crate::substrate::program::{DRIVER_VARIABLE, FileTools, Launch, Linked, Route, Session};

pub struct Launched {
    pub unit: Unit,
    pub launch: Launch,
    /// What the program must show at the driver's door.
    pub token: String,
    /// The protocol of its model calls, if they pass through the driver.
    pub protocol: Option<Protocol>,
}

pub fn start(driver: &Driver, unit: &str, folder: &Folder) -> Result<Launched> {
    let Driver { cx, agent, program, engine, .. } = driver;
    let confines = confines::of_agent(cx, agent)?;
    let agents_own = confines::within_agents_reach(cx, &confines)?;
    let environment = cx.environment_of(agent)?;
    let mut command = engine.command(&cx.paths, &environment, &agents_own)?;
    let mut environment = engine.inherited(with_network(environment, program.payment), &agents_own).unattended();

    let protocol = protocol(driver)?;
    let login = (program.payment == Payment::Subscription).then(|| cx.paths.login(&engine.name));
    let file_tools = engine.file_tools(program.payment);
    let home = folder.home();
    let (tmp, empty) = (home.join("tmp"), home.join("empty"));
    let directory = if file_tools == FileTools::None { empty.clone() } else { confines.directory.clone() };
    let further = engine.config.write.iter().map(|path| cx.paths.expand(&path.0));
    let writable = Vec::from_iter(further.chain(login.clone()));
    for folder in [&tmp, &empty].into_iter().chain(&writable).filter(|path| !path.exists()) {
        std::fs::create_dir_all(folder).doing(format_args!("make {}", folder.display()))?;
    }
    let access =
        Access { home: &home, writable, has_file_tools: file_tools != FileTools::None, payment: program.payment };
    let mut unit = Unit::start(cx, agent, &confines, unit, &access, &mut environment)?;

    let (port, token) = (unit.port()?, format!("yog-{:016x}{:016x}", random(), random()));
    let session = Session {
        home: &home,
        settings: &folder.settings(),
        directory: &directory,
        file_tools,
        route: protocol.map(|protocol| Route { port, token: &token, protocol }),
        login: login.as_deref(),
        model: program.model.as_deref(),
        effort: agent.setup.as_ref().and_then(|setup| setup.effort),
        instructions: &texts::instructions(driver, &confines, folder)?,
        relay: &units::command(cx, &["relay"]),
        driver: &format!("{port} {token}"),
        spare_port: spare_port().doing("find a free port")?,
    };
    let launch = (engine.profile.launch)(&session);
    write_files(&session, &launch)?;
    for word in &mut command[1..] {
        *word = session.fill_in(word);
    }
    command.extend(launch.arguments.iter().cloned());
    environment.0.extend(engine.config.env.iter().map(|(name, value)| (name.clone(), session.fill_in(value))));
    environment.0.extend(launch.environment.iter().cloned());
    environment.0.insert(DRIVER_VARIABLE.into(), session.driver.to_owned());
    // A runtime may read settings from the directory that it is started in, as Bun does.
    let start_in = if engine.has_profile() { empty } else { directory };
    unit.run(command, start_in, environment, launch.own_port)?;
    Ok(Launched { unit, launch, token, protocol })
}

/// Gives a program that makes its own model calls the user's proxies. Any other reaches only the driver, directly.
fn with_network(environment: Environment, payment: Payment) -> Environment {
    let network =
        Vec::from_iter(environment.for_model_calls().map(|(name, value)| (name.to_owned(), value.to_owned())));
    let mut environment = environment.for_commands();
    for (name, value) in network {
        if payment == Payment::Key {
            environment.0.remove(&name);
        } else {
            environment.0.insert(name, value);
        }
    }
    environment
}

fn protocol(Driver { cx, agent, program, model, engine, .. }: &Driver) -> Result<Option<Protocol>> {
    if program.payment != Payment::Key {
        return Ok(None);
    }
    let protocol = Target::look_up(&cx.db, Some(&agent.workspace), model.clone())?.protocol();
    if !engine.protocols().contains(&protocol) {
        bail!(Refused, "the provider {} now speaks {protocol}, which {} does not", model.provider, engine.title());
    }
    Ok(Some(protocol))
}

/// Makes the files and the links that the program must find.
fn write_files(session: &Session<'_>, launch: &Launch) -> Result<()> {
    for (path, text) in &launch.files {
        write_anew(path, text).doing(format_args!("write {}", path.display()))?;
    }
    for linked in launch.linked {
        link(session, *linked).doing("link the program's state")?;
    }
    Ok(())
}

/// Links a name in the folder of settings to the same name in the program's own, and makes that if it is missing.
fn link(session: &Session<'_>, linked: Linked) -> std::io::Result<()> {
    let (Linked::File(name) | Linked::Folder(name)) = linked;
    let (link, target) = (session.settings.join(name), session.home.join(name));
    match linked {
        _ if target.symlink_metadata().is_ok() => {}
        Linked::File(_) => drop(std::fs::File::create_new(&target)?),
        Linked::Folder(_) => std::fs::create_dir(&target)?,
    }
    let _ = std::fs::remove_file(&link);
    std::os::unix::fs::symlink(target, link)
}

fn spare_port() -> std::io::Result<u16> {
    Ok(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?.local_addr()?.port())
}

/// Writes a file in the program's own folder. It is removed first, since it may have become a link.
fn write_anew(path: &Path, text: &str) -> std::io::Result<()> {
    std::fs::create_dir_all(path.parent().unwrap_or(path))?;
    let _ = std::fs::remove_file(path);
    std::fs::File::create_new(path)?.write_all(text.as_bytes())
}
