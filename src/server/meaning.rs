//! The server's part in search by meaning: it starts the unit that embeds, and encodes what is searched for.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, mpsc};
use std::time::Duration;

use super::Server;
use super::pending::Pending;
use crate::lifecycle::embedding;
use crate::model::error::{Doing, Result};
use crate::model::lookup::{EmbeddingModel, Meaning};
use crate::model::op::Verb;
use crate::model::record::{self, Map};
use crate::store::search::{Near, Request};
use crate::store::settings::EMBEDDING;
use crate::substrate::embedding::Encoder;
use crate::systemd::names::EMBEDDER;
use crate::verbs::manager::search;

/// The least time between two runs of the unit, each of which loads the model.
const PACE: Duration = Duration::from_secs(2);
/// How long the model stays in the server's memory after a search.
const KEPT: Duration = Duration::from_secs(900);

#[derive(Default)]
pub struct Embedder {
    /// This is noted when the vectors may no longer fit the index.
    pub stale: Pending<()>,
    pub unit_removed: Pending<()>,
    is_at_work: AtomicBool,
    searches: Pending<Vec<Search>>,
    /// Why the latest search had to go by words alone.
    failure: Mutex<Option<String>>,
}

/// What search by meaning has found.
pub(super) struct ByMeaning {
    /// It is absent if the request goes by words alone.
    pub ranking: Option<Vec<Near>>,
    pub is_complete: bool,
}

struct Search {
    model: EmbeddingModel,
    text: String,
    vector: mpsc::Sender<Result<Vec<f32>>>,
}

impl Embedder {
    fn failure(&self) -> MutexGuard<'_, Option<String>> {
        self.failure.lock().expect("a panic ends the server")
    }

    /// If the row is of a change of the model, this drops the one in memory and has the vectors made.
    pub fn hear_of(&self, row: &Map) {
        let is = |verb: Verb| record::text(row, "verb") == verb.as_str();
        if is(Verb::MeaningEnable) || is(Verb::MeaningDisable) {
            *self.failure() = None;
            self.searches.wake();
            self.stale.wake();
        }
    }

    fn encode(&self, model: &EmbeddingModel, text: &str) -> Result<Vec<f32>> {
        let (vector, answer) = mpsc::channel();
        self.searches.note(|searches| searches.push(Search { model: model.clone(), text: text.to_owned(), vector }));
        answer.recv().doing("encode the search")?
    }
}

impl Server {
    pub(super) fn near(&self, request: &Request<'_>) -> ByMeaning {
        let embedder = &self.embedder;
        let near = match search::near(&self.cx, request, |model| embedder.encode(model, request.text)) {
            Ok(None) => return ByMeaning { ranking: None, is_complete: true },
            Ok(Some(near)) => near,
            Err(cause) => {
                *embedder.failure() = Some(cause.message);
                embedder.stale.wake();
                return ByMeaning { ranking: None, is_complete: false };
            }
        };
        *embedder.failure() = None;
        let has_lost_vectors = near.is_empty() && self.check_vectors().is_ok_and(|meaning| meaning.waiting > 0);
        ByMeaning {
            ranking: Some(near),
            is_complete: !has_lost_vectors && !embedder.is_at_work.load(Ordering::Relaxed),
        }
    }

    /// Says how search by meaning stands, and has whatever is missing embedded.
    ///
    /// Queries start the embedding in this way, because no event tells the server that somebody has cleared the cache.
    pub(super) fn check_vectors(&self) -> Result<Meaning> {
        let Some(model) = self.cx.db.read(|db| EMBEDDING.get(db))? else { return Ok(Meaning::default()) };
        let waiting = embedding::waiting(&self.cx, &model);
        if !matches!(waiting, Ok(0)) && !self.embedder.is_at_work.load(Ordering::Relaxed) {
            self.embedder.stale.wake();
        }
        let (waiting, failure) = match waiting {
            Ok(waiting) => (waiting, self.embedder.failure().clone()),
            Err(cause) => (0, Some(cause.message)),
        };
        Ok(Meaning { model: Some(model.model), waiting, failure })
    }

    /// The thread that starts the unit.
    pub(super) fn keep_vectors(&self) {
        loop {
            self.embedder.stale.wait(None);
            if let Err(cause) = self.embed() {
                log::warn!("New text is not embedded: {cause}");
            }
            self.embedder.is_at_work.store(false, Ordering::Relaxed);
            std::thread::sleep(PACE);
        }
    }

    fn embed(&self) -> Result<()> {
        if self.cx.db.read(|db| EMBEDDING.get(db))?.is_none() {
            return Ok(());
        }
        self.embedder.is_at_work.store(true, Ordering::Relaxed);
        // A unit that an earlier server started may be just about to end, without the latest text.
        self.await_removal(EMBEDDER, &self.embedder.unit_removed)?;
        embedding::start(&self.cx)?;
        self.await_removal(EMBEDDER, &self.embedder.unit_removed)
    }

    /// The thread that holds the model, and drops it when nobody has searched for a while.
    pub(super) fn encode_searches(&self) {
        let mut loaded: Option<(EmbeddingModel, Encoder)> = None;
        loop {
            let searches = self.embedder.searches.wait(loaded.is_some().then_some(KEPT));
            if searches.is_empty() {
                loaded = None;
            }
            for Search { model, text, vector } in searches {
                let mut encode = || {
                    let encoder = match loaded.take() {
                        Some((known, encoder)) if known == model => encoder,
                        _ => embedding::encoder(&self.cx, &model)?,
                    };
                    loaded.insert((model.clone(), encoder)).1.encode(&text)
                };
                // The receiver goes away only as the server stops.
                let _ = vector.send(encode());
            }
        }
    }
}
