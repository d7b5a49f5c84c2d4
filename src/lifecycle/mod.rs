//! How drivers and jobs begin and end. All of it works with the server down, since most runs in a unit's exit hook.
//!
//! One end leads to the next beginning: a job's result wakes its agent, and a driver that ends may have mail waiting.
//! Only [`drivers`] and [`jobs`] follow that chain. The other modules each do one link of it, and return.

mod cause;
mod driver_end;
pub mod drivers;
pub mod embedding;
mod job_end;
pub mod jobs;
pub mod launch;
pub mod notify;
pub mod outage;
mod results;
pub mod setup;
pub mod stop;
pub mod storage;
pub mod timer;
