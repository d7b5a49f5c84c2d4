//! yog from outside: each test boots a systemd user session, installs yog in it, and uses it as a person would.

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod approvals;
mod attention;
mod cli;
mod completion;
mod config;
mod damage;
mod diff;
mod dump;
mod faults;
mod follow;
mod handles;
mod input;
mod interface;
mod jobs;
mod monitor;
mod objects;
mod ops;
mod output;
mod outside;
mod places;
mod providers;
mod reading;
mod reload;
mod requests;
mod sandbox;
mod search;
mod service;
mod spend;
mod story;
mod terminals;
mod toolchains;
mod tools;
mod traps;
mod units;
mod verbs;
mod watches;
mod workspaces;
