//! Subcommands that take several targets.

use std::process::ExitCode;

use serde::Serialize;

use super::out::{Out, fail, print};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::record;

/// What became of one target.
pub struct Done {
    record: serde_json::Value,
    text: String,
    /// The exit status that stands for it.
    status: u8,
}

impl Done {
    pub fn new<T: Serialize>(value: &T, render: impl FnOnce(&T) -> String) -> Self {
        Self { record: record::to_value(value), text: render(value), status: 0 }
    }

    pub fn with_status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn print(self, out: Out) -> ExitCode {
        out.result(&self.record, |_| self.text);
        out.status(self.status)
    }
}

/// Acts on each target in turn, also after one has failed. `act` returns `None` to leave the rest alone.
///
/// As JSON, one target gives its record, and several give an array. The exit status is the highest of theirs.
pub fn each(
    client: &Client,
    out: Out,
    targets: &[String],
    act: impl Fn(&Client, &str) -> Result<Option<Done>>,
) -> Result<ExitCode> {
    if let [only] = targets {
        return Ok(act(client, only)?.map_or(ExitCode::SUCCESS, |done| done.print(out)));
    }
    let (mut records, mut highest) = (Vec::new(), 0);
    for target in targets {
        match act(&client.for_part(target), target) {
            Ok(Some(Done { record, .. })) if out.json => records.push(record),
            Ok(Some(Done { text, status, .. })) => {
                print(&text);
                highest = highest.max(status);
            }
            Ok(None) => break,
            Err(cause) => {
                fail(&cause);
                highest = highest.max(1);
            }
        }
    }
    out.list(records, |_| String::new());
    Ok(highest.into())
}
