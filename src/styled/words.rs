//! Times and paths as people read them.

use std::path::Path;

use crate::model::time::{Usec, span};

pub fn ago(moment: Usec) -> String {
    match moment.elapsed().as_secs() {
        0 => "now".into(),
        seconds @ 1..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        _ => format!("{} ago", span(moment.elapsed())),
    }
}

pub fn millis(milliseconds: u64) -> String {
    span(std::time::Duration::from_millis(milliseconds))
}

pub fn local_time(moment: Usec) -> String {
    moment.timestamp().to_zoned_datetime(jiff::tz::TimeZone::system()).strftime("%b %d %H:%M:%S").to_string()
}

/// A path with `~` for the home directory.
pub fn short(path: &Path) -> String {
    match std::env::home_dir().and_then(|home| Some(path.strip_prefix(home).ok()?.to_owned())) {
        Some(below) => Path::new("~").join(below).display().to_string(),
        None => path.display().to_string(),
    }
}
