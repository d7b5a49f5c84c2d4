//! The time by which old things are removed. A clock that jumps ahead must not make everything old at once.

use std::time::Duration;

use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::settings::Setting;
use crate::config::process::{boot_id, uptime};
use crate::model::error::Result;
use crate::model::time::Usec;

/// It catches up with the clock by a day for each hour that the machine is on.
const MOST_SPEED: u32 = 24;
const REACHED: Setting<Reached> = Setting::named("clock");

#[derive(Serialize, Deserialize)]
struct Reached {
    time: Usec,
    boot: String,
    uptime: Duration,
}

/// The clock's time, or less if the clock has run ahead of the machine's own count.
pub fn trusted_now(db: &Connection) -> Result<Usec> {
    let (now, uptime) = (Usec::now(), uptime());
    let time = REACHED.get(db)?.map_or(now, |last| {
        let passed = if last.boot == boot_id() { uptime.saturating_sub(last.uptime) } else { uptime };
        now.clamp(last.time, last.time.after(passed * MOST_SPEED))
    });
    REACHED.set(db, Some(&Reached { time, boot: boot_id().into(), uptime }))?;
    Ok(time.min(now))
}
