//! `yog export`, which writes the ops, model calls and jobs to a file.

mod parquet;

use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use clap::{Args, ValueEnum};
use serde::Serialize;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::NamedTempFile;

use super::out::{Out, lines, notice, verbatim};
use crate::bus::Client;
use crate::model::error::{Doing, Result, bail};
use crate::model::history::Kind;
use crate::model::options::History;
use crate::model::record::{self, Map};
use crate::model::text::{count, inert_json};
use crate::styled::nquads;

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    Jsonl,
    Parquet,
    Nquads,
}

#[derive(Args)]
pub struct Export {
    /// JSON Lines, one Parquet table, or RDF
    #[arg(long, default_value = "jsonl")]
    format: Format,
    /// The file to write, or - for standard output
    #[arg(short, long, value_name = "PATH")]
    output: PathBuf,
    /// Only ops, model calls or jobs
    #[arg(long, value_name = "KIND")]
    only: Vec<Kind>,
}

#[derive(Default, Serialize)]
struct Written {
    output: PathBuf,
    ops: usize,
    calls: usize,
    jobs: usize,
}

impl Export {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let what = format!("write {}", self.output.display());
        if self.output == Path::new("-") {
            if matches!(self.format, Format::Parquet) && io::stdout().is_terminal() {
                bail!(InvalidArgs, "Parquet is not for a terminal; name a file with --output");
            }
            self.write(client, Stdout, &what)?;
            return Ok(ExitCode::SUCCESS);
        }
        let written = match self.output.metadata() {
            // A pipe or a device cannot be replaced, so it is written directly.
            Ok(there) if !there.is_file() => self.write(client, File::create(&self.output).doing(&what)?, &what)?,
            _ => {
                // An export that fails leaves an earlier one as it was, and a link stays a link.
                let path = self.output.canonicalize().or_else(|_| std::path::absolute(&self.output)).doing(&what)?;
                let staged = stage_beside(&path).doing(&what)?;
                let written = self.write(client, staged.as_file(), &what)?;
                staged.persist(path).doing(&what)?;
                written
            }
        };
        Ok(out.result(&written, |Written { output, ops, calls, jobs }| {
            lines([format!(
                "Wrote {}, {} and {} to {}",
                count(*ops, "op"),
                count(*calls, "model call"),
                count(*jobs, "job"),
                output.display()
            )])
        }))
    }

    fn write(&self, client: &Client, to: impl Write + Send, what: &str) -> Result<Written> {
        let mut to = BufWriter::with_capacity(64 << 10, to);
        let rows = |lines: &str| lines.lines().map(serde_json::from_str).collect::<Result<Vec<Map>, _>>();
        let written = match self.format {
            Format::Jsonl => self.each_batch(client, what, |lines| to.write_all(inert_json(lines).as_bytes()))?,
            Format::Nquads => self.each_batch(client, what, |lines| {
                for row in rows(lines)? {
                    to.write_all(nquads::statements(record::text(&row, "id"), &row).as_bytes())?;
                }
                Ok(())
            })?,
            Format::Parquet => {
                let mut table = parquet::Table::new(&mut to).doing(what)?;
                let written =
                    self.each_batch(client, what, |lines| table.add(rows(lines)?).map_err(io::Error::other))?;
                table.finish().doing(what)?;
                written
            }
        };
        to.flush().doing(what)?;
        Ok(written)
    }

    /// Fetches the history in batches of JSON lines, hands each to `take`, and reports progress on standard error.
    fn each_batch(&self, client: &Client, what: &str, mut take: impl FnMut(&str) -> io::Result<()>) -> Result<Written> {
        let mut written = Written { output: self.output.clone(), ..Written::default() };
        // A line that is redrawn would garble records that go to the same terminal.
        let is_terminal = io::stderr().is_terminal() && self.output != Path::new("-");
        let mut last_report = Instant::now();
        for (kind, total) in
            [(Kind::Op, &mut written.ops), (Kind::Call, &mut written.calls), (Kind::Job, &mut written.jobs)]
        {
            if !self.only.is_empty() && !self.only.contains(&kind) {
                continue;
            }
            let mut after = None;
            loop {
                let batch = client.manager().history(kind.as_str(), History { after })?;
                take(&batch.lines).doing(what)?;
                *total += batch.lines.lines().count();
                let progress = format!("{}, {:.0} %", count(*total, kind.as_str()), batch.share * 100.0);
                if is_terminal {
                    eprint!("\r{progress}\x1b[K");
                } else if last_report.elapsed() > Duration::from_secs(2) {
                    last_report = Instant::now();
                    notice(progress);
                }
                after = batch.cursor;
                if after.is_none() {
                    break;
                }
            }
        }
        if is_terminal {
            eprint!("\r\x1b[K");
        }
        Ok(written)
    }
}

/// Creates a temporary file in the folder of `path`. Unless it is persisted it is removed, even after Ctrl-C.
fn stage_beside(path: &Path) -> io::Result<NamedTempFile> {
    let folder = path.with_file_name("").canonicalize()?;
    let mut signals = Signals::new([SIGHUP, SIGINT, SIGTERM])?;
    // The full error names the temporary file, which would only confuse the user.
    let staged = NamedTempFile::new_in(folder).map_err(|cause| cause.kind())?;
    let name = staged.path().to_owned();
    std::thread::Builder::new().spawn(move || {
        for signal in &mut signals {
            let _ = std::fs::remove_file(&name);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(staged)
}

/// Standard output as a writer. It ends the process quietly once the reader, such as `head`, has seen enough.
struct Stdout;

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        verbatim(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
