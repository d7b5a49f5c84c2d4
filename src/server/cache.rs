//! The agents' readings, kept between runs of the server. Each says how to check it, so an old file is harmless.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Write};
use std::path::PathBuf;
use std::sync::Mutex;

use super::Server;
use crate::conversation::Reading;
use crate::model::handle::Handle;

pub type Readings = HashMap<Handle, Reading>;

/// The file's first line. It names the version, since another may derive other summaries from the same files.
const HEADER: &str = concat!("yog ", env!("CARGO_PKG_VERSION"), ", format 5");

impl Server {
    fn cache_file(&self) -> PathBuf {
        self.cx.paths.cache().join("summaries.jsonl")
    }

    pub(super) fn cached_readings(&self) -> Readings {
        let mut lines = File::open(self.cache_file())
            .into_iter()
            .flat_map(|file| BufReader::new(file).lines().map_while(Result::ok));
        if lines.next().as_deref() != Some(HEADER) {
            return Readings::new();
        }
        lines.filter_map(|line| serde_json::from_str(&line).ok()).collect()
    }

    pub fn save_readings(&self) {
        // The watcher may be saving when the server stops, and both write the same staged file.
        static SAVING: Mutex<()> = Mutex::new(());
        let _saving = SAVING.lock().expect("a panic ends the server");
        let write = || -> io::Result<()> {
            let trees = self.view().trees();
            let staged = self.cache_file().with_extension("new");
            std::fs::create_dir_all(self.cx.paths.cache())?;
            let mut file = BufWriter::new(File::create(&staged)?);
            writeln!(file, "{HEADER}")?;
            for entry in trees.iter().flat_map(|tree| tree.iter()) {
                serde_json::to_writer(&mut file, &(entry.record.handle, &entry.reading))?;
                writeln!(file)?;
            }
            file.flush()?;
            std::fs::rename(staged, self.cache_file())
        };
        write().unwrap_or_else(|cause| {
            log::warn!("The next start will be slower: cannot write {}: {cause}", self.cache_file().display())
        });
    }
}
