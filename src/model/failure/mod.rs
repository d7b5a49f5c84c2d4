//! A failed model call: what the server said, what yog does about it, and what the operator is told.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use regex::Regex;
use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::text::one_line;
use super::time::Usec;
use super::word::impl_word;

/// How long an agent waits for a usage limit that names no time.
const USAGE_LIMIT_WAIT: Duration = Duration::from_secs(3600);

/// Why a model call failed for good.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Key,
    Credit,
    /// A rate limit lasted through all the retries.
    RateLimit,
    /// Another transient failure lasted through all the retries.
    Outage,
    /// The model, or a filter in front of it, declined to answer.
    Refusal,
    /// Not even the smallest prompt fits.
    Window,
    /// The server rejected the request, or yog could not make it.
    Request,
}
impl_word!(Cause);

impl Cause {
    /// Whether every other call on the same account would fail too.
    pub fn is_about_account(self) -> bool {
        matches!(self, Self::Key | Self::Credit | Self::RateLimit)
    }
}

/// A field that yog can do without, if a server refuses it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Field {
    MaxCompletionTokens,
    MaxTokens,
    PromptCacheKey,
    StreamOptions,
    ReasoningEffort,
    ReasoningContent,
    Include,
    #[strum(serialize = "reasoning.summary")]
    ReasoningSummary,
}
impl_word!(Field);

/// A model call that will not be tried again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub cause: Cause,
    /// The cause and its remedy, as a sentence.
    pub message: String,
}

/// A failed call that yog will make again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Retry {
    pub why: String,
    /// How many attempts have failed.
    pub attempts: u32,
    pub since_usec: Usec,
    pub at_usec: Usec,
    /// Whether the agent has no process until then.
    pub parked: bool,
}

/// What went wrong in one attempt.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Complaint {
    /// The HTTP status, or the one that an error in the stream stands for. It is absent if the server did not answer.
    pub status: Option<u16>,
    pub message: String,
    /// The whole error as the server sent it, with its codes.
    pub detail: String,
    pub retry_after: Option<Duration>,
}

/// What to do about a complaint.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Diagnosis {
    /// The failure is transient, so the same request may succeed later. The duration is the wait that the server asked
    /// for.
    Passing(Cause, Option<Duration>),
    /// The prompt does not fit the window, whose size the server may have named.
    Overflow(Option<u32>),
    /// The model cannot give a reply as long as was asked for. This is its limit.
    OutputLimit(u32),
    /// The server takes no images.
    NoImages,
    /// The server objects to these images, and may take others.
    BadImages,
    /// The server does not accept the reasoning that was sent back.
    Reasoning,
    /// The server does not take this field.
    Refused(Field),
    /// Another attempt would fail in the same way.
    Final(Cause),
}

/// The text of a complaint in lower case, in which to look for the words that servers use.
struct Words(String);

/// Compiles a pattern once for the process. Compiling costs far more than matching a complaint does.
fn regex(pattern: &'static str) -> Regex {
    static COMPILED: Mutex<BTreeMap<&str, Regex>> = Mutex::new(BTreeMap::new());
    let mut compiled = COMPILED.lock().unwrap_or_else(PoisonError::into_inner);
    compiled.entry(pattern).or_insert_with(|| Regex::new(pattern).expect("the patterns are fixed")).clone()
}

impl Words {
    fn has(&self, pattern: &'static str) -> bool {
        regex(pattern).is_match(&self.0)
    }

