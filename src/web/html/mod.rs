//! The frame of every page, and the pieces that pages share. maud escapes whatever is not markup of its own.

pub mod chart;
pub mod code;
pub mod diff;
mod prose;

use std::path::Path;

use anstyle::Style;
use axum::response::{Html, IntoResponse, Response};
use maud::{DOCTYPE, Markup, html};

pub use self::prose::{markdown, text};
use super::acts::Act;
use super::events::Topic;
use super::stamp::Stamp;
use crate::model::handle::Handle;
use crate::model::text::{inert, inert_json, size};
use crate::model::time::Usec;
use crate::styled::fields::{Field, Text};
use crate::styled::words::{ago, local_time, short};
use crate::styled::{BAD, BOLD, DIM, GOOD, NOTABLE};

const SECTIONS: [(&str, &str); 7] = [
    ("/", "Attention"),
    ("/agents", "Agents"),
    ("/board", "Board"),
    ("/jobs", "Jobs"),
    ("/verdicts", "Verdicts"),
    ("/spending", "Spending"),
    ("/report", "Report"),
];

#[derive(Default)]
pub struct Page {
    pub title: String,
    pub body: Markup,
    pub live: Live,
    /// Whether it opens at its end, where the latest is.
    pub opens_at_end: bool,
    /// The address to fetch it from again, if not the one that it came from.
    pub refresh: Option<String>,
}

/// When a page is fetched again.
#[derive(Default)]
pub enum Live {
    #[default]
    Never,
    On(&'static [Topic]),
    /// At each change of one thing.
    With(Handle),
    /// Twice a second, for what no signal tells of.
    Often,
    /// Only when the operator asks, after being told that this thing no longer has this stamp.
    Offered(Handle, Stamp),
}

impl Page {
    pub fn new(title: impl Into<String>, live: Live, body: Markup) -> Self {
        Self { title: title.into(), live, body, ..Self::default() }
    }

    fn main(&self) -> Markup {
        let watched = match self.live {
            Live::Never | Live::Often => None,
            Live::On(topics) => Some(Vec::from_iter(topics.iter().map(Topic::to_string)).join(" ")),
            Live::With(handle) | Live::Offered(handle, _) => Some(handle.to_string()),
        };
        let offered = if let Live::Offered(_, stamp) = &self.live { Some(stamp.as_str()) } else { None };
        html! {
            main #main tabindex="-1" data-watch=[watched] data-often[matches!(self.live, Live::Often)]
                data-offered=[offered] data-end[self.opens_at_end] data-refresh=[&self.refresh] {
                (self.body)
            }
        }
    }
}

impl IntoResponse for Page {
    fn into_response(self) -> Response {
        Fragment(frame(&format!("{} · yog", self.title), &self.main())).into_response()
    }
}

/// Markup on its way out. No character in it can change the order in which text is shown.
pub struct Fragment(pub Markup);

impl IntoResponse for Fragment {
    fn into_response(self) -> Response {
        Html(inert(&self.0.into_string()).into_owned()).into_response()
    }
}

/// The page that every address gives to whoever sends no secret. Its script asks again, with the secret.
pub fn empty_page() -> Response {
    Fragment(frame("yog", &Page::default().main())).into_response()
}

fn frame(title: &str, main: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta name="color-scheme" content="light dark";
                title { (title) }
                link rel="icon" href="/assets/icon.svg";
                link rel="stylesheet" href="/assets/style.css";
                script type="module" src="/assets/main.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header #bar {
                    a.brand href="/" { "yog" }
                    nav aria-label="Sections" {
                        @for (address, name) in SECTIONS {
                            a href=(address) { (name) @if address == "/" { span #count {} } }
                        }
                    }
                    form #find action="/search" role="search" {
                        input type="search" name="q" placeholder="Search, or a handle" aria-label="Search" required;
                    }
                }
                p #offline .banner role="status" hidden {
                    "The connection is lost, so this may be out of date. Trying again…"
                }
                p #outdated .banner role="status" hidden {
                    "This has changed since it was shown. " a href="" { "Show it as it is now" }
                }
                noscript { p.banner { "This page needs its script, which signs in to yog." } }
                (sign_in())
                (main)
                footer #foot {
                    span.keys {
                        kbd { "j" } kbd { "k" } " move · " kbd { "1" } "–" kbd { "7" } " sections · "
                        kbd { "/" } " search · " kbd { "m" } " message · " kbd { "Ctrl" } kbd { "Enter" } " send"
                    }
                    button #sign-out .quiet type="button" { "Sign out" }
                }
                p #toast role="status" hidden {}
            }
        }
    }
}

