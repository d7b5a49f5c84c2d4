//! The matches that have only some of a search's words, or have one spelt otherwise.

use std::collections::HashMap;

use super::{HEADLINES, Index, last_passage, spelling, words};
use crate::model::error::Result;
use crate::store::sql::{Sql, first};

/// How many of a search's terms count.
const MOST_TERMS: usize = 16;
/// How many unknown words of one search are corrected. Each takes some hundred look-ups.
const MOST_CORRECTED: usize = 3;
/// How many passages are read for one term, latest first. A commoner term says little about the older ones anyway.
const MOST_PASSAGES: usize = 10_000;

pub struct Loose {
    /// The FTS5 query for any of the terms, in any of their spellings.
    pub query: String,
    /// The passages that have a third of the terms, each with the sum of those terms' weights. The heaviest is first.
    pub passages: Vec<(i64, f64)>,
}

impl Index {
    pub(super) fn loosely(&self, terms: &[&str]) -> Result<Loose> {
        let queries = self.spellings(terms)?;
        let transcripts = last_passage(&self.0, 0..HEADLINES)?;
        let all = (transcripts + last_passage(&self.0, HEADLINES..i64::MAX)? - HEADLINES) as f64;
        let mut found: HashMap<i64, (usize, f64)> = HashMap::new();
        for query in &queries {
            let sql = "SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rowid DESC LIMIT ?";
            let passages: Vec<i64> = self.0.all(sql, (query, MOST_PASSAGES), first)?;
            // This is BM25's inverse document frequency.
            let weight = ((all + 1.0) / (passages.len() as f64 + 0.5)).ln();
            for passage in passages {
                let (terms, sum) = found.entry(passage).or_default();
                *terms += 1;
                *sum += weight;
            }
        }
        let has_enough = |(_, (terms, _)): &(i64, (usize, f64))| terms * 3 >= queries.len();
        let mut passages = Vec::from_iter(found.into_iter().filter(has_enough).map(|(id, (_, sum))| (id, sum)));
        passages.sort_by(|a, b| b.1.total_cmp(&a.1).then(b.0.cmp(&a.0)));
        Ok(Loose { query: queries.join(" OR "), passages })
    }

    /// Returns a query for each term that says something, which finds it in all that it may stand for.
    fn spellings(&self, terms: &[&str]) -> Result<Vec<String>> {
        let bare = |term: &&str| term.trim_matches(|c: char| c.is_ascii_punctuation() && c != '*').to_lowercase();
        let (mut queries, mut corrected) = (Vec::new(), 0);
        for term in terms.iter().map(bare).filter(|term| !spelling::is_filler(term)).take(MOST_TERMS) {
            let mut forms = vec![term.clone()];
            forms.extend(spelling::other_form(&term));
            if corrected < MOST_CORRECTED && !self.has(&term)? {
                corrected += 1;
                for word in spelling::slips(&term) {
                    if !spelling::is_filler(&word) && self.has(&word)? {
                        forms.push(word);
                    }
                }
            }
            queries.push(Vec::from_iter(forms.iter().map(|form| words::phrase(form))).join(" OR "));
        }
        Ok(queries)
    }

    fn has(&self, term: &str) -> Result<bool> {
        self.0.exists("SELECT 1 FROM texts WHERE texts MATCH ? LIMIT 1", [words::phrase(term)])
    }
}
