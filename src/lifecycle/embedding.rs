//! The low-priority unit that embeds the search index's prose, and ends once it has caught up.

use std::process::ExitCode;

use crate::context::{Context, units};
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::lookup::EmbeddingModel;
use crate::store::search::{self, Index, Vectors};
use crate::store::settings::EMBEDDING;
use crate::substrate::embedding::Encoder;
use crate::systemd::names;

/// After this many subjects it looks again at what is latest, so that new work never waits for a long history.
const ROUND: usize = 200;

pub fn start(cx: &Context) -> Result<()> {
    let description = "yog embedding text for search by meaning".into();
    cx.systemd.start_in_background(&units::helper(cx, names::EMBEDDER.into(), description, &["embed"]))
}

pub fn encoder(cx: &Context, model: &EmbeddingModel) -> Result<Encoder> {
    Encoder::load(&cx.paths.embedding_models().join(&model.digest))
        .map_err(|cause| error!(Failed, "{cause}; to fetch the model again, run `yog meaning on {}`", model.model))
}

/// Counts the subjects that have prose which is yet to be embedded.
pub fn waiting(cx: &Context, model: &EmbeddingModel) -> Result<u32> {
    let (index, vectors) = open(cx, model)?;
    Ok(out_of_date(&index, &vectors)?.len() as u32)
}

/// The main process of the unit.
pub fn run(cx: &Context) -> Result<ExitCode> {
    let Some(model) = cx.db.read(|db| EMBEDDING.get(db))? else { return Ok(ExitCode::SUCCESS) };
    let Err(cause) = catch_up(cx, &model) else { return Ok(ExitCode::SUCCESS) };
    let file = cx.paths.vectors(&model.digest);
    if !Vectors::is_damaged(&file) {
        return Err(cause);
    }
    eprintln!("The vectors are damaged, and are made again: {cause}");
    search::remove_files(&file);
    catch_up(cx, &model).map(|()| ExitCode::SUCCESS)
}

fn open(cx: &Context, model: &EmbeddingModel) -> Result<(Index, Vectors)> {
    Ok((Index::open(&cx.paths.cache().join(search::FILE))?, Vectors::open(&cx.paths.vectors(&model.digest))?))
}

/// Lists the subjects whose vectors are not up to date, latest first, each with the source of its latest prose.
fn out_of_date(index: &Index, vectors: &Vectors) -> Result<Vec<(Handle, i64)>> {
    let (mut subjects, embedded) = (index.with_prose()?, vectors.embedded()?);
    subjects.retain(|(handle, last_prose)| embedded.get(handle) != Some(last_prose));
    Ok(subjects)
}

fn catch_up(cx: &Context, model: &EmbeddingModel) -> Result<()> {
    let (index, mut vectors) = open(cx, model)?;
    vectors.retain(&index.handles()?)?;
    let mut subjects = out_of_date(&index, &vectors)?;
    if subjects.is_empty() {
        return Ok(());
    }
    let encoder = encoder(cx, model)?;
    while !subjects.is_empty() {
        for (handle, last_prose) in subjects.into_iter().take(ROUND) {
            embed(&encoder, &index, &mut vectors, handle, last_prose)?;
        }
        subjects = out_of_date(&index, &vectors)?;
    }
    Ok(())
}

fn embed(encoder: &Encoder, index: &Index, vectors: &mut Vectors, handle: Handle, last_prose: i64) -> Result<()> {
    let (title, sources) = (index.title(handle)?.unwrap_or_default(), index.prose_sources(handle)?);
    // A reply such as "Fixed, by comparing in UTC" says what it is about only with its title.
    let encode = |text: &str| {
        if text.contains(title.trim_end_matches('…')) {
            encoder.encode(text)
        } else {
            encoder.encode(&format!("{title}. {text}"))
        }
    };
    vectors.update(handle, last_prose, &sources, |source| {
        index.chunks(handle, source)?.iter().map(|chunk| encode(&chunk.text)).collect()
    })
}
