//! The file from which `yog status --prompt` reads its counts.

use super::Server;
use crate::config::{Paths, process};
use crate::model::health::PromptCounts;
use crate::store::private;

/// What the file has now.
#[derive(Default)]
pub struct Written(PromptCounts);

impl Written {
    pub fn update(&mut self, server: &Server) {
        let view = server.view();
        let now = PromptCounts {
            process: std::process::id(),
            all: view.counts(),
            contexts: view.counts_by_context().clone(),
        };
        drop(view);
        if now != self.0 {
            let text = serde_json::to_vec(&now).expect("it is plain data");
            if let Err(cause) = private::replace(&server.cx.paths.prompt_counts(), &text) {
                log::warn!("Shell prompts show old counts: {cause}");
            }
            self.0 = now;
        }
    }
}

/// Returns the counts, unless no server runs.
pub fn read(paths: &Paths) -> Option<PromptCounts> {
    let counts: PromptCounts = serde_json::from_slice(&std::fs::read(paths.prompt_counts()).ok()?).ok()?;
    process::is_running(counts.process).then_some(counts)
}
