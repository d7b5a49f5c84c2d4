//! Turning search by meaning on and off.

use std::path::Path;
use std::process::{Command, Stdio};

use crate::config::{Shim, waits};
use crate::context::{Context, Lock};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, error};
use crate::model::health::Done;
use crate::model::lookup::EmbeddingModel;
use crate::model::op::Op;
use crate::model::options::{EnableMeaning, Plain};
use crate::model::text::one_line;
use crate::store::search;
use crate::store::settings::EMBEDDING;
use crate::substrate::embedding::fetch::{HUB_VARIABLE, Source};
use crate::systemd::names;
use crate::verbs::once;

pub fn enable(cx: &Context, op: &mut Op, [model]: [&str; 1], options: EnableMeaning) -> Result<Done> {
    let source: Source = model.parse()?;
    let _embedding = cx.lock(Lock::Embedding);
    once::step(cx, op, "fetch", |step| {
        let digest = fetch(cx, &source, &options.environment.unwrap_or_default())?;
        step.commit(|db, op| {
            op.summary = format!("Search by meaning is on, with {source}");
            EMBEDDING.set(db, Some(&EmbeddingModel { model: source.to_string(), digest }))
        })
    })?;
    remove_unused(cx)?;
    Ok(op.done())
}

pub fn disable(cx: &Context, op: &mut Op, _: [&str; 0], _: Plain) -> Result<Done> {
    let _embedding = cx.lock(Lock::Embedding);
    once::commit(cx, op, "disable", |db, _| EMBEDDING.set(db, None))?;
    remove_unused(cx)?;
    op.summary = "Search by meaning is off, and its model and vectors are removed".into();
    Ok(op.done())
}

/// Has another process copy the model and try it, so that a bad one cannot bring the server down. Returns its digest.
fn fetch(cx: &Context, source: &Source, callers: &Environment) -> Result<String> {
    let (models, what) = (cx.paths.embedding_models(), "fetch the embedding model");
    let staged = std::fs::create_dir_all(&models).and_then(|()| tempfile::tempdir_in(&models)).doing(what)?;
    let mut command = Command::new(cx.paths.shim(Shim::Unit));
    command.arg("fetch-model").arg(source.to_string()).arg(staged.path()).stdin(Stdio::null());
    command.envs(callers.for_model_calls()).envs(callers.0.get_key_value(HUB_VARIABLE));
    let output = waits::on(format_args!("the model {source}"), || command.output()).doing(what)?;
    let digest: Result<String> = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| {
        let said = one_line(&String::from_utf8_lossy(&output.stderr), 400);
        Err(error!(Failed, "the trial of {source} ended with {}: {said}", output.status))
    });
    let digest = digest?;
    let folder = models.join(&digest);
    // The new copy replaces one of the same digest, which may have been damaged since.
    let _ = std::fs::remove_dir_all(&folder);
    std::fs::rename(staged.path(), folder).doing(what)?;
    Ok(digest)
}

/// The process that [`fetch`] starts.
pub fn serve_fetch(source: &Source, folder: &Path) -> Result<()> {
    serde_json::to_writer(std::io::stdout(), &source.fetch(folder)).doing("report on the model")
}

/// Removes every model but the one in use, with its vectors.
fn remove_unused(cx: &Context) -> Result<()> {
    let in_use = cx.db.read(|db| EMBEDDING.get(db))?.map(|model| model.digest);
    for folder in std::fs::read_dir(cx.paths.embedding_models()).into_iter().flatten().flatten() {
        let digest = folder.file_name().to_string_lossy().into_owned();
        if in_use.as_ref() != Some(&digest) {
            cx.systemd.stop(&[names::EMBEDDER.into()])?;
            search::remove_files(&cx.paths.vectors(&digest));
            std::fs::remove_dir_all(folder.path()).doing(format_args!("remove {}", folder.path().display()))?;
        }
    }
    Ok(())
}
