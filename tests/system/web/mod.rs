//! The web view: who gets in, what its addresses give, and its pages in real Chromium.

mod access;
mod addresses;
mod pages;
mod socket;
