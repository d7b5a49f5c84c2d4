//! The time by which old things are removed. A clock that jumps ahead must not make everything old at once.

use std::time::Duration;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::settings::Setting;
use crate::config::process::{boot_id, uptime};
use crate::model::error::Result;
use crate::model::time::Usec;

/// How much faster than the uptime the trusted time may run. It catches up with the clock by a day for each
/// hour that the machine is on.
const MOST_SPEED: u32 = 24;
const REACHED: Setting<Reached> = Setting::named("clock");

/// The trusted time when it was last asked for, with the boot and the uptime of that moment.
#[derive(Serialize, Deserialize)]
struct Reached {
    time: Usec,
    boot: String,
    uptime: Duration,
}

/// Returns the clock's time, or an earlier one if the clock has run ahead of the machine's uptime.
pub fn trusted_now(db: &Connection) -> Result<Usec> {
    let now = Usec::now();
    let uptime = uptime();
    let time = REACHED.get(db)?.map_or(now, |last| {
        let passed = if last.boot == boot_id() { uptime.saturating_sub(last.uptime) } else { uptime };
        now.clamp(last.time, last.time.after(passed * MOST_SPEED))
    });
    REACHED.set(db, Some(&Reached { time, boot: boot_id().into(), uptime }))?;
    Ok(time.min(now))
}
