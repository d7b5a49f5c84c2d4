//! Lists that take several calls.

use crate::model::error::Result;

/// Fetches every page of a list that may be too long for one reply.
pub fn all_pages<T>(
    mut after: Option<String>,
    page: impl Fn(Option<String>) -> Result<Vec<T>>,
    key: impl Fn(&T) -> &String,
) -> Result<Vec<T>> {
    let mut all = Vec::new();
    loop {
        let page = page(after)?;
        after = page.last().map(&key).cloned();
        all.extend(page);
        if after.is_none() {
            return Ok(all);
        }
    }
}
