//! Runs this process as `bl` or as one of its two plugins.

use std::io::{self, IsTerminal};
use std::os::unix::fs::PermissionsExt;

use balls::edge::Edge;

use super::command::{self, ProjectLock};
use crate::config::process::{self, variable};
use crate::config::{Paths, Shim};
use crate::model::error::{Doing, Result};

pub const DELIVERY: &str = "bl-delivery";
pub const TRACKER: &str = "bl-tracker";

/// Writes the plugins beside the `bl` shim, where balls looks for them. balls resolves links, so each is a script and
/// not a link to yog.
pub fn write_plugins(paths: &Paths) -> Result<()> {
    for plugin in [DELIVERY, TRACKER] {
        let path = paths.shim(Shim::Balls).with_file_name(plugin);
        let script = format!("#!/bin/sh\nexec \"${{0%/*}}/{}\" {plugin} \"$@\"\n", Shim::Balls.file_name());
        if std::fs::read_to_string(&path).is_ok_and(|known| known == script) {
            continue;
        }
        let staged = path.with_extension(format!("{:x}", process::random()));
        std::fs::write(&staged, script)
            .and_then(|()| std::fs::set_permissions(&staged, std::fs::Permissions::from_mode(0o755)))
            .and_then(|()| std::fs::rename(&staged, &path))
            .doing(format_args!("write {}", path.display()))?;
    }
    Ok(())
}

/// Runs a command line of `bl` in the current directory, and returns its exit status.
pub fn bl(paths: &Paths, args: &[String]) -> Result<i32> {
    let edge = Edge::resolve(
        paths.home.clone(),
        paths.config_home.to_str().map(str::to_owned),
        paths.state_home.to_str().map(str::to_owned),
        std::env::current_dir().doing("find the current directory")?,
        variable("USER"),
        variable("BALLS_PLUGIN_DEPTH"),
        Some(paths.shim(Shim::Balls)),
        Some(process::search_path().into()),
        variable("NO_COLOR"),
        io::stdout().is_terminal(),
        variable("BALLS_CLOCK"),
        variable("BALLS_HELD_STORES").map(Into::into),
    );
    Ok(balls::run(&edge, args))
}

/// Runs `bl` as the child of [`command::BacklogLock::run`]. Its command line is the first line of standard input,
/// where it may be of any length. The rest is for `bl` to read.
pub fn call(paths: &Paths) -> Result<i32> {
    let project = std::env::current_dir().doing("find the current directory")?;
    let _running = command::lock(paths, &project, ProjectLock::Bl)?;
    let mut line = String::new();
    io::stdin().read_line(&mut line).doing("read the command line")?;
    let args: Vec<String> = serde_json::from_str(&line).doing("read the command line")?;
    bl(paths, &args)
}

pub fn delivery_plugin(paths: &Paths, args: &[String]) -> i32 {
    let cwd = std::env::current_dir().unwrap_or_default();
    let env = balls::delivery_bin::Env { plugin: variable("BALLS_PLUGIN_NAME"), xdg: super::xdg(paths), cwd };
    balls::delivery_bin::run(args, &mut io::stdin().lock(), &mut io::stdout().lock(), &env)
}

pub fn tracker_plugin(paths: &Paths, args: &[String]) -> i32 {
    let env = balls::tracker::Env::resolve(super::xdg(paths), variable("BALLS_HELD_STORES").map(Into::into));
    balls::tracker::run(args, &mut io::stdin().lock(), &mut io::stdout().lock(), &env)
}
