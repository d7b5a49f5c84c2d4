//! `yog report`, the morning's one page.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::Args;

use super::input::{self, InContext};
use super::out::{Format, Out};
use super::render;
use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options;
use crate::model::time::Usec;
use crate::styled::moment;

#[derive(Args)]
pub struct Report {
    /// From this time on, as in 12h, 3d, 22:00, yesterday or 2026-01-31 [default: 24h]
    #[arg(long, value_name = "WHEN", value_parser = moment::since)]
    since: Option<Usec>,
    /// Only the project that DIR is in
    #[arg(short = 'C', long, value_name = "DIR")]
    directory: Option<PathBuf>,
    #[command(flatten)]
    within: InContext,
    #[arg(long, default_value = "text")]
    format: Format,
}

impl Report {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let directory = input::optional_path(client, self.directory.as_deref())?;
        let report = client.manager().report(options::Report {
            since_usec: self.since,
            directory,
            context: self.within.context,
            per_list: None,
        })?;
        let render = if self.format == Format::Markdown { render::report::markdown } else { render::report::text };
        Ok(out.in_format(self.format).result(&report, render))
    }
}
