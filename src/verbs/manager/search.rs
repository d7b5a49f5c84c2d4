//! Search, as the server and a model's tool both do it.

use std::path::PathBuf;

use crate::context::Context;
use crate::model::error::Result;
use crate::model::limits::{QUERY_BYTES, require_text};
use crate::model::lookup::{EmbeddingModel, Matches};
use crate::model::options::Search;
use crate::registry::find;
use crate::store::search::{Near, Request, Scope, Vectors};
use crate::store::settings::EMBEDDING;
use crate::substrate::git::Checkout;

const DEFAULT_HITS: u32 = 20;
const MOST_HITS: u32 = 10_000;

/// Checks a search, and puts it as the index takes it.
pub fn request<'a>(cx: &Context, text: &'a str, options: Search) -> Result<Request<'a>> {
    require_text("text to search for", text, QUERY_BYTES)?;
    let only = options.agent.map(|agent| find::agent(cx, &agent)).transpose()?.map(|agent| agent.handle);
    let top = options.directory.map(top_of).transpose()?.map(|top| top.to_string_lossy().into_owned());
    Ok(Request {
        text,
        scope: Scope { only, except: None, top, since: options.since_usec, until: options.until_usec },
        matches: options.matches.unwrap_or_default(),
        after: options.after,
        limit: options.limit.unwrap_or(DEFAULT_HITS).min(MOST_HITS) as usize,
    })
}

/// Returns the top of the checkout that a directory is in, or else the directory itself. So a project that has been
/// removed is still found by its path.
fn top_of(directory: PathBuf) -> Result<PathBuf> {
    let directory = directory.canonicalize().unwrap_or(directory);
    if !directory.is_dir() {
        return Ok(directory);
    }
    Ok(Checkout::around(&directory)?.map_or(directory, |checkout| checkout.top))
}

/// Returns the ranking by meaning, if that is on and the request takes it. `encode` gives the vector of its text.
///
/// A caller that gets an error still searches by words, and says that it has.
pub fn near(
    cx: &Context,
    request: &Request<'_>,
    encode: impl FnOnce(&EmbeddingModel) -> Result<Vec<f32>>,
) -> Result<Option<Vec<Near>>> {
    if request.matches == Matches::Whole {
        return Ok(None);
    }
    let Some(model) = cx.db.read(|db| EMBEDDING.get(db))? else { return Ok(None) };
    Vectors::open(&cx.paths.vectors(&model.digest))?.nearest(&encode(&model)?).map(Some)
}
