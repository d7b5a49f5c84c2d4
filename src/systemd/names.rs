//! The names of yog's units.

use crate::model::handle::Handle;
use crate::model::name::{ServerName, WorkspaceName};
use crate::model::time::Usec;

pub const SERVER: &str = "yog.service";
pub const EMBEDDER: &str = "yog-embed.service";
pub const PACKER: &str = "yog-pack.service";
pub const WEB_SOCKET: &str = "yog-web.socket";
pub const WEB_SERVICE: &str = "yog-web.service";

/// Names the `n`th driver of an agent.
pub fn driver(agent: Handle, n: u32) -> String {
    format!("yog-agent-{agent}-{n}.service")
}

/// Names the unit of the program that a driver runs, after the driver's own.
pub fn program(driver: &str) -> String {
    driver.replacen("yog-agent-", "yog-program-", 1)
}

/// Names the unit in which one of the user's MCP servers runs for an agent.
pub fn mcp_server(agent: Handle, server: &ServerName) -> String {
    format!("yog-mcp-{agent}-{server}.service")
}

/// Names the `n`th run of a job.
pub fn job(job: Handle, n: u32) -> String {
    format!("yog-job-{job}-{n}.service")
}

/// Names the timer that wakes an agent at a time, and its service, without their suffixes.
pub fn wake(agent: Handle, at: Usec) -> String {
    format!("yog-wake-{agent}-{}", at.0 / 1000)
}

/// Names one step of git in the sandbox.
pub fn step(id: Handle) -> String {
    format!("yog-step-{id}.service")
}

/// Names one run of `notify.command`, after the row that will record it.
pub fn notify(op: Handle) -> String {
    format!("yog-notify-{op}.service")
}

/// Names one run of `bl`.
pub fn bl(process: u32) -> String {
    format!("yog-bl-{process}.scope")
}

/// The slice that holds the slices of workspaces, and the operator's own jobs.
pub const TOP_SLICE: &str = "yog.slice";

/// Names the slices around a root agent's units, outermost first.
pub fn slices(workspace: &WorkspaceName, root: Handle) -> Vec<String> {
    // A dash in a slice's name nests it.
    let workspace = workspace.as_str().replace('-', r"\x2d");
    vec![TOP_SLICE.into(), format!("yog-{workspace}.slice"), format!("yog-{workspace}-{root}.slice")]
}

/// Returns the root agent and the unit that a process is in, going by its `/proc/PID/cgroup`.
pub fn agents_unit(cgroups: &str) -> Option<(&str, &str)> {
    cgroups.lines().find_map(|line| {
        let mut below = line.split('/').skip_while(|name| *name != TOP_SLICE).skip(2);
        Some((below.next()?.strip_suffix(".slice")?.rsplit('-').next()?, below.next()?))
    })
}
