//! The driver of an agent that a program conducts.
//!
//! It converses with the program over ACP, serves it yog's tools over MCP, and passes its model calls on. The program
//! has a unit of its own, which lasts no longer than the driver's.

mod calls;
mod door;
mod http;
mod launch;
mod model;
mod recorder;
mod relay;
mod texts;
mod tool_server;
pub mod trial;
mod turn;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use self::calls::{Call, Ran};
use self::recorder::Recorder;
pub use self::relay::relay;
use self::turn::Turn;
use crate::config::Workspace;
use crate::context::Context;
use crate::conversation::program::{Event, Notify, Writer};
use crate::conversation::{Conversation, FirstPrompt};
use crate::lifecycle::drivers;
use crate::model::engine::Program;
use crate::model::error::{Result, error};
use crate::model::facts::{self, Registration};
use crate::model::provider::ModelChoice;
use crate::provider::spending;
use crate::registry::{find, register};
use crate::store::Durability;
use crate::store::ledger::{Account, Purpose};
use crate::substrate::program::Engine;
use crate::tools;
use crate::verbs::policy::spend;

/// What all of a driver's threads work with. It does not change while the driver runs.
struct Driver {
    cx: Context,
    /// The agent as it was at the start. Its budget and its rights must be read anew.
    agent: Registration,
    program: Program,
    model: ModelChoice,
    engine: Engine,
    /// Set once the driver is told to end.
    stop: &'static AtomicBool,
}

impl Driver {
    fn agent_now(&self) -> Result<Registration> {
        find::by_handle(&self.cx, self.agent.handle)
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    fn has_mail(&self) -> bool {
        Conversation::of(&self.cx.paths, &self.agent).is_some_and(|own| own.waiting_mail().is_some())
    }

    fn account<'a>(&'a self, agent: &'a Registration) -> Account<'a> {
        Account {
            purpose: Purpose::Agent,
            agent: Some(agent),
            provider: &self.model.provider,
            model: &self.model.model,
        }
    }

    /// Says which spending limit forbids the agent's next model call, if one does.
    fn obstacle(&self) -> Result<Option<String>> {
        let agent = self.agent_now()?;
        self.cx.db.read(|db| spending::obstacle(db, self.account(&agent)))
    }

    /// Parks the agent if there is such a limit, and says whether it did.
    fn park_if_over_limit(&self) -> Result<bool> {
        let Some(why) = self.obstacle()? else { return Ok(false) };
        let agent = self.agent_now()?;
        spend::park(&self.cx, &agent, self.account(&agent), &why)?;
        Ok(true)
    }
}

/// Drives the agent until it is at rest or parked. An error means that the program itself has failed.
pub fn drive(cx: &Context, agent: &Registration, unit: &str, stop: &'static AtomicBool) -> Result<()> {
    // SAFETY: there is no other thread yet.
    unsafe { super::use_agents_network(cx, agent) }?;
    super::prepare(cx, agent)?;
    let workspace = Workspace::named(&cx.paths, &agent.workspace);
    let agent = with_conversation(cx, &workspace, agent)?;
    let (Some(id), Some(setup), Some(program)) = (&agent.id, &agent.setup, agent.program()) else {
        return Err(error!(Failed, "agent {} has no conversation", agent.handle));
    };
    Conversation::required(&cx.paths, &agent)?.unpack()?;
    let mut recorder = Recorder::new(Writer::open(&workspace, id)?);
    let driver = Arc::new(Driver {
        cx: Context::new(cx.paths.clone(), Durability::Ordered),
        engine: Engine::named(&cx.config(), &program.engine)?,
        program: program.clone(),
        model: setup.model.clone(),
        agent,
        stop,
    });

    recorder.close_all(texts::CUT_OFF)?;
    if settle_held_call(&driver, &mut recorder)? == Held::Still {
        return Ok(());
    }
    let is_at_rest = recorder.writer.log().turn == facts::Turn::Finished && !driver.has_mail();
    if is_at_rest || driver.is_stopped() || driver.park_if_over_limit()? {
        return Ok(());
    }
    recorder.writer.add(Event::Turn(facts::Turn::Unfinished))?;
    Turn::begin(driver, unit, recorder)?.run()
}

/// Makes the agent's conversation, unless it has one.
fn with_conversation(cx: &Context, workspace: &Workspace, agent: &Registration) -> Result<Registration> {
    if agent.id.is_none() {
        let id = Writer::create(workspace, &FirstPrompt::load(&cx.paths, agent.handle)?)?;
        register::agent(cx, workspace, &id)?;
        drivers::wake_with_mail(cx, agent.handle)?;
    }
    FirstPrompt::remove(&cx.paths, agent.handle);
    find::by_handle(cx, agent.handle)
}

#[derive(PartialEq)]
enum Held {
    Still,
    Settled,
}

/// Judges the held call again, and runs it if it has been passed. The program gets the outcome with its next prompt.
fn settle_held_call(driver: &Driver, recorder: &mut Recorder) -> Result<Held> {
    let Some(mark) = recorder.writer.log().held.clone() else { return Ok(Held::Settled) };
    let call: Call = recorder.writer.folder.read(mark.detail)?;
    // The mark goes before the call runs, so that not even a crash lets it run twice.
    let ran = call.run(driver, driver.stop, || recorder.writer.add(Event::Released))?;
    let answer = match (ran, &call) {
        (Ran::Held(_), _) => return Ok(Held::Still),
        (Ran::Allowed, Call::Own(own)) => {
            recorder.writer.add(Event::Leave(Some(tools::own::digest(own))))?;
            calls::Answer::of(texts::MAKE_AGAIN)
        }
        (Ran::Allowed, Call::Yogs { .. }) => unreachable!("yog runs its own tools"),
        (Ran::Answered(answer), _) => answer,
    };
    recorder.result(&call, &answer, Notify::ByPrompt)?;
    if recorder.writer.log().held.is_some() {
        recorder.writer.add(Event::Released)?;
    }
    Ok(Held::Settled)
}
