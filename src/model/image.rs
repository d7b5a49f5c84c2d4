//! The line that stands for an image in a conversation. The image itself is a blob.

use super::handle::Handle;

const OPENING: &str = "[image ";

/// Whether this is a kind of image that models and browsers are shown.
pub fn is_picture(media_type: &str) -> bool {
    ["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&media_type)
}

/// Returns the line that stands for the image in `blob`. `what` says where the image is from.
pub fn marker(blob: Handle, what: &str) -> String {
    format!("{OPENING}{blob}: {what}]")
}

/// Returns the blobs that a text's markers name.
pub fn named_in(text: &str) -> impl Iterator<Item = Handle> {
    text.lines().filter_map(|line| line.strip_prefix(OPENING)?.split_once(':')?.0.parse().ok())
}
