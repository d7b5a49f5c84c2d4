//! The handles and ids that a shell completes.

use std::os::unix::ffi::OsStrExt;

use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};

use crate::bus::Client;
use crate::model::error::Result;
use crate::model::options::{Board, Jobs, List};
use crate::model::task::Column;
use crate::model::text::{inert, one_line};

/// How many of the latest candidates are offered. More would only fill the screen.
const LATEST: Option<u32> = Some(200);

/// A function that lists candidates, each with a short description.
type Source = fn(&Client) -> Result<Vec<(String, String)>>;

/// Gives each argument that names an agent, a job or a task its candidates.
pub fn offer_candidates(command: clap::Command) -> clap::Command {
    let offer = |argument: clap::Arg| {
        let sources: &[Source] = match argument.get_id().as_str() {
            "agent" => &[agents],
            "job" => &[jobs],
            "task" | "parent" | "needs" => &[tasks],
            "handle" => &[agents, jobs],
            _ => return argument,
        };
        argument.add(ArgValueCandidates::new(move || {
            // This machine's handles mean nothing on another, and ssh may ask questions in the middle of the line.
            if std::env::args_os()
                .any(|word| ["-H", "--host"].iter().any(|flag| word.as_bytes().starts_with(flag.as_bytes())))
            {
                return Vec::new();
            }
            let Ok(client) = Client::connect() else { return Vec::new() };
            let candidate = |(value, about): (String, String)| {
                CompletionCandidate::new(value).help(Some(one_line(&inert(&about), 60).into()))
            };
            sources.iter().flat_map(|source| source(&client).unwrap_or_default()).map(candidate).collect()
        }))
    };
    command.mut_args(offer).mut_subcommands(offer_candidates)
}

fn agents(client: &Client) -> Result<Vec<(String, String)>> {
    Ok(client
        .agents()
        .list(List { limit: LATEST, ..List::default() })?
        .into_iter()
        .map(|agent| (agent.handle.to_string(), agent.title))
        .collect())
}

fn jobs(client: &Client) -> Result<Vec<(String, String)>> {
    Ok(client
        .jobs()
        .list(Jobs { limit: LATEST, ..Jobs::default() })?
        .into_iter()
        .map(|job| (job.handle.to_string(), job.command))
        .collect())
}

fn tasks(client: &Client) -> Result<Vec<(String, String)>> {
    let board = |directory| client.tasks().board(Board { directory, limit: LATEST, ..Board::default() });
    let open = board(Some(client.path(".".as_ref())?))
        .or_else(|_| board(None))?
        .into_iter()
        .filter(|task| task.column != Column::Closed);
    Ok(open.map(|task| (task.id.to_string(), task.title)).collect())
}