    /// Returns the first group of the first pattern that matches.
    fn capture(&self, patterns: &[&'static str]) -> Option<&str> {
        let group = patterns.iter().find_map(|pattern| regex(pattern).captures(&self.0)?.get(1))?;
        Some(group.as_str())
    }

    fn number<T: std::str::FromStr>(&self, patterns: &[&'static str]) -> Option<T> {
        self.capture(patterns)?.replace(',', "").parse().ok()
    }
}

const OVERFLOW: &str = "context.?(length|window|size|limit)|prompt is too long|input is too long|maximum model length|\
                        exceeds the maximum number of tokens|too many (input )?tokens|request.too.large";
const WINDOW_SIZE: [&str; 8] = [
    r#""n_ctx": ?([0-9]+)"#,
    r"> ([0-9]+) maximum",
    r"context limit: [0-9]+ \+ [0-9]+ > ([0-9]+)",
    r"(?:context|model) (?:length|window|size) (?:is only |is |of |\()([0-9][0-9,]*[0-9])",
    r"([0-9]+) maximum context length",
    r"tokens allowed \(?([0-9]+)",
    r"limit of ([0-9]+) tokens",
    // A limit on tokens per minute that one request exceeds is as good as a window.
    r"request too large.*limit:? ([0-9]+)",
];
const OUTPUT_SIZE: [&str; 4] = [
    r"max_tokens: [0-9]+ > ([0-9]+)",
    r"supports at most ([0-9]+) completion tokens",
    r"range of max_tokens is \[1, ([0-9]+)\]",
    r"max_(?:completion_)?tokens`? must be less than or equal to `?([0-9]+)",
];
const NO_CREDIT: &str =
    "credit balance|insufficient.(quota|credit|balance|funds)|billing_(error|hard_limit|not_active)";
const BAD_KEY: &str = "api.key.(not.valid|invalid|expired)|invalid.api.key";
const USAGE_LIMIT: &str = "usage.limit|perday|per day";
const FILTERED: &str = "content.(filter|policy|management policy)|invalid_prompt|flagged";
const BAD_REASONING: &str = "invalid .?signature|thought.signature|invalid_encrypted_content|\
                             thinking.* cannot be modified|item .*'rs_";
const NO_IMAGES: &str = "unknown variant .?image|not (a )?multimodal|(not|n't|that) support.{0,20}(image|vision|multimodal)|\
                         image.{0,40}(not|only) supported";
const NO_SUCH_FIELD: &str =
    "unsupported|not supported|does not support|unknown|unrecognized|not permitted|extra_forbidden";

impl Complaint {
    /// Makes a complaint of yog's own about a reply. It counts as transient, so the call is tried again.
    pub fn passing(message: impl Into<String>) -> Self {
        Self { message: message.into(), ..Self::default() }
    }

    pub fn diagnose(&self, now: Usec) -> Diagnosis {
        let words = Words(format!("{} {}", self.message, self.detail).to_lowercase());
        let wait = self.retry_after.or_else(|| stated_wait(&words, now));
        match self.status {
            Some(402) => Diagnosis::Final(Cause::Credit),
            _ if words.has(NO_CREDIT) => Diagnosis::Final(Cause::Credit),
            _ if words.has(USAGE_LIMIT) => {
                // Gemini names a delay of seconds even when it is the day's quota that is spent.
                let wait = if words.has("perday") { USAGE_LIMIT_WAIT } else { wait.unwrap_or(USAGE_LIMIT_WAIT) };
                Diagnosis::Passing(Cause::RateLimit, Some(wait))
            }
            Some(429) if !words.has("request too large") => Diagnosis::Passing(Cause::RateLimit, wait),
            Some(401 | 403) if !words.has(FILTERED) => Diagnosis::Final(Cause::Key),
            _ if words.has(BAD_KEY) => Diagnosis::Final(Cause::Key),
            _ if let Some(tokens) = words.number(&OUTPUT_SIZE) => Diagnosis::OutputLimit(tokens),
            // llama.cpp's slots share one cache, and others have filled it.
            Some(500) if words.has("context size has been exceeded") => Diagnosis::Passing(Cause::Outage, wait),
            _ if words.has(OVERFLOW) => Diagnosis::Overflow(words.number(&WINDOW_SIZE)),
            Some(413) => Diagnosis::Overflow(None),
            _ if words.has(FILTERED) => Diagnosis::Final(Cause::Refusal),
            // llama.cpp and Ollama answer an image that they cannot take with a 500.
            Some(500) if words.has("image input") => Diagnosis::NoImages,
            None if words.has("certificate") => Diagnosis::Final(Cause::Request),
            None | Some(408 | 409 | 425 | 500..) => Diagnosis::Passing(Cause::Outage, wait),
            Some(_) => rejection(&words),
        }
    }

    /// Says what happened, without a remedy.
    pub fn sentence(&self) -> String {
        let said = one_line(&self.message, 600);
        match self.status {
            Some(status) => format!("the provider answered {status}: {said}"),
            None => format!("the provider did not answer: {said}"),
        }
    }

    /// Makes the failure that ends the call. `provider` is the name by which the operator knows the provider.
    pub fn into_failure(self, cause: Cause, provider: &str) -> Failure {
        let said = one_line(&self.message, 600);
        let message = match cause {
            Cause::Key => format!(
                "the provider refused the key ({said}); store a good one with `yog provider add {provider} \
                 --key-stdin`, then run `yog nudge`"
            ),
            Cause::Credit => {
                format!("the provider account is out of credit ({said}); add credit, then run `yog nudge`")
            }
            Cause::RateLimit => {
                format!("the provider's rate limit or quota was reached ({said}); wait, then run `yog nudge`")
            }
            Cause::Outage => format!("{}; once it is back, run `yog nudge`", self.sentence()),
            Cause::Refusal => format!(
                "the model refused to go on ({said}); put it another way with `yog message`, or go back with `yog fork \
                 --step`"
            ),
            Cause::Window => format!(
                "the smallest prompt does not fit the model's window ({said}); give the server a larger one, or choose \
                 another model, with `yog model`, then run `yog nudge`"
            ),
            Cause::Request => self.sentence(),
        };
        Failure { cause, message }
    }
}

/// Finds the part of a request that the server objects to.
fn rejection(words: &Words) -> Diagnosis {
    // A server that refuses one field may advise another, so the first that it names is the one.
    let named = <Field as clap::ValueEnum>::value_variants().iter().filter_map(|field| {
        let quoted = Regex::new(&format!(r#"["'`:.] ?{field}(?-u:\b)"#)).expect("a field's name is plain");
        Some((quoted.find(&words.0)?.start(), *field))
    });
    match named.min() {
        _ if words.has(BAD_REASONING) => Diagnosis::Reasoning,
        Some((_, field)) if words.has(NO_SUCH_FIELD) => Diagnosis::Refused(field),
        _ if words.has(NO_IMAGES) => Diagnosis::NoImages,
        _ if words.has("image") => Diagnosis::BadImages,
        _ => Diagnosis::Final(Cause::Request),
    }
}

/// Returns how long an error's body says to wait, whether it names a delay or a time.
fn stated_wait(words: &Words, now: Usec) -> Option<Duration> {
    if let Some(seconds) = words.number(&[r#""retrydelay": ?"([0-9.]+)s""#, r#""resets_in_seconds": ?([0-9]+)"#]) {
        return Duration::try_from_secs_f64(seconds).ok();
    }
    if let Some(span) = words.capture(&[r"(?:try again|retry) in ((?:[0-9.]+(?:ms|h|m|s))+)"]) {
        return span.parse::<jiff::SignedDuration>().ok()?.try_into().ok();
    }
    // The first ten digits are the seconds, whether or not milliseconds follow.
    if let Some(second) = words.number::<i64>(&[r#"(?:resets_at|x-ratelimit-reset)": ?"?([0-9]{10})"#]) {
        return Some(Usec(second * 1_000_000).since(now));
    }
    let time = words.capture(&[r"access on ([0-9-]{10} at [0-9:]{5}) utc"])?.replace(" at ", "T") + "Z";
    Some(Usec(time.parse::<jiff::Timestamp>().ok()?.as_microsecond()).since(now))
}

#[cfg(test)]
mod tests;
