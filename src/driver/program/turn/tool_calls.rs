//! The turn's tool calls. They are judged and run one at a time, since an agent can wait for only one answer.

use std::collections::{HashMap, HashSet, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::Value;

use super::{Event, Pause, Turn};
use crate::conversation::program::{self, Notify};
use crate::driver::program::calls::{Answer, Call, Ran};
use crate::driver::program::texts;
use crate::driver::program::tool_server::Caller;
use crate::job::fold;
use crate::model::block::Block;
use crate::model::error::Result;
use crate::model::window::ASSUMED;
use crate::substrate::program::acp::{self, Progress};
use crate::tools::own;

/// The most calls that may wait their turn. No model makes as many in one reply.
const MOST_WAITING: usize = 256;

/// Who waits for a call's outcome.
enum Asker {
    /// The program's MCP client.
    Tools(Caller),
    /// The program itself, with the id and the options of its request for permission.
    Permission(Value, Value),
}

struct Running {
    call: Call,
    asker: Asker,
    /// Once this is set, the program no longer waits for the outcome.
    stop: Arc<AtomicBool>,
}

#[derive(Default)]
pub struct ToolCalls {
    /// The calls that the program has reported and not yet ended, by its own ids.
    reported: HashMap<String, acp::ToolCall>,
    /// The ids of those whose further updates mean nothing.
    done: HashSet<String>,
    waiting: VecDeque<(Call, Asker)>,
    running: Option<Running>,
}

impl ToolCalls {
    pub fn is_running(&self) -> bool {
        self.running.is_some()
    }

    /// Has the running call return at once. Its job goes on unless the operator is ending the agent.
    pub fn stop_running(&self) {
        if let Some(running) = &self.running {
            running.stop.store(true, Ordering::SeqCst);
        }
    }

    pub fn withdraw(&mut self, request: &Value) {
        let is_meant = |asker: &Asker| matches!(asker, Asker::Tools(caller) if caller.request == *request);
        self.waiting.retain(|(_, asker)| !is_meant(asker));
        if self.running.as_ref().is_some_and(|running| is_meant(&running.asker)) {
            self.stop_running();
        }
    }

    /// Forgets the calls of a prompt that has ended.
    pub fn forget_prompts(&mut self) {
        self.reported.clear();
        self.done.clear();
    }

    fn merge(&mut self, update: &Value) -> acp::ToolCall {
        let call = self.reported.entry(acp::ToolCall::id_in(update).to_owned()).or_default();
        call.merge(update);
        call.clone()
    }
}

impl Turn {
    pub(super) fn take_call(&mut self, caller: Caller, name: String, input: Value) -> Result<()> {
        self.count_unseen_call()?;
        // Its id is given once its entry has a number.
        self.enqueue(Call::Yogs { id: String::new(), name, input }, Asker::Tools(caller))
    }

    pub(super) fn take_permission_request(&mut self, id: Value, params: &Value) -> Result<()> {
        let call = self.calls.merge(&params["toolCall"]);
        let asker = Asker::Permission(id, params["options"].clone());
        if call.is_yogs {
            self.allow(&asker);
            return Ok(());
        }
        if self.recorder.writer.log().leave == Some(own::digest(&call)) {
            self.recorder.writer.add(program::Event::Leave(None))?;
            self.recorder.call(&Call::Own(call))?;
            self.allow(&asker);
            return Ok(());
        }
        self.enqueue(Call::Own(call), asker)
    }

    fn enqueue(&mut self, call: Call, asker: Asker) -> Result<()> {
        if self.calls.waiting.len() >= MOST_WAITING {
            return Err(self.fault(&format!("has more than {MOST_WAITING} tool calls open at once")));
        }
        self.note_heard()?;
        self.calls.waiting.push_back((call, asker));
        self.run_next()
    }

    /// Starts the next waiting call on a thread of its own. While the program is paused, none runs.
    pub(super) fn run_next(&mut self) -> Result<()> {
        while !self.calls.is_running()
            && let Some((mut call, asker)) = self.calls.waiting.pop_front()
        {
            let refusal = match self.paused() {
                Some(Pause::Held) => Some(texts::AFTER_HELD),
                None if self.prompt.is_some() && self.response.is_none() => None,
                _ => Some(texts::PAUSED),
            };
            if let Some(refusal) = refusal {
                self.calls.done.insert(call.id().to_owned());
                self.answer(&asker, &Answer::error(refusal))?;
                continue;
            }
            if let Call::Yogs { id, .. } = &mut call {
                *id = format!("call_{}", self.recorder.writer.log().last_entry() + 1);
            }
            // A program may ask more than once about one call.
            self.recorder.call_unless_open(&call)?;
            let stop = Arc::<AtomicBool>::default();
            let (driver, sender, own, stopped) = (self.driver.clone(), self.sender.clone(), call.clone(), stop.clone());
            std::thread::spawn(move || sender.send(Event::Ran(own.run(&driver, &stopped, || Ok(())))).is_ok());
            self.calls.running = Some(Running { call, asker, stop });
        }
        Ok(())
    }

    pub(super) fn take_outcome(&mut self, ran: Result<Ran>) -> Result<()> {
        let Some(Running { call, asker, stop }) = self.calls.running.take() else { return Ok(()) };
        self.written = 0;
        match ran? {
            Ran::Allowed => self.allow(&asker),
            Ran::Held(judged) => {
                self.recorder.hold(&call, &judged)?;
                self.calls.done.insert(call.id().to_owned());
                self.pause(Pause::Held);
                self.answer(&asker, &Answer::of(texts::HELD))?;
            }
            Ran::Answered(answer) => {
                // A refusal of permission cannot carry its reason.
                let has_reached_program = matches!(asker, Asker::Tools(_)) && !stop.load(Ordering::SeqCst);
                let notify = if has_reached_program { Notify::Never } else { Notify::ByPrompt };
                self.recorder.result(&call, &answer, notify)?;
                self.calls.done.insert(call.id().to_owned());
                self.answer(&asker, &answer)?;
            }
        }
        self.run_next()
    }

    /// Lets the program run a call itself.
    fn allow(&self, asker: &Asker) {
        let Asker::Permission(id, options) = asker else { unreachable!("yog runs its own tools") };
        self.program.respond(id, acp::permission(options, true));
    }

    /// Gives a call of yog's tools its answer. A request for permission is refused, and that carries no text.
    fn answer(&self, asker: &Asker, answer: &Answer) -> Result<()> {
        match asker {
            Asker::Tools(caller) => caller.answer(&self.driver, answer)?,
            Asker::Permission(id, options) => self.program.respond(id, acp::permission(options, false)),
        }
        Ok(())
    }

    pub(super) fn take_call_update(&mut self, update: &Value) -> Result<()> {
        let id = acp::ToolCall::id_in(update);
        if self.calls.done.contains(id) && !self.calls.reported.contains_key(id) {
            return Ok(());
        }
        let call = self.calls.merge(update);
        if call.progress == Progress::Open {
            return Ok(());
        }
        self.calls.reported.remove(id);
        if self.calls.done.insert(id.to_owned()) && !call.is_yogs {
            self.record_own(call)?;
        }
        // Where model calls pass through the driver, the next one marks this moment more surely.
        if !self.is_metered() && self.calls.reported.is_empty() && !self.calls.is_running() {
            self.note_heard()?;
            self.between_steps()?;
        }
        Ok(())
    }

    /// Records a call that the program has run itself, whether or not it asked first.
    fn record_own(&mut self, call: acp::ToolCall) -> Result<()> {
        self.count_unseen_call()?;
        let cx = &self.driver.cx;
        own::count(cx, &self.driver.agent, &call)?;
        let output = Block::Text(call.output.replace('\0', "\u{2400}"));
        let text = fold::block(&cx.paths, &cx.db, output, ASSUMED.result_bytes())?.plain();
        let answer = Answer { text, is_error: call.progress == Progress::Failed };
        let call = Call::Own(call);
        self.recorder.call_unless_open(&call)?;
        self.recorder.result(&call, &answer, Notify::Never)
    }
}
