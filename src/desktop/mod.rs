//! yog on the desktop: notifications whose buttons act, and a feed for status bars.

mod bar;
mod buttons;
mod notifier;
mod service;
mod wording;

pub use bar::feed_bar;
pub use notifier::{Setting, notify};

/// Text as Pango's markup, and that of notifications, has to have it.
fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
