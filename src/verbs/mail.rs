//! Gets a letter into an agent's inbox exactly once, and the agent a driver to read it.

use super::{Context, find, launch};
use crate::model::error::Result;
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::store::mail;
use crate::store::runs::Wake;
use crate::substrate::litany::Workspace;
use crate::substrate::litany::inbox::{self, Letter};

/// Sends a letter, and says whether it is new. A second call with the same `key` only finishes the first.
pub fn send(cx: &Context, agent: &Registration, key: &str, letter: &Letter<'_>) -> Result<bool> {
    let new = post(cx, agent, key, letter)?;
    flush(cx, agent.handle).map(|()| new)
}

/// The first half of [`send`]. From here on the letter cannot be lost.
pub fn post(cx: &Context, agent: &Registration, key: &str, letter: &Letter<'_>) -> Result<bool> {
    let new = !cx.db.read(|db| mail::is_known(db, key))?;
    if new {
        inbox::stage(&Workspace::named(&cx.paths, &agent.workspace), key, letter)?;
        cx.db.write(|db| mail::intend(db, key, agent.handle, letter.sender))?;
    }
    Ok(new)
}

/// Delivers the agent's staged letters. Those for an agent that litany has yet to make wait for its first driver.
pub fn flush(cx: &Context, agent: Handle) -> Result<()> {
    let letters = cx.db.read(|db| mail::unsettled(db, agent))?;
    if letters.is_empty() {
        return Ok(());
    }
    let agent = find::by_handle(cx, agent)?;
    if agent.id.is_none() {
        return launch::wake(cx, &agent, Wake::ForMail).map(drop);
    }
    move_in(cx, &agent, &letters)?;
    // A launch that fails is recorded as the agent's failure. Left unsettled, the letters would launch it again.
    let woken = launch::wake(cx, &agent, Wake::ForMail);
    cx.db.write(|db| mail::settle(db, agent.handle, &letters))?;
    woken.map(drop)
}

/// Delivers the agent's staged letters, and does not wake it. Says whether there were any.
pub fn leave(cx: &Context, agent: &Registration) -> Result<bool> {
    let letters = cx.db.read(|db| mail::unsettled(db, agent.handle))?;
    if letters.is_empty() {
        return Ok(false);
    }
    move_in(cx, agent, &letters)?;
    cx.db.write(|db| mail::settle(db, agent.handle, &letters)).map(|()| true)
}

fn move_in(cx: &Context, agent: &Registration, letters: &[mail::Intent]) -> Result<()> {
    let (workspace, id) = (Workspace::named(&cx.paths, &agent.workspace), find::id_of(agent)?);
    letters.iter().try_for_each(|letter| inbox::deliver(&workspace, &letter.key, &letter.sender, id))
}

/// Finishes the deliveries that a crash cut short.
pub fn recover(cx: &Context) -> Result<()> {
    cx.db.read(mail::agents_with_unsettled)?.into_iter().map(|agent| flush(cx, agent)).fold(Ok(()), Result::and)
}
