//! The full-text index. It is derived, so a file that cannot be used is simply made again.

mod words;

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::Path;

use rusqlite::{Connection, ErrorCode};

use super::sql::{Sql, first, word};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::{Hit, HitKind};

/// The index's file. A change of the schema or of the tokens takes a new name.
pub const FILE: &str = "search-1.db";

const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    PRAGMA synchronous = NORMAL;
    CREATE TABLE IF NOT EXISTS versions (handle TEXT PRIMARY KEY, version TEXT NOT NULL) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, handle TEXT, kind TEXT, part TEXT, source INTEGER);
    CREATE INDEX IF NOT EXISTS passages_by_handle ON passages (handle, source);
    CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (text, tokenize = \"porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'\");";

/// Goals and notes are numbered from here, so that a search meets them before any transcript.
const HEADLINES: i64 = 1 << 40;
/// How many matching passages are ranked, latest first, once they fill the page. It bounds the cost of a common word.
const RANKED: usize = 500;

/// A text to index.
pub struct Text {
    pub kind: HitKind,
    pub part: Option<String>,
    /// Tells this text from the handle's others, so that it is indexed once.
    pub source: i64,
    pub text: String,
}

/// What is new for a handle.
pub struct Update {
    pub handle: Handle,
    /// It is `None` when the handle's texts are gone.
    pub version: Option<String>,
    pub texts: Vec<Text>,
}

pub struct Index(Connection);

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        let connection = Connection::open(path)?;
        connection.execute_batch(SCHEMA)?;
        Ok(Self(connection))
    }

    /// Whether the file itself is at fault. A lock, a full disk or a lack of rights is no damage.
    pub fn is_damaged(path: &Path) -> bool {
        let check = || -> rusqlite::Result<String> {
            let connection = Connection::open(path)?;
            connection.execute_batch(SCHEMA)?;
            connection.query_row("PRAGMA integrity_check(1)", [], first)
        };
        match check() {
            Ok(verdict) => verdict != "ok",
            Err(cause) => {
                // SQLite has no code of its own for a table that is missing or has other columns.
                matches!(
                    cause.sqlite_error_code(),
                    Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase | ErrorCode::Unknown)
                )
            }
        }
    }

    pub fn remove_files(path: &Path) {
        for extension in ["db", "db-wal", "db-shm"] {
            let _ = std::fs::remove_file(path.with_extension(extension));
        }
    }

    pub fn handles(&self) -> Result<Vec<Handle>> {
        self.0.all("SELECT handle FROM versions", [], first)
    }

    pub fn version(&self, handle: Handle) -> Result<Option<String>> {
        self.0.one("SELECT version FROM versions WHERE handle = ?", [handle], first)
    }

    pub fn sources(&self, handle: Handle) -> Result<HashSet<i64>> {
        Ok(self.0.all("SELECT source FROM passages WHERE handle = ?", [handle], first)?.into_iter().collect())
    }

    pub fn apply(&mut self, updates: &[Update]) -> Result<()> {
        let db = self.0.transaction()?;
        for Update { handle, version, .. } in updates {
            if let Some(version) = version {
                db.run("INSERT OR REPLACE INTO versions VALUES (?, ?)", (handle, version))?;
                continue;
            }
            db.run("DELETE FROM texts WHERE rowid IN (SELECT id FROM passages WHERE handle = ?)", [handle])?;
            db.run("DELETE FROM passages WHERE handle = ?", [handle])?;
            db.run("DELETE FROM versions WHERE handle = ?", [handle])?;
        }
        // Passages are added in rising order, because FTS5 writes a segment each time a row's number falls.
        add_texts(&db, updates, 0..HEADLINES, |kind| kind == HitKind::Transcript)?;
        add_texts(&db, updates, HEADLINES..i64::MAX, |kind| kind != HitKind::Transcript)?;
        Ok(db.commit()?)
    }

    /// Returns the best passage of each handle that `wanted` accepts, best first. The page follows the handle `after`.
    pub fn search(
        &self,
        text: &str,
        wanted: impl Fn(Handle) -> bool,
        after: Option<Handle>,
        limit: usize,
    ) -> Result<Vec<Hit>> {
        let Some(query) = words::query(text) else { return Ok(Vec::new()) };
        let sql = "SELECT p.handle, p.id, bm25(texts) AS score FROM texts CROSS JOIN passages p ON p.id = texts.rowid
                   WHERE texts MATCH ? ORDER BY texts.rowid DESC";
        let mut statement = self.0.prepare_cached(sql)?;
        let mut matches =
            statement.query_map([&query], |row| Ok((row.get("handle")?, row.get("id")?, row.get("score")?)))?;
        let mut ranked = Vec::new();
        let mut listed = HashSet::new();
        // The page's start is unknown until `after` has been ranked.
        let start = |ranked: &[(Handle, i64)]| match after {
            Some(after) => ranked.iter().position(|(handle, _)| *handle == after).map(|at| at + 1),
            None => Some(0),
        };
        // Each batch is ranked by itself, so that every page sees the same order.
        while start(&ranked).is_none_or(|start| ranked.len() < start.saturating_add(limit)) {
            let batch: Vec<(Handle, i64, f64)> = matches.by_ref().take(RANKED).collect::<Result<_, _>>()?;
            if batch.is_empty() {
                break;
            }
            for (handle, passage) in best_first(batch) {
                if wanted(handle) && listed.insert(handle) {
                    ranked.push((handle, passage));
                }
            }
        }
        let page = ranked.iter().skip(start(&ranked).unwrap_or(usize::MAX)).take(limit);
        page.filter_map(|(handle, id)| self.hit(&query, *handle, *id).transpose()).collect()
    }

    fn hit(&self, query: &str, handle: Handle, passage: i64) -> Result<Option<Hit>> {
        let sql = "SELECT p.kind, p.part, snippet(texts, 0, '', '', '…', 20) AS snippet
                   FROM texts CROSS JOIN passages p ON p.id = ?2 WHERE texts MATCH ?1 AND texts.rowid = ?2";
        self.0.one(sql, (query, passage), |row| {
            Ok(Hit {
                handle,
                kind: word(row, "kind")?,
                agent: None,
                task: None,
                title: None,
                part: row.get("part")?,
                excerpt: words::excerpt(row.get_ref("snippet")?.as_str()?),
                incomplete: None,
            })
        })
    }
}

