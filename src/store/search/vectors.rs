//! The embeddings of the index's prose, in a file of their own. It holds no text.

use std::cmp::Ordering;
use std::collections::{HashMap, HashSet};
use std::path::Path;

use super::file::{self, File};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::store::sql::{Json, Sql};

/// A search reads every vector. So all those of a subject are one value, a run of [`Record`]s, and pages are large.
const SCHEMA: &str = "
    PRAGMA page_size = 65536; PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 64;
    CREATE TABLE IF NOT EXISTS embedded (handle TEXT PRIMARY KEY, last_prose INTEGER NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS vectors (handle TEXT PRIMARY KEY, dimensions INTEGER NOT NULL, records BLOB NOT NULL);";

/// Below this cosine, two texts have next to nothing to do with each other.
const LEAST_LIKENESS: f32 = 0.25;

/// The chunk of a subject that is most like a search.
pub struct Near {
    pub handle: Handle,
    pub source: i64,
    pub chunk: usize,
    likeness: f32,
}

impl Near {
    /// Puts the most alike first.
    fn order(&self, other: &Self) -> Ordering {
        other.likeness.total_cmp(&self.likeness).then(self.handle.cmp(&other.handle))
    }
}

pub struct Vectors(File);

impl Vectors {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::open(path, SCHEMA)?))
    }

    pub fn is_damaged(path: &Path) -> bool {
        file::is_damaged(path, SCHEMA)
    }

    /// Returns the subjects that are embedded, each with the source of its latest prose at the time.
    pub fn embedded(&self) -> Result<HashMap<Handle, i64>> {
        let rows = self.0.all("SELECT * FROM embedded", [], |row| Ok((row.get("handle")?, row.get("last_prose")?)))?;
        Ok(rows.into_iter().collect())
    }

    /// Gives a subject the vectors of these sources and of no other. `encode` makes those of a new source's chunks.
    pub fn update(
        &mut self,
        handle: Handle,
        last_prose: i64,
        sources: &[i64],
        mut encode: impl FnMut(i64) -> Result<Vec<Vec<f32>>>,
    ) -> Result<()> {
        let sql = "SELECT dimensions, records FROM vectors WHERE handle = ?";
        let known = self.0.one(sql, [handle], |row| Ok((row.get("dimensions")?, row.get("records")?)))?;
        let (mut dimensions, known): (usize, Vec<u8>) = known.unwrap_or_default();
        let wanted = HashSet::<&i64>::from_iter(sources);
        let (mut records, mut present) = (Vec::new(), HashSet::new());
        for record in Record::all(&known, dimensions).filter(|record| wanted.contains(&record.source)) {
            present.insert(record.source);
            record.write(&mut records);
        }
        for &source in sources.iter().filter(|source| !present.contains(source)) {
            for (chunk, vector) in (0..).zip(encode(source)?) {
                let (scale, vector) = quantised(&vector);
                dimensions = vector.len();
                Record { source, chunk, scale, vector: &vector }.write(&mut records);
            }
        }
        self.0.write(|db| {
            db.run("INSERT OR REPLACE INTO vectors VALUES (?, ?, ?)", (handle, dimensions, records))?;
            db.run("INSERT OR REPLACE INTO embedded VALUES (?, ?)", (handle, last_prose)).map(drop)
        })
    }

    /// Drops the vectors of every subject but these.
    pub fn retain(&self, handles: &[Handle]) -> Result<()> {
        for table in ["embedded", "vectors"] {
            let sql = format!("DELETE FROM {table} WHERE handle NOT IN (SELECT value FROM json_each(?))");
            self.0.run(&sql, [Json(handles)])?;
        }
        Ok(())
    }

    /// Lists the subjects that have something like `wanted`, the most alike first.
    pub fn nearest(&self, wanted: &[f32]) -> Result<Vec<Near>> {
        let (wanted_scale, wanted) = quantised(wanted);
        let best = self.0.all("SELECT handle, records FROM vectors", [], |row| {
            let handle = row.get(0)?;
            let chunks = Record::all(row.get_ref(1)?.as_blob()?, wanted.len()).map(|record| {
                let likeness = dot(record.vector, &wanted) as f32 * record.scale * wanted_scale;
                Near { handle, source: record.source, chunk: record.chunk as usize, likeness }
            });
            Ok(chunks.filter(|near| near.likeness >= LEAST_LIKENESS).min_by(Near::order))
        })?;
        let mut best = Vec::from_iter(best.into_iter().flatten());
        best.sort_by(Near::order);
        Ok(best)
    }
}

/// The vector of one chunk. It has a signed byte for each dimension, and times `scale` it has the length 1.
struct Record<'a> {
    source: i64,
    chunk: u32,
    scale: f32,
    vector: &'a [u8],
}

impl<'a> Record<'a> {
    fn write(&self, records: &mut Vec<u8>) {
        records.extend(self.source.to_le_bytes());
        records.extend(self.chunk.to_le_bytes());
        records.extend(self.scale.to_le_bytes());
        records.extend(self.vector);
    }

    fn all(mut records: &'a [u8], dimensions: usize) -> impl Iterator<Item = Self> {
        std::iter::from_fn(move || {
            let (source, rest) = records.split_first_chunk()?;
            let (chunk, rest) = rest.split_first_chunk()?;
            let (scale, rest) = rest.split_first_chunk()?;
            let vector;
            (vector, records) = rest.split_at_checked(dimensions)?;
            let (source, chunk) = (i64::from_le_bytes(*source), u32::from_le_bytes(*chunk));
            Some(Self { source, chunk, scale: f32::from_le_bytes(*scale), vector })
        })
    }
}

/// Returns a vector as signed bytes, and the factor that gives those the length 1.
fn quantised(vector: &[f32]) -> (f32, Vec<u8>) {
    let largest = vector.iter().fold(f32::MIN_POSITIVE, |largest, value| largest.max(value.abs()));
    let bytes = Vec::from_iter(vector.iter().map(|value| ((value / largest * 127.0).round() as i8).cast_unsigned()));
    (1.0 / (dot(&bytes, &bytes) as f32).sqrt().max(1.0), bytes)
}

fn dot(one: &[u8], other: &[u8]) -> i32 {
    one.iter().zip(other).map(|(a, b)| i32::from(a.cast_signed()) * i32::from(b.cast_signed())).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_update_encodes_only_what_is_new_and_drops_what_has_gone() {
        let folder = tempfile::tempdir().unwrap();
        let (mut vectors, handle) = (Vectors::open(&folder.path().join("v.db")).unwrap(), "K7M2QX".parse().unwrap());
        let axis = |at: i64| Vec::from_iter((0..5).map(|own| if own == at { -2.0 } else { 0.0 }));
        let mut encoded = Vec::new();
        for sources in [[1, 2], [2, 3]] {
            let encode = |source| {
                encoded.push(source);
                Ok(vec![axis(0), axis(source)])
            };
            vectors.update(handle, sources[1], &sources, encode).unwrap();
        }
        assert_eq!(encoded, [1, 2, 3]);
        let found = |at| vectors.nearest(&axis(at)).unwrap().first().map(|near| (near.source, near.chunk));
        assert_eq!([0, 1, 2, 3].map(found), [Some((2, 0)), None, Some((2, 1)), Some((3, 1))]);
    }
}
