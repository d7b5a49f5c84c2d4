//! How much of a list goes into one reply.

use super::error::Result;
use super::files::Change;
use super::limits::REPLY_BYTES;

/// The size of a record on the bus, apart from its text.
const RECORD_BYTES: usize = 256;

/// Takes the first items that fit `limit` and one reply, and always at least one. The caller goes on with `after`.
pub fn one_reply<T>(
    items: impl Iterator<Item = T>,
    limit: Option<u32>,
    bytes: impl Fn(&T) -> usize,
) -> impl Iterator<Item = T> {
    let mut used = 0;
    items.take(limit.map_or(usize::MAX, |limit| limit as usize)).take_while(move |item| {
        let is_first = used == 0;
        used += bytes(item) + RECORD_BYTES;
        is_first || used <= REPLY_BYTES
    })
}

pub fn page_of_changes(changes: impl Iterator<Item = Result<Change>>, limit: Option<u32>) -> Result<Vec<Change>> {
    one_reply(changes, limit, |change| change.as_ref().map_or(0, |change| change.patch.len())).collect()
}
