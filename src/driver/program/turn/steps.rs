//! The turn's model calls. Where they do not pass through the driver, a whole prompt counts as one.

use std::collections::BTreeMap;

use serde_json::Value;

use super::estimate::Estimate;
use super::{Pause, Turn};
use crate::conversation::program::Event;
use crate::driver::program::model::{Admission, Role};
use crate::model::engine::Payment;
use crate::model::error::Result;
use crate::model::spend::CacheLife;
use crate::model::step::StepState;
use crate::model::usage::Usage;
use crate::model::window::{Fill, Source, Window};
use crate::provider::USUAL_TOKENS_PER_BYTE;
use crate::provider::relay::Relayed;
use crate::store::ledger::{self, Account};
use crate::store::windows;
use crate::substrate::program::acp;
use crate::verbs::policy::runaways;

struct OpenStep {
    role: Role,
    /// The usage of all its attempts.
    usage: Usage,
    errors: Vec<String>,
}

#[derive(Default)]
pub struct Steps {
    open: BTreeMap<u32, OpenStep>,
    /// How the prompt's latest main call has ended, with its number.
    pub latest: Option<(u32, Relayed)>,
    /// The step that stands for the whole prompt.
    of_prompt: Option<u32>,
    estimate: Estimate,
    /// The model that the program says it uses.
    model: Option<String>,
    fill: Option<Fill>,
}

impl Steps {
    pub fn any_open(&self) -> bool {
        !self.open.is_empty()
    }

    pub fn count(&mut self, step: u32, before: Usage, now: Usage) {
        let Some(OpenStep { usage, .. }) = self.open.get_mut(&step) else { return };
        let add = |total: u64, figure: fn(&Usage) -> u64| (total + figure(&now)).saturating_sub(figure(&before));
        *usage = Usage {
            input_tokens: add(usage.input_tokens, |own| own.input_tokens),
            output_tokens: add(usage.output_tokens, |own| own.output_tokens),
            cache_read_tokens: add(usage.cache_read_tokens, |own| own.cache_read_tokens),
            cache_write_tokens: add(usage.cache_write_tokens, |own| own.cache_write_tokens),
            estimated: now.estimated,
        };
    }

    pub fn note_error(&mut self, step: u32, error: String) {
        if let Some(open) = self.open.get_mut(&step) {
            open.errors.push(error);
        }
    }
}

impl Turn {
    pub(super) fn is_metered(&self) -> bool {
        self.driver.program.payment == Payment::Key
    }

    pub(super) fn begin_prompt(&mut self) -> Result<()> {
        self.steps.latest = None;
        if !self.is_metered() {
            self.steps.of_prompt = Some(self.recorder.begin_step(self.driver.program.model.clone())?);
        }
        Ok(())
    }

    pub(super) fn admit(&mut self, model: String, role: Role) -> Result<Admission> {
        if self.prompt.is_none() || self.response.is_some() {
            return Ok(Admission::OutsideTurn);
        }
        // Mail waits for the prompt's second call, since the program may not have saved the prompt before its first.
        let has_stepped = self.steps.latest.is_some() || self.steps.any_open();
        if role == Role::Main && (has_stepped || self.paused().is_some()) && !self.calls.is_running() {
            self.between_steps()?;
        }
        if self.paused().is_some() {
            return Ok(Admission::Paused);
        }
        self.written = 0;
        let step = self.recorder.begin_step(Some(model))?;
        self.steps.open.insert(step, OpenStep { role, usage: Usage::default(), errors: Vec::new() });
        Ok(Admission::AsStep(step))
    }

    pub(super) fn end_step(&mut self, step: u32, relayed: Relayed) -> Result<()> {
        let Some(OpenStep { role, usage, mut errors }) = self.steps.open.remove(&step) else { return Ok(()) };
        let state = match &relayed {
            Relayed::Whole => StepState::Complete,
            Relayed::CutOff => StepState::Truncated,
            Relayed::Abandoned => {
                errors.push("the call was given up".into());
                StepState::Failed
            }
            Relayed::Failed(failure) | Relayed::Hopeless(failure) => {
                errors.push(failure.message.clone());
                StepState::Failed
            }
        };
        self.recorder.writer.add(Event::StepEnded { step, state, model: None, usage, errors })?;
        if role == Role::Side {
            return Ok(());
        }
        match relayed {
            Relayed::Whole | Relayed::CutOff => self.note_heard()?,
            Relayed::Hopeless(_) => self.pause(Pause::ModelCall),
            Relayed::Abandoned | Relayed::Failed(_) => {}
        }
        let is_outranked = |(later, own): &(u32, Relayed)| matches!(own, Relayed::Hopeless(_)) || *later > step;
        if matches!(relayed, Relayed::Hopeless(_)) || !self.steps.latest.as_ref().is_some_and(is_outranked) {
            self.steps.latest = Some((step, relayed));
        }
        Ok(())
    }

    /// Ends the calls that are still on their way.
    pub(super) fn abandon_steps(&mut self) -> Result<()> {
        while let Some(step) = self.steps.open.keys().next().copied() {
            self.end_step(step, Relayed::Abandoned)?;
        }
        self.end_prompts_step(&Value::Null, Some("the prompt was given up".into()))
    }

    /// Ends the step that stands for a whole prompt, and counts what the program says that it took.
    pub(super) fn end_prompts_step(&mut self, response: &Value, error: Option<String>) -> Result<()> {
        let Some(step) = self.steps.of_prompt.take() else { return Ok(()) };
        let reported = acp::usage(response);
        let usage = if reported.input_tokens > 0 { reported } else { self.steps.estimate.usage() };
        self.count_prompt(usage)?;
        self.steps.estimate = Estimate::default();
        let state = if error.is_some() { StepState::Failed } else { StepState::Complete };
        let (model, errors) = (self.steps.model.clone(), Vec::from_iter(error));
        self.recorder.writer.add(Event::StepEnded { step, state, model, usage, errors })
    }

    /// Counts the model call that has led to a tool call, unless the driver has seen it.
    pub(super) fn count_unseen_call(&mut self) -> Result<()> {
        if self.is_metered() {
            return Ok(());
        }
        runaways::count_model_call(&self.driver.cx, &self.driver.agent_now()?)?;
        self.steps.estimate.end_call();
        self.count_prompt(self.steps.estimate.usage())
    }

    /// Puts what the whole prompt has used into its one row of the ledger.
    fn count_prompt(&mut self, usage: Usage) -> Result<()> {
        if usage.input_tokens == 0 {
            return Ok(());
        }
        let (agent, choice, row) = (self.driver.agent_now()?, &self.driver.model, self.steps.estimate.row);
        let model = self.steps.model.as_ref().unwrap_or(&choice.model);
        let account = Account { model, ..self.driver.account(&agent) };
        self.steps.estimate.row =
            Some(self.driver.cx.db.write(|db| ledger::write(db, account, row, usage, CacheLife::Minutes))?);
        Ok(())
    }

    pub(super) fn note_window(&mut self, used_tokens: u64, tokens: u32, model: Option<String>) -> Result<()> {
        self.steps.model = model.or(self.steps.model.take());
        let used_tokens = used_tokens.min(u32::MAX.into());
        self.steps.estimate.note_context(used_tokens);
        let window = Window { tokens, source: Source::Engine };
        let fill = Fill { window, used_tokens, tokens_per_byte: USUAL_TOKENS_PER_BYTE };
        if self.steps.fill.replace(fill) == Some(fill) {
            return Ok(());
        }
        self.driver.cx.db.write(|db| windows::set_fill(db, self.driver.agent.handle, &fill))
    }
}
