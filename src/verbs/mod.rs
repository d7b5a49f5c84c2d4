//! What yog does. Each verb works with or without a server.
//!
//! An action takes its row, its positional arguments and its options. It fills in the row; [`action`] writes it.

pub mod action;
mod attach;
pub mod attention;
pub mod checkpoints;
pub mod compact;
pub mod configs;
pub mod confined;
pub mod delete;
pub mod doctor;
pub mod enrol;
pub mod exit;
pub mod find;
pub mod gate;
pub mod gc;
pub mod history;
pub mod instructions;
pub mod jobs;
pub mod launch;
pub mod mail;
pub mod manager;
pub mod merge;
pub mod models;
pub mod notes;
pub mod outage;
mod place;
pub mod policy;
pub mod providers;
pub mod read;
pub mod resolve;
pub mod resume;
pub mod start;
pub mod steer;
pub mod stop;
pub mod survey;
pub mod tasks;
pub mod workspaces;
pub mod worktree;

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Condvar, Mutex};

use crate::config::process::environment;
use crate::config::{Config, Paths, waits};
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Kind;
use crate::model::op::Op;
use crate::model::op::Verb;
use crate::store::handles;
use crate::store::ops::Log;
use crate::store::{Db, Durability, agents, failures};
use crate::systemd::Manager;

/// What the verbs work on. Nothing in it is opened until it is used.
pub struct Context {
    pub paths: Paths,
    pub db: Db,
    pub log: Log,
    pub systemd: Manager,
    taken: Mutex<HashSet<String>>,
    released: Condvar,
}

impl Context {
    pub fn new(paths: Paths, durability: Durability) -> Self {
        Self {
            db: Db::new(&paths, durability),
            log: Log::new(&paths),
            systemd: Manager::new(&paths),
            paths,
            taken: Mutex::default(),
            released: Condvar::new(),
        }
    }

    pub fn config(&self) -> Config {
        Config::in_force(&self.paths)
    }

    /// The variables that an agent's commands get. One that another program made has this process's.
    pub fn environment_of(&self, agent: &Registration) -> Result<Environment> {
        if let Some(stored) = self.db.read(|db| agents::environment(db, agent.root))? {
            return Ok(stored);
        }
        let mut own = environment();
        own.withhold_secrets(&[], &[]);
        // litany's git settings and identity are not for the user's repositories.
        Ok(own.without_git())
    }

    /// The real paths that agents cannot read.
    pub fn hidden_paths(&self) -> Vec<std::path::PathBuf> {
        crate::job::sandbox::real_secrets(&self.paths, &self.config())
    }

    /// For a row that no request stands behind.
    pub fn new_op(&self, verb: Verb, client: impl Into<String>) -> Result<Op> {
        Ok(Op::new(self.db.write(|db| handles::mint(db, Kind::Op))?, verb, client))
    }

    /// Takes out what an agent or a gate must not get, and returns those names.
    pub fn withhold_secrets(&self, environment: &mut Environment, allowed: Vec<String>) -> Vec<String> {
        environment.withhold_secrets(
            &[allowed, self.config().environment.allow].concat(),
            &crate::provider::keys::all(&self.paths),
        )
    }

    pub fn record(&self, op: Op) -> Result<()> {
        let (id, failed) = (op.id, op.failed());
        self.log.append(op, self.config().ops.rotate_at.0)?;
        if failed { self.db.write(|db| failures::add(db, id)) } else { Ok(()) }
    }

    /// Makes this process's other verbs on the same thing wait. Verbs on other things go on.
    pub fn exclusive(&self, kind: &str, which: impl Display) -> Exclusive<'_> {
        let key = format!("{kind} {which}");
        let taken = self.taken.lock().expect("nothing panics under it");
        let free = || self.released.wait_while(taken, |taken| taken.contains(&key));
        waits::on(format_args!("another call on the {key}"), free)
            .expect("nothing panics under it")
            .insert(key.clone());
        Exclusive { context: self, key }
    }

    /// Whether one of this process's verbs has the thing to itself now.
    pub fn is_exclusive(&self, kind: &str, which: impl Display) -> bool {
        self.taken.lock().expect("nothing panics under it").contains(&format!("{kind} {which}"))
    }
}

pub struct Exclusive<'a> {
    context: &'a Context,
    key: String,
}

impl Drop for Exclusive<'_> {
    fn drop(&mut self) {
        self.context.taken.lock().expect("nothing panics under it").remove(&self.key);
        self.context.released.notify_all();
    }
}
