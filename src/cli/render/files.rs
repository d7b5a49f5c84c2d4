//! Files and patches.

use std::process::ExitCode;

use crate::cli::out::{BAD, GOOD, Out, lines};
use crate::cli::table::{cell, styled, table};
use crate::model::files::{Change, File};
use crate::model::text::size;
use crate::styled::{ansi, patch};

/// Prints the one file that was asked for, or else a list.
pub fn files(out: Out, files: Vec<File>) -> ExitCode {
    match files.first().and_then(|file| file.text.clone()) {
        Some(text) => out.document(&files, text.as_bytes(), || lines([text.trim_end()])),
        None => out.list(files, |files| {
            table(["SIZE", "PATH"], files.iter().map(|file| [cell(size(file.size)), cell(&file.path)]), "No files.")
        }),
    }
}

pub fn patch(patch: &str) -> String {
    if patch.is_empty() { "No changes.\n".into() } else { ansi(&patch::of_git(patch)) }
}

pub fn changed_files(changes: &[Change]) -> String {
    let row = |Change { path, status, added_lines, removed_lines, .. }: &Change| {
        [
            cell(status),
            styled(GOOD, format_args!("+{added_lines}")),
            styled(BAD, format_args!("-{removed_lines}")),
            cell(path),
        ]
    };
    table(["STATUS", "ADDED", "REMOVED", "PATH"], changes.iter().map(row), "No changes.")
}
