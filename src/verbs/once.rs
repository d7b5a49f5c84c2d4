//! The steps of an action. Each is done once, however often a crash makes the action run again.
//!
//! A step checks what it must, and ends by storing a value together with the action's row so far. A repeat of the
//! action gets that value and that row back, and skips the step with its checks. So it is never refused for what its
//! own first try did.
//!
//! - An effect in the database goes into the step's own transaction, with [`Step::commit`].
//! - An effect elsewhere comes after a step that names exactly what it is on, such as one unit. It must be safe to
//!   do again on that same thing.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::action::{crash, rows};
use crate::context::Context;
use crate::model::error::Result;
use crate::model::op::Op;
use crate::store::{Connection, requests};

/// A step that no earlier try has finished.
pub struct Step<'a> {
    cx: &'a Context,
    pub op: &'a mut Op,
    name: &'a str,
}

/// A step's value. Only storing it makes one, so a step cannot end without that.
pub struct Stored<T>(T);

impl Step<'_> {
    /// Ends the step with `change`, in one transaction.
    pub fn commit<T: Serialize>(self, change: impl FnOnce(&Connection, &mut Op) -> Result<T>) -> Result<Stored<T>> {
        let Self { cx, op, name } = self;
        crash::point(op, &format!("before {name}"));
        let value = cx.db.write(|db| {
            let value = change(db, op)?;
            requests::keep_step(db, op.id, name, &(&value, &*op))?;
            Ok(value)
        })?;
        crash::point(op, &format!("after {name}"));
        rows::write_queued(cx);
        Ok(Stored(value))
    }

    /// Ends a step that changes nothing in the database.
    pub fn keep<T: Serialize>(self, value: T) -> Result<Stored<T>> {
        self.commit(|_, _| Ok(value))
    }
}

/// Runs `work`, or returns what it gave on an earlier try. No two steps of an action have the same `name`.
pub fn step<T: DeserializeOwned>(
    cx: &Context,
    op: &mut Op,
    name: &str,
    work: impl FnOnce(Step<'_>) -> Result<Stored<T>>,
) -> Result<T> {
    if let Some((value, row)) = cx.db.read(|db| requests::step(db, op.id, name))? {
        *op = row;
        return Ok(value);
    }
    Ok(work(Step { cx, op, name })?.0)
}

/// Does a step that is one transaction, with its checks.
pub fn commit<T: Serialize + DeserializeOwned>(
    cx: &Context,
    op: &mut Op,
    name: &str,
    change: impl FnOnce(&Connection, &mut Op) -> Result<T>,
) -> Result<T> {
    step(cx, op, name, |step| step.commit(change))
}

/// Does a step that only decides what the action is to work on.
pub fn decide<T: Serialize + DeserializeOwned>(
    cx: &Context,
    op: &mut Op,
    decide: impl FnOnce(&mut Op) -> Result<T>,
) -> Result<T> {
    step(cx, op, "decision", |step| {
        let decision = decide(step.op)?;
        step.keep(decision)
    })
}