/// Adds the texts of the kinds that `wanted` accepts. Their passages get the next free numbers in `numbers`.
fn add_texts(db: &Connection, updates: &[Update], numbers: Range<i64>, wanted: fn(HitKind) -> bool) -> Result<()> {
    let last = "SELECT id FROM passages WHERE id > ? AND id < ? ORDER BY id DESC LIMIT 1";
    let mut id = db.one(last, [numbers.start, numbers.end], first)?.unwrap_or(numbers.start);
    for Update { handle, texts, .. } in updates {
        for Text { kind, part, source, text } in texts.iter().filter(|text| wanted(text.kind)) {
            for passage in words::passages(text) {
                id += 1;
                db.run("INSERT INTO passages VALUES (?, ?, ?, ?, ?)", (id, handle, kind.as_str(), part, source))?;
                db.run("INSERT INTO texts (rowid, text) VALUES (?, ?)", (id, passage))?;
            }
        }
    }
    Ok(())
}

/// Ranks the handles, each with its best passage. A goal or a note counts double. A lower BM25 score is better.
fn best_first(matches: Vec<(Handle, i64, f64)>) -> Vec<(Handle, i64)> {
    let mut best: HashMap<Handle, (i64, f64)> = HashMap::new();
    for (handle, id, score) in matches {
        let score = if id > HEADLINES { score * 2.0 } else { score };
        if best.get(&handle).is_none_or(|(_, known)| score < *known) {
            best.insert(handle, (id, score));
        }
    }
    let mut best = Vec::from_iter(best);
    best.sort_by(|(_, a), (_, b)| a.1.total_cmp(&b.1).then(b.0.cmp(&a.0)));
    best.into_iter().map(|(handle, (id, _))| (handle, id)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn index(texts: &[String]) -> Index {
        let mut random = fastrand::Rng::with_seed(3);
        let update = |text: &String| Update {
            handle: Handle::draw(|| random.u64(..)),
            version: Some(String::new()),
            texts: vec![Text { kind: HitKind::Transcript, part: None, source: 0, text: text.clone() }],
        };
        let mut index = Index::open(Path::new(":memory:")).unwrap();
        index.apply(&Vec::from_iter(texts.iter().map(update))).unwrap();
        index
    }

    #[test]
    fn identifiers_and_other_scripts_are_found() {
        let text = "call Foo::parse_config(x) 修复数据库连接错误 데이터베이스를 Ошибка café";
        let index = index(&[text.into(), "config parse 库据".into()]);
        for query in
            ["parse_config", "foo::parse", "数据库", "错", "데이터베이스", "ошибка", "cafe", "\"call foo\"", "ошиб*"]
        {
            let hits = index.search(query, |_| true, None, 9).unwrap();
            assert!(matches!(&hits[..], [hit] if hit.excerpt.contains("数据库")), "{query}: {hits:?}");
        }
    }

    #[test]
    fn no_query_is_an_error() {
        let (index, mut random) = (index(&["a b".into()]), fastrand::Rng::with_seed(5));
        let pieces = [
            "\"", "*", "a", " ", "NEAR(", " OR ", "NOT", "text:", "^", "-", "'", "\\", "{", "\0", "語", "²", "\u{301}",
        ];
        for _ in 0..500 {
            let query: String = (0..random.usize(1..9)).map(|_| random.choice(pieces).unwrap()).collect();
            assert!(index.search(&query, |_| true, None, 9).is_ok(), "{query:?}");
        }
    }

    #[test]
    fn pages_list_every_match_once() {
        let index = index(&Vec::from_iter((0..RANKED + 150).map(|n| format!("word {}", "filler ".repeat(n % 7)))));
        let mut handles: Vec<Handle> = Vec::new();
        while let page @ [_, ..] = &index.search("word", |_| true, handles.last().copied(), 120).unwrap()[..] {
            handles.extend(page.iter().map(|hit| hit.handle));
        }
        assert_eq!((handles.len(), HashSet::<&Handle>::from_iter(&handles).len()), (RANKED + 150, RANKED + 150));
    }
}
