//! A search: the whole matches, the partial ones, and those by meaning, as one list.

use std::collections::{HashMap, HashSet};

use rusqlite::ToSql;

use super::{HEADLINES, Index, Near, words};
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::{Hit, HitKind, Matches};
use crate::model::text::one_line;
use crate::model::time::Usec;
use crate::store::sql::{Sql, word};

/// How many matching passages are ranked at a time. It bounds the cost of a common word.
const RANKED: usize = 500;
/// How many hits of each ranking are fused. No more partial ones than that are given of each.
const FUSED: usize = 100;
/// The constant of reciprocal rank fusion, as its authors chose it.
const FUSION: f64 = 60.0;
/// The length of the passage that is neither favoured nor held back for its length.
const USUAL_BYTES: f64 = 600.0;
const EXCERPT_BYTES: usize = 400;

/// The condition on the table `subjects`, as `s`, that [`Scope::parameters`] fills in.
const IN_SCOPE: &str = "s.handle = coalesce(:only, s.handle) AND s.handle IS NOT :except
    AND s.updated BETWEEN coalesce(:since, s.updated) AND coalesce(:until, s.updated)
    AND (:top IS NULL OR instr(s.project || '/', rtrim(:top, '/') || '/') = 1)";

#[derive(Default)]
pub struct Scope {
    pub only: Option<Handle>,
    pub except: Option<Handle>,
    /// The folder that the subject's project must be in.
    pub top: Option<String>,
    pub since: Option<Usec>,
    pub until: Option<Usec>,
}

impl Scope {
    fn parameters<'a>(&'a self, key: &'a dyn ToSql) -> Vec<(&'static str, &'a dyn ToSql)> {
        let Self { only, except, top, since, until } = self;
        vec![(":key", key), (":only", only), (":except", except), (":top", top), (":since", since), (":until", until)]
    }
}

#[derive(Default)]
pub struct Request<'a> {
    pub text: &'a str,
    pub scope: Scope,
    pub matches: Matches,
    /// The page follows this handle.
    pub after: Option<Handle>,
    pub limit: usize,
}

/// A subject in a ranking, with the place in it that matches best.
#[derive(Clone, Copy)]
struct Found {
    handle: Handle,
    place: Place,
}

#[derive(Clone, Copy)]
enum Place {
    /// A passage that has every word.
    Whole(i64),
    /// A passage that has some.
    Partial(i64),
    Chunk {
        source: i64,
        chunk: usize,
    },
}

impl Request<'_> {
    /// Returns where the page begins in a ranking, once that has come as far as the page before.
    fn start_in(&self, ranked: &[Found]) -> Option<usize> {
        match self.after {
            Some(after) => ranked.iter().position(|found| found.handle == after).map(|at| at + 1),
            None => Some(0),
        }
    }

    /// Whether a ranking has all of the page, however fusion then reorders its start.
    fn is_filled_by(&self, ranked: &[Found], reordered: usize) -> bool {
        self.start_in(ranked).is_some_and(|start| ranked.len() >= start.max(reordered).saturating_add(self.limit))
    }
}

impl Index {
    /// Returns the best passage of each subject, best first. `near` is the ranking by meaning, if that is on and the
    /// request takes partial matches.
    pub fn search(&self, request: &Request<'_>, near: Option<&[Near]>) -> Result<Vec<Hit>> {
        let terms = words::terms(request.text);
        if terms.is_empty() {
            return Ok(Vec::new());
        }
        let query = Vec::from_iter(terms.iter().map(|term| words::phrase(term))).join(" ");
        let reordered = if near.is_some() { FUSED } else { 0 };
        let whole = self.whole(&query, request, reordered)?;
        let wants_partial = match request.matches {
            Matches::Whole => false,
            Matches::Best => whole.is_empty() || near.is_some(),
            Matches::All => true,
        };
        let (mut partial, mut loose_query) = (Vec::new(), String::new());
        if wants_partial && !request.is_filled_by(&whole, reordered) {
            let loose = self.loosely(&terms)?;
            partial = self.partial(&loose.passages, &request.scope)?;
            loose_query = loose.query;
        }
        let ranked = fuse(whole, partial, &self.by_meaning(near.unwrap_or_default(), &request.scope)?);
        let page = ranked.iter().skip(request.start_in(&ranked).unwrap_or(usize::MAX)).take(request.limit);
        page.filter_map(|found| self.hit(*found, &query, &loose_query).transpose()).collect()
    }

    /// Ranks the whole matches, latest first and a batch at a time, until they fill the page or there are no more.
    fn whole(&self, query: &str, request: &Request<'_>, reordered: usize) -> Result<Vec<Found>> {
        let sql = format!(
            "SELECT p.handle, p.id, -bm25(texts) AS score
             FROM texts CROSS JOIN passages p ON p.id = texts.rowid CROSS JOIN subjects s ON s.handle = p.handle
             WHERE texts MATCH :key AND {IN_SCOPE} ORDER BY texts.rowid DESC"
        );
        self.0.with(|db| {
            let mut statement = db.prepare_cached(&sql)?;
            let mut matches = statement.query_map(&*request.scope.parameters(&query), |row| {
                Ok((row.get("handle")?, row.get("id")?, row.get("score")?))
            })?;
            let (mut ranked, mut listed) = (Vec::new(), HashSet::new());
            // Each batch is ranked by itself, so that every page sees the same order.
            while !request.is_filled_by(&ranked, reordered) {
                let batch: Vec<_> = matches.by_ref().take(RANKED).collect::<Result<_, _>>()?;
                if batch.is_empty() {
                    break;
                }
                ranked.extend(best_first(batch, Place::Whole).filter(|found| listed.insert(found.handle)));
            }
            Ok(ranked)
        })
    }

