//! What every layer above works on: the paths, the database, the record, systemd and this process's locks.

mod lock;
pub mod units;

use self::lock::Locks;
pub use self::lock::{Held, Lock};
use crate::config::{Config, InForce, Paths, process};
use crate::model::environment::Environment;
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Kind;
use crate::model::op::{Op, Verb};
use crate::provider::keys;
use crate::store::ops::Log;
use crate::store::{Db, Durability, agents, failures, handles};
use crate::systemd::Manager;

/// One process's access to yog's state. Nothing in it is opened until it is used.
pub struct Context {
    pub paths: Paths,
    pub db: Db,
    pub log: Log,
    pub systemd: Manager,
    locks: Locks,
}

impl Context {
    pub fn new(paths: Paths, durability: Durability) -> Self {
        Self {
            db: Db::new(&paths, durability),
            log: Log::new(&paths),
            systemd: Manager::new(&paths),
            paths,
            locks: Locks::default(),
        }
    }

    pub fn config(&self) -> Config {
        self.in_force().config()
    }

    pub fn in_force(&self) -> InForce {
        InForce::now(&self.paths)
    }

    /// Returns the variables that an agent's commands get. An agent that another program made gets this process's.
    pub fn environment_of(&self, agent: &Registration) -> Result<Environment> {
        if let Some(stored) = self.db.read(|db| agents::environment(db, agent.root))? {
            return Ok(stored);
        }
        let mut own = process::environment();
        own.withhold_secrets(&[], &[]);
        // The engine's git settings and identity are not for the user's repositories.
        Ok(own.without_git())
    }

    /// Takes out the variables that an agent or a gate must not get, and returns their names.
    pub fn withhold_secrets(&self, environment: &mut Environment, mut allowed: Vec<String>) -> Vec<String> {
        allowed.extend(self.config().environment.allow);
        environment.withhold_secrets(&allowed, &keys::all(&self.paths))
    }

    /// Begins a row for something that is no action, such as a verdict.
    pub fn new_op(&self, verb: Verb, client: impl Into<String>) -> Result<Op> {
        Ok(Op::new(self.db.write(|db| handles::mint(db, Kind::Op))?, verb, client))
    }

    /// Writes a row to `ops.jsonl` and the journal. If it has failed, it counts until the operator acknowledges it.
    pub fn record(&self, op: Op) -> Result<()> {
        let (id, agent, has_failed) = (op.id, op.agent, op.failed());
        self.record_as_seen(op)?;
        if has_failed {
            self.db.write(|db| failures::add(db, id, agent))?;
        }
        Ok(())
    }

    /// Writes a row of which the operator learns in another way, so that it needs no acknowledging.
    pub fn record_as_seen(&self, mut op: Op) -> Result<()> {
        if let (None, Some(agent)) = (&op.context, op.agent) {
            // A broken database must not also cost the row.
            op.context = self.db.read(|db| agents::context(db, agent)).unwrap_or_default();
        }
        self.log.append(op, self.config().ops.rotate_at.0)
    }

    /// Waits until no other thread of this process holds the lock, and takes it.
    pub fn lock(&self, lock: Lock) -> Held<'_> {
        self.locks.take(lock)
    }

    pub fn is_locked(&self, lock: &Lock) -> bool {
        self.locks.is_held(lock)
    }
}
