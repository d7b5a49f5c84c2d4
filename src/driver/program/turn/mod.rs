//! One turn of a program, from its start to the agent's rest.
//!
//! Threads read the program, serve the door and run tools. All that they learn comes here as an [`Event`], and only
//! this thread writes the conversation.
//!
//! A program takes a message only as a prompt, and can wait for a held call only while it runs. So for mail and for a
//! held call, the driver *pauses* it: it cancels the prompt between two steps, when the program has every result.

mod ending;
mod estimate;
mod session;
mod steps;
mod tool_calls;

use std::io::{BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender, SyncSender};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use self::steps::Steps;
use self::tool_calls::ToolCalls;
use super::Driver;
use super::calls::Ran;
use super::door::Door;
use super::launch::{self, Launched};
use super::model::{Admission, Role};
use super::recorder::Recorder;
use super::tool_server::Caller;
use crate::job::tail::Tail;
use crate::model::error::{Error, Result, bail, error};
use crate::model::text::{quoted, size};
use crate::model::time::{Usec, span};
use crate::model::usage::Usage;
use crate::provider::relay::Relayed;
use crate::substrate::program::acp::{self, Update};
use crate::substrate::program::rpc::{self, Message, RemoteError};
use crate::substrate::program::{Launch, PauseBy};
use crate::tools;

/// How often the stop flag and the deadlines are looked at.
const TICK: Duration = Duration::from_millis(25);
/// How long a paused program has to take its last result, before its prompt is cancelled anyway.
const PAUSE_TIME: Duration = Duration::from_secs(2);
/// How long it then has to answer. After a stop, systemd gives the driver only three seconds.
const CANCEL_TIME: Duration = Duration::from_secs(10);
const STOP_TIME: Duration = Duration::from_millis(1200);
/// How long a program has to save its session and end by itself. Its unit is stopped in any case.
const EXIT_TIME: Duration = Duration::from_millis(300);
/// The most that a program may write between two model calls or verdicts.
const FLOOD_BYTES: usize = 32 << 20;
/// What a message counts for at least. A reply can come a token at a time, so its pieces count for less.
const MESSAGE_BYTES: usize = 1 << 10;
const PIECE_BYTES: usize = 64;
/// The most lines that are passed over because they are no messages, as a banner is not.
const MOST_GARBAGE: usize = 100;

pub enum Event {
    /// A message from the program, with its length.
    Said(Message, usize),
    /// Its output has ended, or has a line that is too long.
    Ended(Option<ErrorKind>),
    /// It calls the tool of yog's with this name and input.
    Called(Caller, String, Value),
    /// It has given up the call with this request id.
    Withdrawn(Value),
    /// The call that was running has its outcome.
    Ran(Result<Ran>),
    ModelCallAsks {
        model: String,
        role: Role,
        admission: Sender<Admission>,
    },
    ModelCallUsed {
        step: u32,
        before: Usage,
        now: Usage,
    },
    AttemptFailed {
        step: u32,
        error: String,
    },
    ModelCallEnded {
        step: u32,
        relayed: Relayed,
    },
}

/// Why the driver ends a prompt early. A later reason outranks an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
enum Pause {
    /// There is something to tell the program, or a limit to check before it goes on.
    NewPrompt,
    Held,
    /// No model call can succeed for now.
    ModelCall,
    Stop,
}

/// The prompt that the program is working on.
struct Prompt {
    /// The last entry that it brings.
    last_entry: u32,
    pause: Option<(Pause, Instant)>,
    cancelled: Option<Instant>,
    /// Whether the model has said anything, and so has surely got the prompt.
    has_spoken: bool,
    /// Whether the program has said that the turn failed, in some other way than by its answer.
    has_failed: bool,
    plan_limit: Option<Usec>,
}

impl Prompt {
    fn up_to(last_entry: u32) -> Self {
        Self { last_entry, pause: None, cancelled: None, has_spoken: false, has_failed: false, plan_limit: None }
    }
}

pub struct Turn {
    driver: Arc<Driver>,
    recorder: Recorder,
    launch: Launch,
    program: rpc::Writer,
    errors: Tail,
    sender: SyncSender<Event>,
    events: Receiver<Event>,
    /// The id of the last request, and the answer to it once that has come.
    request: u64,
    response: Option<Result<Value, RemoteError>>,
    session: String,
    prompt: Option<Prompt>,
    calls: ToolCalls,
    steps: Steps,
    /// How long the program may show no sign of work, and when it last showed one.
    silence: Duration,
    last_sign: Instant,
    /// What it has written since its last model call or verdict.
    written: usize,
    garbage: Vec<String>,
}

