//! Quantities as people write them in `config.yaml`.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Bytes, written as `4096`, `64M`, `1.5 GiB` or `64mb`. Units are powers of 1024, as in systemd.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Size(pub u64);

impl Size {
    fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let shift = match unit.trim_end_matches('b').trim_end_matches('i') {
            "" => 0,
            "k" => 10,
            "m" => 20,
            "g" => 30,
            "t" => 40,
            _ => return None,
        };
        let bytes = (number * (1u64 << shift) as f64) as u64;
        (bytes > 0).then_some(Self(bytes))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Scalar { expected: "a size above zero, such as 64M or 2G", parse: Self::parse })
    }
}

/// A length of time, written as `90s`, `5m`, `2 hours` or `14d`. A bare number is seconds.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span(pub Duration);

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let (number, unit) = number_and_unit(text)?;
            let seconds = match unit.as_str() {
                "ms" => 0.001,
                "" | "s" | "sec" | "second" | "seconds" => 1.0,
                "m" | "min" | "minute" | "minutes" => 60.0,
                "h" | "hr" | "hour" | "hours" => 3600.0,
                "d" | "day" | "days" => 86400.0,
                "w" | "week" | "weeks" => 7.0 * 86400.0,
                _ => return None,
            };
            // A century stands for any longer time, which would overflow a clock.
            Duration::try_from_secs_f64((number * seconds).min(36_500.0 * 86400.0)).ok().map(Self)
        };
        deserializer.deserialize_str(Scalar { expected: "a length of time, such as 90s, 5m or 14d", parse })
    }
}

fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(text.len()));
    Some((number.parse().ok()?, unit.trim().to_lowercase()))
}

/// Reads a scalar from its text, quoted or not. Failing inside the visitor gives the error the scalar's line.
struct Scalar<'a, F> {
    expected: &'a str,
    parse: F,
}

impl<T, F: Fn(&str) -> Option<T>> Visitor<'_> for Scalar<'_, F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}

/// An upper limit: an amount, a share such as `50%`, or `none`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    Amount(u64),
    /// A share of what the machine has, from 0 to 1.
    Share(f64),
    None,
}

impl<'de> Deserialize<'de> for Limit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| match number_and_unit(text) {
            _ if is_none(text) => Some(Self::None),
            Some((percent, unit)) if unit == "%" => {
                (percent > 0.0 && percent <= 100.0).then_some(Self::Share(percent / 100.0))
            }
            _ => Size::parse(text).map(|size| Self::Amount(size.0)),
        };
        deserializer
            .deserialize_str(Scalar { expected: "an amount such as 512 or 2G, a share such as 50%, or none", parse })
    }
}

/// Processor time, written as cores (`1.5`), as in systemd (`150%`), or as `none`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Cores(pub Option<f64>);

impl<'de> Deserialize<'de> for Cores {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| match number_and_unit(text) {
            _ if is_none(text) => Some(Self(None)),
            Some((percent @ 1.0.., unit)) if unit == "%" => Some(Self(Some(percent / 100.0))),
            Some((cores @ 0.01.., unit)) if unit.is_empty() => Some(Self(Some(cores))),
            _ => None,
        };
        deserializer.deserialize_str(Scalar { expected: "a number of cores such as 1.5 or 150%, or none", parse })
    }
}

fn is_none(text: &str) -> bool {
    ["none", "off", "infinity", "unlimited"].contains(&text.trim().to_lowercase().as_str())
}

/// `true`, `on` or `yes`, and their opposites, in any letter case.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Switch(pub bool);

impl<'de> Deserialize<'de> for Switch {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| match text.trim().to_lowercase().as_str() {
            "true" | "on" | "yes" => Some(Self(true)),
            "false" | "off" | "no" => Some(Self(false)),
            _ => None,
        };
        deserializer.deserialize_str(Scalar { expected: "true or false", parse })
    }
}

/// One word of an enum, in any letter case.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Word<T>(pub T);

impl<'de, T: clap::ValueEnum + fmt::Display> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let expected = format!("one of {}", Vec::from_iter(T::value_variants().iter().map(T::to_string)).join(", "));
        deserializer.deserialize_str(Scalar {
            expected: &expected,
            parse: |text: &str| T::from_str(text.trim(), true).ok().map(Self),
        })
    }
}

/// A whole number from zero up, quoted or not.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Count(pub u32);

impl<'de> Deserialize<'de> for Count {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Scalar {
            expected: "a whole number",
            parse: |text: &str| text.trim().parse().ok().map(Self),
        })
    }
}

/// A path, in which `$HOME` means `~`. A pattern or another variable is refused, because it would be taken for a file's
/// name and match nothing.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Location(pub std::path::PathBuf);

impl<'de> Deserialize<'de> for Location {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let text = text.trim().replacen("${HOME}", "~", 1).replacen("$HOME", "~", 1);
            (!text.is_empty() && !text.contains(['*', '$'])).then(|| Self(text.into()))
        };
        deserializer.deserialize_str(Scalar { expected: "the path itself, with no * and no variable but $HOME", parse })
    }
}

/// A TCP port that needs no privileges.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Port(pub u16);

impl<'de> Deserialize<'de> for Port {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Scalar {
            expected: "a port from 1024 to 65535",
            parse: |text: &str| text.trim().parse().ok().filter(|port| *port >= 1024).map(Self),
        })
    }
}

/// A host's name as a browser sends it. It may be written as a URL, of which the rest is ignored.
#[derive(Debug, Clone, PartialEq)]
pub struct HostName(pub String);

impl<'de> Deserialize<'de> for HostName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let bare = text.trim().split_once("://").map_or(text.trim(), |(_, rest)| rest);
            let url = reqwest::Url::parse(&format!("http://{bare}")).ok()?;
            url.host_str().filter(|name| !name.contains(['*', ','])).map(|name| Self(name.to_owned()))
        };
        deserializer.deserialize_str(Scalar { expected: "one host's name, such as box.example.org, with no *", parse })
    }
}
