//! What yog keeps: the state database, the ops log, blobs, checkpoints and the search index.

pub mod agents;
pub mod authorship;
pub mod blobs;
pub mod changes;
pub mod checkpoints;
pub mod clock;
mod damage;
mod db;
pub mod deliveries;
pub mod failures;
pub mod handles;
pub mod jobs;
pub mod learned;
pub mod ledger;
pub mod mail;
pub mod notes;
pub mod notified;
pub mod ops;
pub mod policy;
pub mod ports;
pub mod private;
pub mod providers;
pub mod requests;
pub mod runs;
pub mod search;
pub mod settings;
mod sql;
pub mod tasks;
pub mod turns;
pub mod windows;

pub use db::{Db, Durability, empty_log, quick_check};
pub use rusqlite::Connection;
