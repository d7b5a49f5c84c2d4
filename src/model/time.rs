//! Moments as the bus carries them, and spans as people read them.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde::{Deserialize, Serialize};

/// A moment, in microseconds since the Unix epoch.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Usec(pub i64);

impl Usec {
    pub fn now() -> Self {
        SystemTime::now().into()
    }

    /// Returns when a file's contents or attributes last changed. No program can set that time back.
    pub fn of_last_change(file: &Metadata) -> Self {
        Self(file.ctime() * 1_000_000 + file.ctime_nsec() / 1000)
    }

    pub fn seconds(self) -> i64 {
        self.0 / 1_000_000
    }

    /// Returns the time since this moment. It is zero for a moment in the future, as after the clock was set back.
    pub fn elapsed(self) -> Duration {
        Self::now().since(self)
    }

    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_micros(self.0.saturating_sub(earlier.0).try_into().unwrap_or(0))
    }

    pub fn before(self, span: Duration) -> Self {
        Self(self.0.saturating_sub(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }

    pub fn after(self, span: Duration) -> Self {
        Self(self.0.saturating_add(span.as_micros().try_into().unwrap_or(i64::MAX)))
    }

    /// Returns the date in the local time zone.
    pub fn day(self) -> jiff::civil::Date {
        jiff::tz::TimeZone::system().to_datetime(self.timestamp()).date()
    }

    pub fn timestamp(self) -> jiff::Timestamp {
        jiff::Timestamp::from_microsecond(self.0).unwrap_or_default()
    }
}

impl From<SystemTime> for Usec {
    fn from(time: SystemTime) -> Self {
        Self(time.duration_since(UNIX_EPOCH).map_or(0, |since| since.as_micros() as i64))
    }
}

/// A time to wait, as an option gives it: any number of seconds from zero up.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "f64", into = "f64")]
pub struct Seconds(pub Duration);

const NOT_SECONDS: &str = "expected a number of seconds";

impl TryFrom<f64> for Seconds {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        // A longer wait could overflow a clock.
        Duration::try_from_secs_f64(seconds.min(1e9)).map(Self).map_err(|_| NOT_SECONDS)
    }
}

impl From<Seconds> for f64 {
    fn from(seconds: Seconds) -> Self {
        seconds.0.as_secs_f64()
    }
}

impl std::str::FromStr for Seconds {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.trim().parse::<f64>() {
            Ok(seconds) if !seconds.is_nan() => seconds.try_into(),
            _ => Err(NOT_SECONDS),
        }
    }
}

/// Writes a span in its largest unit or two: `80ms`, `4.2s`, `3m05s`, `2h10m`, `6d`.
pub fn span(duration: Duration) -> String {
    match duration.as_secs() {
        0 => format!("{}ms", duration.as_millis()),
        1..10 => format!("{:.1}s", duration.as_secs_f64()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds @ 3600..86400 => format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60),
        seconds => format!("{}d", seconds / 86400),
    }
}
