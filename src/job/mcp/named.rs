//! Which MCP servers a project has: those of `config.yaml`, and those of a `.mcp.json` that the operator has allowed.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use crate::config::servers_in_json;
use crate::context::Context;
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::facts::Confines;
use crate::model::mcp::{Exposure, Server, Transport};
use crate::model::name::ServerName;
use crate::provider::keys;
use crate::store::policy;
use crate::substrate::directory::Directory;

const FILE: &str = ".mcp.json";
const MOST_BYTES: u64 = 256 << 10;

pub type Servers = BTreeMap<ServerName, Server>;

/// A repository's `.mcp.json`, as it was at one moment.
pub struct RepositoryFile {
    pub path: PathBuf,
    /// Names the content, which is what the operator allows.
    pub digest: String,
    pub servers: Servers,
    pub is_allowed: bool,
}

impl RepositoryFile {
    /// Reads the file at the top of the work tree, if there is one. A link is refused, since it may lead to a secret.
    pub fn read(cx: &Context, confines: &Confines) -> Result<Option<Self>> {
        let top = confines.git.as_ref().map_or(&confines.directory, |git| &git.top);
        let path = top.join(FILE);
        let bytes = match Directory::open(top)?.read(Path::new(FILE), MOST_BYTES) {
            Err(missing) if missing.kind() == ErrorKind::NotFound => return Ok(None),
            read => read.doing(format_args!("read {}", path.display()))?,
        };
        let servers = servers_in_json(&bytes).map_err(|wrong| error!(InvalidArgs, "{}: {wrong}", path.display()))?;
        let digest = format!("{:x}", Sha256::digest(&bytes));
        let is_allowed = cx.db.read(|db| policy::is_mcp_allowed(db, &confines.project, &digest))?;
        Ok(Some(Self { path, digest, servers, is_allowed }))
    }
}

/// Returns the servers whose tools agents get. One of `config.yaml` outranks the repository's of the same name.
pub fn for_agents(cx: &Context, confines: &Confines) -> Result<Servers> {
    // A file that cannot be read is not one that was allowed. Start says so.
    let allowed = RepositoryFile::read(cx, confines).ok().flatten().filter(|file| file.is_allowed);
    let mut servers = allowed.map(|file| file.servers).unwrap_or_default();
    servers.extend(cx.config().mcp_servers(&cx.paths, Some(&confines.project)));
    Ok(servers)
}

/// Says why the servers of the repository's file are left out, if they are.
pub fn notice(cx: &Context, confines: &Confines) -> Option<String> {
    match RepositoryFile::read(cx, confines) {
        Ok(Some(file)) if !file.is_allowed && !file.servers.is_empty() => Some(format!(
            "the servers of {FILE} are left out until you allow its content; see `yog mcp list`, then run `yog mcp allow`"
        )),
        Ok(_) => None,
        Err(cause) => Some(format!("the servers of {FILE} are left out: {cause}")),
    }
}

/// Whether a server's settings name one of yog's keys.
pub fn has_key(cx: &Context, transport: &Transport) -> bool {
    let has_key = Cell::new(false);
    let _ = transport.expanded(|name, _| {
        has_key.set(has_key.get() || cx.paths.mcp_key_file(name).exists());
        Ok(Some(String::new()))
    });
    has_key.get()
}

/// Fills in each `${NAME}` from yog's keys, or else from the variables of the agent's commands.
pub fn with_keys(cx: &Context, transport: &Transport, environment: &Environment) -> Result<Transport> {
    let variables = environment.clone().for_commands().0;
    transport.expanded(|name, exposure| {
        let file = cx.paths.mcp_key_file(name);
        if !file.exists() {
            return Ok(variables.get(name.as_str()).cloned());
        }
        if exposure == Exposure::Public {
            bail!(Refused, "the key {name} would be on a command line, which every process can read; pass it in `env`");
        }
        Ok(Some(keys::read(&file)?.0))
    })
}