    /// Ranks the heaviest of the passages that match loosely, as BM25 would if each had a term only once.
    fn partial(&self, passages: &[(i64, f64)], scope: &Scope) -> Result<Vec<Found>> {
        let sql = format!(
            "SELECT p.handle, p.bytes FROM passages p CROSS JOIN subjects s ON s.handle = p.handle
             WHERE p.id = :key AND {IN_SCOPE}"
        );
        let scored = passages.iter().filter_map(|(id, weight)| {
            let row = self.0.one(&sql, &*scope.parameters(id), |row| {
                let length = row.get::<_, f64>("bytes")? / USUAL_BYTES;
                Ok((row.get("handle")?, *id, weight / (1.3 + 0.9 * length)))
            });
            row.transpose()
        });
        Ok(best_first(scored.take(RANKED).collect::<Result<_>>()?, Place::Partial).take(FUSED).collect())
    }

    fn by_meaning(&self, near: &[Near], scope: &Scope) -> Result<Vec<Found>> {
        let sql = format!("SELECT 1 FROM subjects s WHERE s.handle = :key AND {IN_SCOPE}");
        let in_scope = near.iter().filter_map(|Near { handle, source, chunk, .. }| {
            let found = Found { handle: *handle, place: Place::Chunk { source: *source, chunk: *chunk } };
            self.0.one(&sql, &*scope.parameters(handle), |_| Ok(found)).transpose()
        });
        in_scope.take(FUSED).collect()
    }

    /// Returns `None` if the text has gone since it was ranked or embedded.
    fn hit(&self, Found { handle, place }: Found, query: &str, loose_query: &str) -> Result<Option<Hit>> {
        let snippet = |query: &str, passage: i64| {
            let sql = "SELECT p.kind, p.part, snippet(texts, 0, '', '', '…', 20) AS snippet
                       FROM texts CROSS JOIN passages p ON p.id = ?2 WHERE texts MATCH ?1 AND texts.rowid = ?2";
            self.0.one(sql, (query, passage), |row| {
                Ok((word(row, "kind")?, row.get("part")?, words::as_written(row.get_ref("snippet")?.as_str()?)))
            })
        };
        let shown = match place {
            Place::Whole(passage) => snippet(query, passage)?,
            Place::Partial(passage) => snippet(loose_query, passage)?,
            Place::Chunk { source, chunk } => {
                self.chunks(handle, source)?.into_iter().nth(chunk).map(|own| (own.kind, own.part, own.text))
            }
        };
        let Some((kind, part, text)) = shown else { return Ok(None) };
        Ok(self.subject(handle)?.map(|subject| Hit {
            handle,
            kind,
            agent: matches!(kind, HitKind::Goal | HitKind::Transcript).then_some(handle),
            task: subject.task,
            title: subject.title,
            part,
            excerpt: one_line(&text, EXCERPT_BYTES),
            project: subject.project,
            updated_usec: subject.updated,
            partial: (!matches!(place, Place::Whole(_))).then_some(true),
            incomplete: None,
        }))
    }
}

/// Ranks the handles, each with its best passage. A goal, a note or a task counts double.
fn best_first(scored: Vec<(Handle, i64, f64)>, place: fn(i64) -> Place) -> impl Iterator<Item = Found> {
    let mut best: HashMap<Handle, (i64, f64)> = HashMap::new();
    for (handle, id, score) in scored {
        let score = if id > HEADLINES { score * 2.0 } else { score };
        if best.get(&handle).is_none_or(|(_, known)| score > *known) {
            best.insert(handle, (id, score));
        }
    }
    let mut best = Vec::from_iter(best);
    best.sort_by(|(_, a), (_, b)| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
    best.into_iter().map(move |(handle, (id, _))| Found { handle, place: place(id) })
}

/// Orders the whole matches, and after them all others, by the sum of their reciprocal ranks by words and by meaning.
fn fuse(mut whole: Vec<Found>, mut partial: Vec<Found>, by_meaning: &[Found]) -> Vec<Found> {
    let is_whole = HashSet::<Handle>::from_iter(whole.iter().map(|found| found.handle));
    partial.retain(|found| !is_whole.contains(&found.handle));
    let mut scores: HashMap<Handle, f64> = HashMap::new();
    let by_words = whole.iter().chain(&partial).enumerate();
    for (rank, found) in by_words.chain(by_meaning.iter().enumerate()) {
        *scores.entry(found.handle).or_default() += 1.0 / (FUSION + 1.0 + rank as f64);
    }
    // A subject that both rankings have shows the chunk, which a stray word in common would not explain as well.
    let mut listed = is_whole;
    let mut others =
        Vec::from_iter(by_meaning.iter().copied().chain(partial).filter(|found| listed.insert(found.handle)));
    let by_score = |a: &Found, b: &Found| scores[&b.handle].total_cmp(&scores[&a.handle]);
    let reordered = whole.len().min(FUSED);
    whole[..reordered].sort_by(by_score);
    others.sort_by(by_score);
    [whole, others].concat()
}