impl Turn {
    /// Starts the program.
    pub fn begin(driver: Arc<Driver>, unit: &str, recorder: Recorder) -> Result<Self> {
        let Launched { unit, launch, token, protocol } = launch::start(&driver, unit, &recorder.writer.folder)?;
        // With no room in the channel, a program that floods the driver is made to wait.
        let (sender, events) = mpsc::sync_channel(1);
        read_in_background(unit.output, sender.clone());
        // The user's MCP servers start while the program does.
        let tools = tools::declarations(&driver.cx, &driver.agent, driver.stop)?;
        Door { driver: driver.clone(), events: sender.clone(), token, protocol, tools }.open(unit.listener);
        Ok(Self {
            silence: driver.cx.config().model_calls.silence.0,
            driver,
            recorder,
            launch,
            program: rpc::Writer::new(unit.input),
            errors: unit.errors,
            sender,
            events,
            request: 0,
            response: None,
            session: String::new(),
            prompt: None,
            calls: ToolCalls::default(),
            steps: Steps::default(),
            last_sign: Instant::now(),
            written: 0,
            garbage: Vec::new(),
        })
    }

    pub fn run(mut self) -> Result<()> {
        let conversed = self.converse();
        let settled = self.settle().and_then(|()| self.recorder.writer.sync());
        let Self { program, events, .. } = self;
        // That ends the program's input.
        drop(program);
        conversed?;
        await_exit(&events);
        settled
    }

    /// Sends a request, and handles all that happens until its answer. Returns `None` if the driver is stopped, or the
    /// program has let a cancel go unanswered.
    fn ask(&mut self, method: &str, params: Value) -> Result<Option<Result<Value, RemoteError>>> {
        self.request += 1;
        self.last_sign = Instant::now();
        self.program.request(self.request, method, params);
        while self.response.is_none() {
            if self.driver.is_stopped() {
                if self.prompt.is_none() {
                    return Ok(None);
                }
                self.pause(Pause::Stop);
            }
            if self.is_out_of_time() {
                return Ok(None);
            }
            if self.calls.is_running() || self.steps.any_open() {
                self.last_sign = Instant::now();
            } else if self.last_sign.elapsed() > self.silence {
                return Err(self.fault(&format!("has shown no sign of work for {}", span(self.silence))));
            }
            self.take_event(TICK)?;
        }
        Ok(self.response.take())
    }

    /// Cancels a paused prompt whose time is up, and says whether the wait for its answer is too.
    fn is_out_of_time(&mut self) -> bool {
        match self.prompt.as_ref().and_then(|prompt| Some((prompt.pause?, prompt.cancelled))) {
            Some(((_, since), None)) if since.elapsed() > PAUSE_TIME => self.cancel(),
            Some(((Pause::Stop, since), Some(_))) => return since.elapsed() > STOP_TIME,
            Some((_, Some(since))) => return since.elapsed() > CANCEL_TIME,
            _ => {}
        }
        false
    }

    fn paused(&self) -> Option<Pause> {
        Some(self.prompt.as_ref()?.pause?.0)
    }

    /// Pauses the program. For a held call, that waits until the program has taken the news.
    fn pause(&mut self, reason: Pause) {
        if let Some(prompt) = &mut self.prompt
            && prompt.pause.is_none_or(|(earlier, _)| earlier < reason)
        {
            prompt.pause = Some((reason, Instant::now()));
        }
        if reason == Pause::Stop {
            self.calls.stop_running();
        }
        if reason != Pause::Held {
            self.cancel();
        }
    }

    fn cancel(&mut self) {
        if let Some(prompt) = self.prompt.as_mut().filter(|prompt| prompt.cancelled.is_none()) {
            prompt.cancelled = Some(Instant::now());
            if self.driver.engine.profile.pause_by == PauseBy::Cancel {
                self.program.notify("session/cancel", json!({ "sessionId": self.session }));
            }
        }
    }

    /// The program is between two steps, and has every result. That is where it is paused, if it is to be.
    fn between_steps(&mut self) -> Result<()> {
        if self.paused().is_some() {
            self.cancel();
        } else if self.has_late_result()
            || self.driver.has_mail()
            || (!self.is_metered() && self.driver.obstacle()?.is_some())
        {
            self.pause(Pause::NewPrompt);
        }
        Ok(())
    }

    /// Whether a call has had an outcome in this prompt that only another prompt can bring the program.
    fn has_late_result(&self) -> bool {
        let (Some(prompt), log) = (&self.prompt, self.recorder.writer.log()) else { return false };
        log.entries[prompt.last_entry as usize..].iter().any(|(entry, _)| entry.is_for_prompt)
    }

