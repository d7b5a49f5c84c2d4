//! Quantities as people write them in `config.yaml`.

use std::fmt;
use std::time::Duration;

use serde::de::{self, Deserialize, Deserializer, Visitor};

/// Bytes, written as `4096`, `64M`, `1.5 GiB` or `64mb`. Units are powers of 1024, as in systemd.
#[derive(Debug, Clone, Copy, PartialEq, PartialOrd)]
pub struct Size(pub u64);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let parse = |text: &str| {
            let (number, unit) = number_and_unit(text)?;
            let shift = match unit.trim_end_matches('b').trim_end_matches('i') {
                "" => 0,
                "k" => 10,
                "m" => 20,
                "g" => 30,
                "t" => 40,
                _ => return None,
            };
            Some(Self((number * (1u64 << shift) as f64) as u64)).filter(|size| size.0 > 0)
        };
        deserializer.deserialize_str(Scalar { expected: "a size above zero, such as 64M or 2G", parse })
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
                "h" | "hour" | "hours" => 3600.0,
                "d" | "day" | "days" => 86400.0,
                _ => return None,
            };
            Duration::try_from_secs_f64(number * seconds).ok().map(Self)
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
struct Scalar<F> {
    expected: &'static str,
    parse: F,
}

impl<T, F: Fn(&str) -> Option<T>> Visitor<'_> for Scalar<F> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        (self.parse)(text).ok_or_else(|| E::invalid_value(de::Unexpected::Str(text), &self))
    }
}
