//! Checkpoints, undos and leftovers.

use super::{ago, short};
use crate::cli::out::{ACCENT, DIM, NOTABLE, lines, paint};
use crate::cli::table::{cell, detail_row, maybe, styled, table};
use crate::model::checkpoint::{Checkpoint, Occasion, Undone};
use crate::model::leftover::{Collected, Leftover};
use crate::model::storage::Packed;
use crate::model::text::size;

pub fn checkpoints(checkpoints: &[Checkpoint]) -> String {
    let row = |own: &Checkpoint| {
        let occasion = match own.occasion {
            Occasion::BeforeTurn => format!("before turn {}", own.turn),
            Occasion::Resumed => "before it went on".into(),
            Occasion::BeforeCommand => "before a command".into(),
            Occasion::AtRest => "after its work".into(),
            Occasion::BeforeUndo => "before an undo".into(),
            Occasion::AfterUndo => "after an undo".into(),
        };
        let taken = own.about.as_ref().map_or(occasion.clone(), |about| format!("{occasion}: {about}"));
        [
            styled(ACCENT, own.checkpoint),
            styled(DIM, ago(own.created_usec)),
            cell(own.files),
            cell(size(own.bytes)),
            maybe(Some(own.changed_files).filter(|changed| *changed > 0)),
            cell(taken),
        ]
    };
    let heading = ["CHECKPOINT", "WHEN", "FILES", "SIZE", "CHANGED", "TAKEN"];
    let mut text = table(heading, checkpoints.iter().map(row), "No checkpoints.");
    if let Some(last) = checkpoints.last().filter(|last| !last.skipped.is_empty()) {
        text += &format!("\n{}\n", paint(NOTABLE, format_args!("Not in {}:", last.checkpoint)));
        text += &indented(last.skipped.iter().map(ToString::to_string), last.skipped_paths);
    }
    text
}

pub fn undone(undone: &Undone) -> String {
    lines([&undone.summary]) + &indented(undone.paths.iter().cloned(), undone.files)
}

/// Lists `names`, one to a line, and says how many of `total` are left out.
fn indented(names: impl ExactSizeIterator<Item = String>, total: u64) -> String {
    let more = Some(total - names.len() as u64).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    lines(names.chain(more).map(|name| format!("  {}", name.replace('\n', " "))))
}

pub fn collected(Collected { summary, leftovers, packed }: &Collected) -> String {
    let mut text = self::leftovers(summary, leftovers);
    if let Some(Packed { conversations, bytes, failure }) = packed {
        text += &lines([format!("Packed conversations: {conversations}. All workspaces take {}.", size(*bytes))]);
        text += &lines(failure.iter().map(|cause| format!("Not all is packed: {cause}")));
    }
    text
}

fn leftovers(summary: &str, leftovers: &[Leftover]) -> String {
    if leftovers.is_empty() {
        return "Finished agents have left nothing behind.\n".into();
    }
    let mut rows = Vec::new();
    for Leftover { kind, agent, path, reference, bytes, kept, removed } in leftovers {
        let what = reference.as_ref().map_or(short(path), |reference| format!("{reference} in {}", short(path)));
        let state = match (kept, removed) {
            (Some(_), _) => styled(NOTABLE, "kept"),
            (None, true) => cell("removed"),
            (None, false) => cell("can go"),
        };
        rows.push([cell(kind), maybe(*agent), maybe(bytes.map(size)), state, cell(what)]);
        if let Some(why) = kept {
            rows.push(detail_row(styled(DIM, why)));
        }
    }
    table(["KIND", "AGENT", "SIZE", "STATE", "WHAT"], rows, "") + &lines([summary])
}
