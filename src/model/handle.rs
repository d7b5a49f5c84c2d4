//! Six characters that name an agent, a job, a blob, an op, a note or a task.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strum::{Display, VariantArray, VariantNames};

use super::error::{Error, Result, error};
use super::text::quoted;
use super::word::impl_word;

/// The characters of a handle. They leave out 0/O, 1/I/L, and the letters that look like a digit or V: B, S, U and Z.
const ALPHABET: &[u8; 27] = b"23456789ACDEFGHJKMNPQRTVWXY";

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub struct Handle([u8; 6]);

/// What a handle names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
#[strum(serialize_all = "snake_case")]
pub enum Kind {
    Agent,
    Job,
    Blob,
    Op,
    Note,
    Task,
}
impl_word!(Kind);

impl Handle {
    /// Draws until the handle has both a digit and a letter, so that it is never a word or a number.
    pub fn draw(mut random: impl FnMut() -> u64) -> Self {
        loop {
            let mut bits = random();
            let characters = [(); 6].map(|()| {
                let character = ALPHABET[(bits % ALPHABET.len() as u64) as usize];
                bits /= ALPHABET.len() as u64;
                character
            });
            if characters.iter().any(u8::is_ascii_digit) && characters.iter().any(u8::is_ascii_alphabetic) {
                return Self(characters);
            }
        }
    }

    pub fn as_str(&self) -> &str {
        std::str::from_utf8(&self.0).expect("the alphabet is ASCII")
    }
}

impl FromStr for Handle {
    type Err = Error;

    /// Takes either letter case, bare or as `#K7M2QX`, `[K7M2QX]` or in backticks.
    fn from_str(text: &str) -> Result<Self> {
        let bare = text.trim().trim_start_matches(['#', '[', '`']).trim_end_matches([']', '`']);
        <[u8; 6]>::try_from(bare.as_bytes())
            .ok()
            .map(|characters| characters.map(|character| character.to_ascii_uppercase()))
            .filter(|characters| characters.iter().all(|character| ALPHABET.contains(character)))
            .map(Self)
            .ok_or_else(|| {
                error!(NotFound, "{} is not a handle; a handle is six characters, like K7M2QX", quoted(text))
            })
    }
}

impl TryFrom<String> for Handle {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl Serialize for Handle {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.as_str())
    }
}

impl fmt::Display for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.as_str())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_handle_is_read_in_every_usual_spelling() {
        for spelling in ["K7M2QX", "k7m2qx", "#K7M2QX", "[k7M2QX]", "`K7M2QX`", " [#K7M2QX]\n"] {
            assert_eq!(spelling.parse::<Handle>().unwrap().as_str(), "K7M2QX", "{spelling}");
        }
        for other in ["", "K7M2Q", "K7M2QXX", "K7M2Q0", "K7M2é"] {
            assert!(other.parse::<Handle>().is_err(), "{other}");
        }
    }

    #[test]
    fn a_drawn_handle_reads_back_and_is_never_a_word() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let handle = Handle::draw(|| random.u64(..));
            assert_eq!(handle.as_str().parse(), Ok(handle));
            assert!(handle.as_str().contains(|c: char| c.is_ascii_digit()));
        }
    }
}
