//! The verbs on yog as a whole.

pub mod doctor;
pub mod gc;
pub mod history;
pub mod meaning;
pub mod notes;
pub mod ops;
pub mod reload;
pub mod resolve;
pub mod search;
pub mod web;