    /// Handles the next event, and says whether one came within `time`.
    fn take_event(&mut self, time: Duration) -> Result<bool> {
        let Ok(event) = self.events.recv_timeout(time) else { return Ok(false) };
        match event {
            Event::Said(message, bytes) => self.take_message(message, bytes)?,
            Event::Ended(Some(ErrorKind::FileTooLarge)) => {
                return Err(self.fault(&format!("wrote a line of more than {}", size(rpc::LINE_BYTES as u64))));
            }
            // What the driver ends, or has the answer from, may go.
            Event::Ended(_) if self.response.is_some() || self.paused() > Some(Pause::NewPrompt) => {
                self.response.get_or_insert(Ok(Value::Null));
            }
            Event::Ended(_) => return Err(self.fault("ended before its turn did")),
            Event::Called(caller, name, input) => self.take_call(caller, name, input)?,
            Event::Withdrawn(request) => self.calls.withdraw(&request),
            Event::Ran(ran) => self.take_outcome(ran)?,
            Event::ModelCallAsks { model, role, admission } => drop(admission.send(self.admit(model, role)?)),
            Event::ModelCallUsed { step, before, now } => self.steps.count(step, before, now),
            Event::AttemptFailed { step, error } => self.steps.note_error(step, error),
            Event::ModelCallEnded { step, relayed } => self.end_step(step, relayed)?,
        }
        Ok(true)
    }

    fn take_message(&mut self, message: Message, bytes: usize) -> Result<()> {
        self.written += match &message {
            // Outside a prompt, a program may be replaying a conversation of any length.
            Message::Notification { .. } if self.prompt.is_none() => 0,
            Message::Notification { params, .. } if let Some(text) = acp::piece_of_reply(params) => {
                text.len().max(PIECE_BYTES)
            }
            _ => bytes.max(MESSAGE_BYTES),
        };
        if self.written > FLOOD_BYTES {
            let most = size(FLOOD_BYTES as u64);
            return Err(self.fault(&format!("wrote more than {most} with no model call or verdict in between")));
        }
        match message {
            Message::Garbage(line) if line.is_empty() => {}
            Message::Garbage(line) => {
                self.garbage.push(line);
                if self.garbage.len() > MOST_GARBAGE {
                    return Err(self.fault("does not speak ACP"));
                }
            }
            Message::Response { id, result } if id == self.request => self.response = Some(result),
            Message::Response { .. } => {}
            Message::Request { id, method, params } if method == "session/request_permission" => {
                self.take_permission_request(id, &params)?;
            }
            // The driver is not confined, so it reads, writes and runs nothing for a program.
            Message::Request { id, .. } => self.program.refuse_method(&id),
            Message::Notification { method, mut params } => {
                if let Some(update) = Update::of(&method, &mut params).filter(|_| self.prompt.is_some()) {
                    self.take_update(update)?;
                }
            }
        }
        Ok(())
    }

    fn take_update(&mut self, update: Update) -> Result<()> {
        self.last_sign = Instant::now();
        let Some(prompt) = &mut self.prompt else { return Ok(()) };
        match update {
            Update::Chunk { text, .. } if text.is_empty() => {}
            Update::Chunk { is_thought, text, message } => {
                prompt.has_spoken = true;
                self.recorder.chunk(is_thought, &text, message)?;
            }
            Update::Call(update) => self.take_call_update(&update)?,
            Update::Window { used, size, model } => self.note_window(used, size, model)?,
            Update::PlanLimit(until) => prompt.plan_limit = Some(until),
            Update::Failed => prompt.has_failed = true,
        }
        Ok(())
    }

    /// Makes the error for a program that has failed, with whatever it has said besides.
    fn fault(&self, what: &str) -> Error {
        let mut sentence = format!("{} {what}", self.driver.engine.title());
        if let Some(first) = self.garbage.first() {
            sentence += &format!(", and wrote {} where a message belongs", quoted(first));
        }
        error!(Failed, "{}; `yog nudge {}` starts it again", self.errors.after(&sentence), self.driver.agent.handle)
    }

    /// Sends a request that must succeed. Returns `None` if the driver is stopped.
    fn require(&mut self, method: &str, params: Value) -> Result<Option<Value>> {
        match self.ask(method, params)? {
            Some(Err(cause)) => bail!(Failed, "{} refused {method}: {cause}", self.driver.engine.title()),
            answer => Ok(answer.and_then(Result::ok)),
        }
    }
}

/// Makes an event of each message in the program's output, and of its end.
fn read_in_background(output: impl Read + Send + 'static, events: SyncSender<Event>) {
    std::thread::spawn(move || {
        let mut output = BufReader::new(output);
        let error = loop {
            match rpc::read(&mut output) {
                Ok(Some((message, bytes))) => drop(events.send(Event::Said(message, bytes))),
                Ok(None) => break None,
                Err(cause) => break Some(cause.kind()),
            }
        };
        let _ = events.send(Event::Ended(error));
    });
}

/// Waits until the program has ended by itself, for at most [`EXIT_TIME`].
fn await_exit(events: &Receiver<Event>) {
    let deadline = Instant::now() + EXIT_TIME;
    while Instant::now() < deadline {
        if let Ok(Event::Ended(_)) = events.recv_timeout(TICK) {
            return;
        }
    }
}