fn sign_in() -> Markup {
    html! {
        form #sign-in .card hidden {
            h1 { "Sign in" }
            label for="code" { "Run " code { "yog web" } " in a terminal, and type the code that it prints." }
            input #code autocomplete="off" autocapitalize="characters" spellcheck="false" placeholder="XXXX-XXXX-XXXX"
                required;
            label.choice {
                input #remember type="checkbox";
                span {
                    "Stay signed in for 30 days. The browser then keeps the secret on its disk, so choose this only \
                     on a device where no agent runs, such as a phone."
                }
            }
            button.primary { "Sign in" }
        }
    }
}

pub fn class_of(style: Style) -> &'static str {
    let classes = [(GOOD, "good"), (BAD, "bad"), (NOTABLE, "notable"), (DIM, "dim"), (BOLD, "strong")];
    classes.into_iter().find(|(own, _)| *own == style).map_or("plain", |(_, class)| class)
}

/// A state or a verdict.
pub fn badge(Text { style, text }: &Text) -> Markup {
    html! { span.badge.(class_of(*style)) { (text) } }
}

pub fn link(handle: Handle) -> Markup {
    html! { a.handle href={ "/" (handle) } { (handle) } }
}

pub fn when(moment: Usec) -> Markup {
    html! { time datetime=(moment.timestamp()) title=(local_time(moment)) { (ago(moment)) } }
}

pub fn project(top: &Path) -> Markup {
    html! { span title=(short(top)) { (top.file_name().unwrap_or(top.as_os_str()).display()) } }
}

pub fn fields(fields: &[Field<'_>]) -> Markup {
    html! {
        dl.fields {
            @for (label, value) in fields {
                dt { (label) }
                dd.(class_of(value.style)) { (text(&value.text)) }
            }
        }
    }
}

/// How a button looks, or the question that it asks before it acts.
#[derive(Clone, Copy)]
pub enum Weight<'a> {
    Primary,
    Plain,
    Asks(&'a str),
}

pub fn button(label: &str, weight: Weight<'_>, act: &Act) -> Markup {
    let act = serde_json::to_string(act).expect("an act has string keys");
    let question = if let Weight::Asks(question) = weight { Some(question) } else { None };
    html! {
        button.primary[matches!(weight, Weight::Primary)] value=(inert_json(&act)) data-confirm=[question] { (label) }
    }
}

/// Writes an address with those of its parameters that have a value.
pub fn address(path: &str, parameters: &[(&str, Option<String>)]) -> String {
    let present = parameters.iter().filter_map(|(name, value)| Some((name, value.as_ref()?)));
    let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(present).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

/// A row of links. Each is a label, an address, and whether it leads to this page.
pub fn tabs(name: &str, links: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! {
        nav.tabs aria-label=(name) {
            @for (label, address, is_current) in links {
                a href=(address) aria-current=[is_current.then_some("page")] { (label) }
            }
        }
    }
}

/// Tabs that narrow a list to one word of an enum.
pub fn filter<T: Copy + PartialEq + ToString>(
    words: &[T],
    chosen: Option<T>,
    address: impl Fn(Option<String>) -> String,
) -> Markup {
    let tab = |word: Option<T>| {
        let name = word.map(|word| word.to_string());
        (name.clone().unwrap_or_else(|| "all".into()), address(name), word == chosen)
    };
    tabs("Filter", [None].into_iter().chain(words.iter().copied().map(Some)).map(tab))
}

/// Cuts a list that was asked for with one item to spare, and returns the link to the rest if there is any.
pub fn more<T>(items: &mut Vec<T>, shown: u32, address_after: impl FnOnce(&T) -> String) -> Markup {
    let has_more = items.len() > shown as usize;
    items.truncate(shown as usize);
    html! {
        @if let Some(last) = items.last().filter(|_| has_more) {
            p.more { a href=(address_after(last)) rel="next" { "More" } }
        }
    }
}

/// The content of a closed `details`, which the script fetches from `address` when that is opened.
pub fn fetched_when_opened(address: &str) -> Markup {
    html! { div.whole data-src=(address) { p.dim { "Loading…" } } }
}

/// Says how much is missing from a text that was asked for whole, if anything is.
pub fn omitted(bytes: Option<u64>) -> Markup {
    html! { @if let Some(bytes) = bytes { p.dim { "… " (size(bytes)) " more, which no reply on the bus can hold" } } }
}

pub fn nothing(sentence: &str) -> Markup {
    html! { p.nothing { (sentence) } }
}
