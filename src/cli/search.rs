//! `yog search`, and `yog meaning`, which turns search by meaning on and off.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::{Args, Subcommand};

use super::out::{Out, lines, notice};
use super::{input, render};
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::handle::Handle;
use crate::model::lookup::{self, EmbeddingModel, Matches};
use crate::model::options::{self, Plain};
use crate::model::text::count;
use crate::model::time::Usec;
use crate::styled::moment;

#[derive(Args)]
pub struct Search {
    #[arg(required = true)]
    text: Vec<String>,
    /// Only in this agent's conversation
    #[arg(long)]
    agent: Option<String>,
    /// Only in the project that DIR is in, or in those below DIR
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<PathBuf>,
    /// Only what last changed at this time or later, as in 12h, 3d, yesterday or 2026-01-31
    #[arg(long, value_name = "WHEN", value_parser = moment::since)]
    since: Option<Usec>,
    /// Only what last changed by this time, or by the end of this day
    #[arg(long, value_name = "WHEN", value_parser = moment::until)]
    until: Option<Usec>,
    /// List partial matches even if there is a whole one
    #[arg(long)]
    partial: bool,
    /// List no partial matches
    #[arg(long, conflicts_with = "partial")]
    whole: bool,
    /// At most this many [default: 20]
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<u32>,
    /// Go on after this hit
    #[arg(long, value_name = "HANDLE")]
    after: Option<Handle>,
}

impl Search {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let Self { text, agent, directory, since, until, partial, whole, limit, after } = self;
        let matches = Some(match (partial, whole) {
            (true, _) => Matches::All,
            (_, true) => Matches::Whole,
            _ => Matches::Best,
        });
        let directory = input::optional_path(client, directory.as_deref())?;
        let missing = directory.clone().filter(|directory| client.host().is_none() && !directory.exists());
        let options = options::Search { agent, directory, since_usec: since, until_usec: until, matches, limit, after };
        let hits = client.manager().search(&input::text(&text.join(" "))?, options)?;
        if hits.first().is_none_or(|hit| hit.incomplete.is_some()) {
            explain_shortfall(client, whole)?;
        }
        // A project that has been removed is still found by its path, so this is no error.
        if let Some(directory) = missing.filter(|_| hits.is_empty()) {
            notice(format_args!("there is no folder {}", directory.display()));
        }
        Ok(out.list(hits, render::hits))
    }
}

/// Says why there may be more hits than were found. A search for whole matches only does not go by meaning.
fn explain_shortfall(client: &Client, only_whole: bool) -> Result<()> {
    let manager = client.manager();
    let meaning = if only_whole { lookup::Meaning::default() } else { manager.meaning(Plain {})? };
    if let Some(failure) = &meaning.failure {
        notice(format_args!("this went by words alone, since search by meaning has failed: {failure}"));
        return Ok(());
    }
    let left = manager.status(Plain {})?.indexing + meaning.waiting;
    if left > 0 {
        notice(format_args!("the index is incomplete, so there may be more: {} to go", count(left, "conversation")));
    }
    Ok(())
}

#[derive(Args)]
pub struct Meaning {
    #[command(subcommand)]
    switch: Option<Switch>,
}

#[derive(Subcommand)]
enum Switch {
    /// Fetch an embedding model, and embed all goals, replies, notes and tasks in the background
    ///
    /// The model runs on this machine, and no text leaves it. HF_ENDPOINT names another hub than Hugging Face.
    On {
        /// A model's name on the hub, or a folder with its tokenizer.json and model.onnx
        #[arg(value_name = "MODEL", default_value = EmbeddingModel::USUAL)]
        source: PathBuf,
    },
    /// Search by words alone, and remove the model and its vectors
    Off,
}

impl Meaning {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let manager = client.manager();
        Ok(match self.switch {
            None => out.result(&manager.meaning(Plain {})?, standing),
            Some(Switch::Off) => out.done(&manager.disable_meaning(Plain {})?),
            Some(Switch::On { source }) => {
                let source = if is_folder(client, &source) { client.path(&source)? } else { source };
                let options = options::EnableMeaning { environment: Some(client.environment()?) };
                let done = manager.enable_meaning(&source.to_string_lossy(), options)?;
                out.result(&done, |done| {
                    lines([
                        &done.summary,
                        "What is there already is embedded in the background. To see how far: yog meaning",
                    ])
                })
            }
        })
    }
}

fn is_folder(client: &Client, source: &Path) -> bool {
    let is_written_as_one = ["/", ".", "..", "~"].iter().any(|start| source.starts_with(start));
    is_written_as_one || (client.host().is_none() && source.is_dir())
}

fn standing(lookup::Meaning { model, waiting, failure }: &lookup::Meaning) -> String {
    let Some(model) = model else { return lines(["Search by meaning is off. To turn it on: yog meaning on"]) };
    lines([match (failure, waiting) {
        (Some(failure), _) => format!("Search by meaning is on, with {model}, but has failed: {failure}"),
        (None, 0) => format!("Search by meaning is on, with {model}, and all is embedded"),
        (None, left) => format!("Search by meaning is on, with {model}: {} to go", count(*left, "conversation")),
    }])
}
