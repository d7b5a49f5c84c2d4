//! What is in a blob or in a job's output: a page of its text, or its image.

use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use maud::{Markup, html};

use crate::bus::Client;
use crate::model::error::{Result, bail};
use crate::model::handle::Handle;
use crate::model::image::is_picture;
use crate::model::limits::{ATTACHMENT_BYTES, MOST_PAGE_BYTES};
use crate::model::options::{self, Plain};
use crate::model::page::Operation;
use crate::model::text::size;
use crate::web::html::{self, text};

const SHOWN_BYTES: u64 = 64 << 10;

/// The script fetches the image, since that takes the secret too.
pub fn picture(blob: Handle) -> Markup {
    html! { img data-src={ "/" (blob) "/image" } alt={ "Image " (blob) }; }
}

/// Renders the page that begins at `offset`, or without one the last.
pub fn page(client: &Client, handle: Handle, offset: Option<u64>) -> Result<Markup> {
    let operation = if offset.is_some() { Operation::Read } else { Operation::Tail };
    let options = options::Page { offset, lines: Some(SHOWN_BYTES), bytes: Some(SHOWN_BYTES), ..Default::default() };
    let page = client.jobs().page(handle.as_str(), operation.as_str(), options)?;
    if is_picture(&page.media_type) {
        return Ok(html! { p.picture { (picture(handle)) } });
    }
    let start = page.offset.unwrap_or(0);
    let from = |offset: u64| format!("/{handle}?offset={offset}");
    Ok(html! {
        @if start > 0 {
            p.more #before {
                (size(start)) " before this: "
                a href=(from(0)) { "the start" }
                " · " a href=(from(start.saturating_sub(SHOWN_BYTES))) rel="prev" { "earlier" }
            }
        }
        @match page.text.as_deref().filter(|text| !text.is_empty()) {
            Some(output) => pre.output #output { (text(&as_on_screen(output))) },
            None => (html::nothing("No output.")),
        }
        @if let Some(next) = page.next_offset {
            p.more { a href=(from(next)) rel="next" { (size(page.size - next)) " more" } }
        }
    })
}

/// Takes out colour codes, and keeps only the last state of a line that was drawn again and again.
fn as_on_screen(output: &str) -> String {
    let plain = anstream::adapter::strip_str(output).to_string();
    let last_state = |line| str::trim_end_matches(line, '\r').rsplit('\r').next().unwrap_or_default();
    Vec::from_iter(plain.lines().map(last_state)).join("\n")
}

/// Gives a blob's bytes, if it is an image of a kind that holds no script.
pub fn image(client: &Client, handle: String, _: Plain) -> Result<impl IntoResponse + use<>> {
    let read = |offset: usize| {
        let options = options::Page { offset: Some(offset as u64), bytes: Some(MOST_PAGE_BYTES), ..Default::default() };
        client.jobs().page(&handle, Operation::Read.as_str(), options)
    };
    let mut page = read(0)?;
    if !is_picture(&page.media_type) || page.size > ATTACHMENT_BYTES {
        bail!(Refused, "{} is no image of up to {}", page.handle, size(ATTACHMENT_BYTES));
    }
    let mut bytes = Vec::new();
    loop {
        bytes.extend(page.bytes.unwrap_or_default());
        if page.next_offset.is_none() {
            return Ok(([(CONTENT_TYPE, page.media_type)], bytes));
        }
        page = read(bytes.len())?;
    }
}
