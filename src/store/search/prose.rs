//! The index's prose, in the chunks that an embedding model reads.

use super::{Index, words};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::HitKind;
use crate::store::sql::{Sql, first, word};

/// A small model reads about this much well. The meaning of a longer text blurs.
const CHUNK_BYTES: usize = 600;
/// The rest of a longer text is found only by its words.
const MOST_CHUNKS: usize = 16;

pub struct Chunk {
    pub kind: HitKind,
    pub part: Option<String>,
    pub text: String,
}

impl Index {
    /// Lists the subjects that have prose, latest first, each with the source of its latest prose.
    pub fn with_prose(&self) -> Result<Vec<(Handle, i64)>> {
        let sql = "SELECT handle, last_prose FROM subjects WHERE last_prose IS NOT NULL ORDER BY updated DESC";
        self.0.all(sql, [], |row| Ok((row.get("handle")?, row.get("last_prose")?)))
    }

    pub fn prose_sources(&self, handle: Handle) -> Result<Vec<i64>> {
        self.0.all("SELECT DISTINCT source FROM passages WHERE handle = ? AND is_prose", [handle], first)
    }

    pub fn title(&self, handle: Handle) -> Result<Option<String>> {
        Ok(self.0.one("SELECT title FROM subjects WHERE handle = ?", [handle], first)?.flatten())
    }

    pub fn chunks(&self, handle: Handle, source: i64) -> Result<Vec<Chunk>> {
        let sql = "SELECT p.kind, p.part, texts.text FROM passages p CROSS JOIN texts ON texts.rowid = p.id
                   WHERE p.handle = ? AND p.source = ? AND p.is_prose ORDER BY p.id LIMIT ?";
        let passages = self.0.all(sql, (handle, source, MOST_CHUNKS), |row| {
            let text = words::as_written(row.get_ref("text")?.as_str()?);
            Ok(Chunk { kind: word(row, "kind")?, part: row.get("part")?, text })
        })?;
        let chunks = passages.iter().flat_map(|Chunk { kind, part, text }| {
            let pieces = words::pieces(text, CHUNK_BYTES).filter(|piece| piece.contains(char::is_alphabetic));
            pieces.map(|piece| Chunk { kind: *kind, part: part.clone(), text: piece.to_owned() })
        });
        Ok(chunks.take(MOST_CHUNKS).collect())
    }
}
