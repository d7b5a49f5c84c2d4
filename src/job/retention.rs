//! How long finished jobs and their output are kept.

use crate::context::Context;
use crate::model::error::Result;
use crate::store::{blobs, clock, jobs};

/// Removes the finished jobs and the blobs that are past their retention.
pub fn prune(cx: &Context) -> Result<()> {
    let config = cx.config().jobs;
    let forgotten = cx.db.write(|db| {
        let old = clock::trusted_now(db)?.before(config.keep.0);
        blobs::prune(&cx.paths, db, old, config.keep_size.0)?;
        jobs::forget_before(db, old)
    })?;
    for job in forgotten {
        let _ = std::fs::remove_file(cx.paths.job_file(job, "environment"));
    }
    Ok(())
}
