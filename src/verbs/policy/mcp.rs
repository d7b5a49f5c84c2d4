//! McpServers, AllowMcp and SetMcpKey.

use super::confines_of;
use crate::config::process;
use crate::context::Context;
use crate::job::mcp::named::{self, RepositoryFile};
use crate::model::error::{Doing, Result, bail};
use crate::model::health::Done;
use crate::model::mcp::{Server, ServerRecord};
use crate::model::name::KeyName;
use crate::model::op::Op;
use crate::model::options::{AllowMcp, McpServers, Paging, SetMcpKey};
use crate::provider::keys;
use crate::store::policy;
use crate::verbs::once;
use crate::work::require_directory;

/// Lists the servers of `config.yaml`, and then those of the repository's file.
pub fn servers(
    cx: &Context,
    _: [&str; 0],
    McpServers { directory, limit, after }: McpServers,
) -> Result<Vec<ServerRecord>> {
    let confines = directory.map(|directory| confines_of(cx, &directory)).transpose()?;
    let mut environment = process::environment();
    cx.withhold_secrets(&mut environment, Vec::new());
    let record = |(name, server): (_, Server)| ServerRecord {
        name,
        file: cx.paths.config_file(),
        reached_by: server.transport.described(),
        allowed: true,
        digest: None,
        problem: named::with_keys(cx, &server.transport, &environment).err().map(|cause| cause.message),
    };
    let own = cx.config().mcp_servers(&cx.paths, confines.as_ref().map(|confines| confines.project.as_path()));
    let mut records = Vec::from_iter(own.clone().into_iter().map(record));
    if let Some(confines) = confines
        && let Some(file) = RepositoryFile::read(cx, &confines)?
    {
        for server in file.servers {
            let mut record = record(server);
            if own.contains_key(&record.name) {
                record.problem = Some("the server of this name in config.yaml is used in its place".into());
            }
            let digest = Some(file.digest.clone());
            records.push(ServerRecord { file: file.path.clone(), allowed: file.is_allowed, digest, ..record });
        }
    }
    Paging { limit, after }.apply(records, |record| record.name.to_string())
}

pub fn allow(
    cx: &Context,
    op: &mut Op,
    _: [&str; 0],
    AllowMcp { directory, digest, remove }: AllowMcp,
) -> Result<Done> {
    let confines = confines_of(cx, &require_directory(directory)?)?;
    let project = confines.project.display();
    op.cwd = Some(confines.project.clone());
    once::step(cx, op, "allow", |step| {
        if remove {
            return step.commit(|db, op| {
                if !policy::forget_mcp(db, &confines.project)? {
                    bail!(NotFound, "no .mcp.json of {project} is allowed; `yog mcp list` shows its servers");
                }
                op.summary = format!("Agents in {project} no longer get the servers of its .mcp.json");
                Ok(())
            });
        }
        let Some(file) = RepositoryFile::read(cx, &confines)? else {
            bail!(NotFound, "{project} has no .mcp.json, so there is nothing to allow");
        };
        if digest.as_ref().is_some_and(|seen| *seen != file.digest) {
            bail!(Refused, "{} has changed since it was read; see `yog mcp list` again", file.path.display());
        }
        step.commit(|db, op| {
            let names = Vec::from_iter(file.servers.keys().map(ToString::to_string)).join(", ");
            op.summary =
                format!("Agents in {project} get these servers for as long as .mcp.json stays as it is: {names}");
            let described = |(name, server): (_, &Server)| format!("{name}: {}\n", server.transport.described());
            op.stdout = Some(file.servers.iter().map(described).collect());
            policy::allow_mcp(db, &confines.project, &file.digest)
        })
    })?;
    Ok(op.done())
}

pub fn set_key(cx: &Context, op: &mut Op, [name]: [&str; 1], SetMcpKey { key, remove }: SetMcpKey) -> Result<Done> {
    let name: KeyName = name.parse()?;
    let file = cx.paths.mcp_key_file(&name);
    match (key, remove) {
        (Some(key), false) => {
            keys::write(&file, &keys::checked(key)?)?;
            op.summary = format!("Stored the key {name}; an MCP server's settings name it as ${{{name}}}");
        }
        (None, true) => {
            once::decide(cx, op, |_| {
                if !file.exists() {
                    bail!(NotFound, "there is no key {name}");
                }
                Ok(())
            })?;
            // The first try of a repeated request may have removed it already.
            if file.exists() {
                std::fs::remove_file(&file).doing(format_args!("remove {}", file.display()))?;
            }
            op.summary = format!("Removed the key {name}");
        }
        _ => bail!(InvalidArgs, "give either the option `key` or the option `remove`"),
    }
    Ok(op.done())
}
