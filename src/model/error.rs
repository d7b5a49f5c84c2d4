//! The one error type. Its kind is the D-Bus error name; its message names the cause and the next step.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::limits::ERROR_BYTES;
use super::text::head;
use super::word::impl_word;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
pub enum Kind {
    NotFound,
    Ambiguous,
    InvalidArgs,
    NotEnabled,
    Refused,
    AccessDenied,
    LimitExceeded,
    Failed,
    /// An action has not ended in the time for a reply. A repeat of its request waits for it.
    StillRunning,
}
impl_word!(Kind);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: Kind,
    pub message: String,
}

impl Error {
    /// Cuts a long message in the middle, since its start has the cause and its end the next step.
    pub fn new(kind: Kind, message: String) -> Self {
        if message.len() <= ERROR_BYTES {
            return Self { kind, message };
        }
        let kept = (ERROR_BYTES - '…'.len_utf8()) / 2;
        let end = &message[message.ceil_char_boundary(message.len() - kept)..];
        Self { kind, message: format!("{}…{end}", head(&message, kept)) }
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Builds an [`Error`]: `error!(NotFound, "no agent {name}")`.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::model::error::Error::new($crate::model::error::Kind::$kind, format!($($message)+))
    };
}

/// Returns early with an [`Error`].
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::model::error::error!($($error)+))
    };
}
pub(crate) use {bail, error};

/// Runs `work` on every item even if some fail, and returns the first error.
pub fn for_each<T>(items: impl IntoIterator<Item = T>, work: impl FnMut(T) -> Result<()>) -> Result<()> {
    items.into_iter().map(work).fold(Ok(()), Result::and)
}

/// Turns another crate's error into `Failed`, saying what yog was trying to do.
pub trait Doing<T> {
    fn doing(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> Doing<T> for Result<T, E> {
    fn doing(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|cause| error!(Failed, "cannot {what}: {}", with_causes(&cause)))
    }
}

/// An error's message, followed by those of its sources that add to it.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}
