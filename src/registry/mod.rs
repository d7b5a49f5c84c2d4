//! Which agents and jobs there are, and how each agent stands now.

pub mod find;
pub mod register;
pub mod survey;
