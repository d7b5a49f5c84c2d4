//! The full-text index. It is derived, so a file that cannot be used is simply made again.

mod file;
mod partial;
mod prose;
mod ranking;
mod spelling;
mod vectors;
mod words;

use std::collections::HashSet;
use std::ops::Range;
use std::path::{Path, PathBuf};

use self::file::File;
pub use self::file::remove_files;
pub use self::ranking::{Request, Scope};
pub use self::vectors::{Near, Vectors};
use super::sql::{Sql, first};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::HitKind;
use crate::model::name::TaskId;
use crate::model::time::Usec;

/// The index's file. A change of the schema or of the tokens takes a new name.
pub const FILE: &str = "search-2.db";
pub const FORMER_FILE: &str = "search-1.db";

/// `last_prose` is the source of a subject's latest prose, by which its vectors are known to be up to date.
const SCHEMA: &str = "
    PRAGMA journal_mode = WAL;
    CREATE TABLE IF NOT EXISTS subjects (
        handle TEXT PRIMARY KEY, version TEXT NOT NULL, title TEXT, task TEXT, project TEXT, updated INTEGER NOT NULL,
        last_prose INTEGER
    ) WITHOUT ROWID;
    CREATE TABLE IF NOT EXISTS passages (
        id INTEGER PRIMARY KEY, handle TEXT, kind TEXT, part TEXT, source INTEGER, bytes INTEGER, is_prose INTEGER
    );
    CREATE INDEX IF NOT EXISTS passages_by_handle ON passages (handle, source);
    CREATE VIRTUAL TABLE IF NOT EXISTS texts USING fts5 (text, tokenize = \"porter unicode61 remove_diacritics 2 categories 'L* N* Co M*'\");";

/// Goals, notes and tasks are numbered from here, so that a search meets them before any transcript.
const HEADLINES: i64 = 1 << 40;

/// A text to index.
pub struct Text {
    pub kind: HitKind,
    pub part: Option<String>,
    /// Tells this text from the handle's others, so that it is indexed once.
    pub source: i64,
    pub text: String,
    /// Whether it is a person's or a model's own words, which search by meaning reads too.
    pub is_prose: bool,
}

/// What a hit shows of a conversation, a task or a note, and what a search can be narrowed by.
#[derive(Default, PartialEq)]
pub struct Subject {
    /// This differs after every change to its texts.
    pub version: String,
    pub title: Option<String>,
    pub task: Option<TaskId>,
    pub project: Option<PathBuf>,
    pub updated: Usec,
}

/// What is new for a handle.
pub struct Update {
    pub handle: Handle,
    /// It is `None` when the handle's texts are gone.
    pub subject: Option<Subject>,
    pub texts: Vec<Text>,
}

impl Update {
    pub fn removal(handle: Handle) -> Self {
        Self { handle, subject: None, texts: Vec::new() }
    }

    pub fn changes_prose(&self) -> bool {
        self.subject.is_none() || self.texts.iter().any(|text| text.is_prose)
    }
}

pub struct Index(File);

impl Index {
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self(File::open(path, SCHEMA)?))
    }

    pub fn is_damaged(path: &Path) -> bool {
        file::is_damaged(path, SCHEMA)
    }

    pub fn handles(&self) -> Result<Vec<Handle>> {
        self.0.all("SELECT handle FROM subjects", [], first)
    }

    pub fn subject(&self, handle: Handle) -> Result<Option<Subject>> {
        self.0.one("SELECT version, title, task, project, updated FROM subjects WHERE handle = ?", [handle], |row| {
            Ok(Subject {
                version: row.get("version")?,
                title: row.get("title")?,
                task: row.get("task")?,
                project: row.get::<_, Option<String>>("project")?.map(PathBuf::from),
                updated: row.get("updated")?,
            })
        })
    }

    pub fn sources(&self, handle: Handle) -> Result<HashSet<i64>> {
        Ok(self.0.all("SELECT source FROM passages WHERE handle = ?", [handle], first)?.into_iter().collect())
    }

    pub fn apply(&mut self, updates: &[Update]) -> Result<()> {
        self.0.write(|db| {
            updates.iter().try_for_each(|update| set_subject(db, update))?;
            // Passages are added in rising order, because FTS5 writes a segment each time a row's number falls.
            add_texts(db, updates, 0..HEADLINES, |kind| kind == HitKind::Transcript)?;
            add_texts(db, updates, HEADLINES..i64::MAX, |kind| kind != HitKind::Transcript)
        })?;
        if updates.iter().any(|update| update.subject.is_none()) { super::empty_log(&self.0) } else { Ok(()) }
    }
}

/// Stores what is known of a subject, or removes it with all its texts.
fn set_subject(db: &File, Update { handle, subject, texts }: &Update) -> Result<()> {
    let Some(Subject { version, title, task, project, updated }) = subject else {
        // FTS5 would otherwise only note that the words are gone, and keep them until a later merge.
        db.run("INSERT INTO texts (texts, rank) VALUES ('secure-delete', 1)", [])?;
        db.run("DELETE FROM texts WHERE rowid IN (SELECT id FROM passages WHERE handle = ?)", [handle])?;
        db.run("DELETE FROM passages WHERE handle = ?", [handle])?;
        return db.run("DELETE FROM subjects WHERE handle = ?", [handle]).map(drop);
    };
    let sql = "INSERT OR REPLACE INTO subjects
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, coalesce(?7, (SELECT last_prose FROM subjects WHERE handle = ?1)))";
    let project = project.as_ref().map(|project| project.to_string_lossy());
    let last_prose = texts.iter().rfind(|text| text.is_prose).map(|text| text.source);
    db.run(sql, (handle, version, title, task, project, updated, last_prose)).map(drop)
}

/// Returns the highest number that a passage has in `numbers`, or their start if none has any.
fn last_passage(db: &File, numbers: Range<i64>) -> Result<i64> {
    let sql = "SELECT id FROM passages WHERE id > ? AND id < ? ORDER BY id DESC LIMIT 1";
    Ok(db.one(sql, [numbers.start, numbers.end], first)?.unwrap_or(numbers.start))
}

/// Adds the texts of the kinds that `wanted` accepts. Their passages get the next free numbers in `numbers`.
fn add_texts(db: &File, updates: &[Update], numbers: Range<i64>, wanted: fn(HitKind) -> bool) -> Result<()> {
    let mut id = last_passage(db, numbers)?;
    for Update { handle, texts, .. } in updates {
        for Text { kind, part, source, text, is_prose } in texts.iter().filter(|text| wanted(text.kind)) {
            for passage in words::passages(text) {
                id += 1;
                let row = (id, handle, kind.as_str(), part, source, passage.len(), is_prose);
                db.run("INSERT INTO passages VALUES (?, ?, ?, ?, ?, ?, ?)", row)?;
                db.run("INSERT INTO texts (rowid, text) VALUES (?, ?)", (id, passage))?;
            }
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests;
