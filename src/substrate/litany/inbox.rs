//! Mail. litany's own `message` neither syncs nor knows a repeat, so yog stages a file and then moves it in.

use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::Layout;
use super::layout::names_in;
use super::summary::modified;
use super::transcript::{header_field, mail_part};
use crate::config::Workspace;
use crate::model::error::{Doing, Result};
use crate::model::facts::Mail;
use crate::model::handle::Handle;
use crate::model::name::AgentId;
use crate::model::time::Usec;
pub use crate::model::transcript::OPERATOR;
use crate::model::transcript::{Author, Part};

/// The sender name of a job's result is this, followed by the job's handle.
pub const JOB_SENDER: &str = "job-";

/// The name on the operator's letter that tells of an undo.
pub const UNDO_SENDER: &str = "yog-undo";

pub struct Letter<'a> {
    /// [`OPERATOR`] or an agent's id. An agent replies to whoever wrote last.
    pub sender: &'a str,
    /// The name that a reader sees in place of the sender.
    pub sender_name: Option<&'a str>,
    pub report: Option<Report<'a>>,
    pub text: &'a str,
}

/// How a child's turn has ended, in a letter to its parent. `tip` is the child's last commit.
#[derive(Clone, Copy)]
pub enum Report<'a> {
    Finished { tip: &'a str },
    Died { tip: &'a str },
}

/// Where a letter waits between being written and being delivered. It is on the inbox's file system.
fn staged(workspace: &Workspace, key: &str) -> PathBuf {
    workspace.path.join("outbox").join(key)
}

/// Writes a letter under `key`, durably.
pub fn stage(workspace: &Workspace, key: &str, letter: &Letter<'_>) -> Result<()> {
    let mut header = format!("---\nfrom: {}\n", letter.sender);
    if let Some(name) = letter.sender_name {
        header += &format!("from_name: {name}\n");
    }
    header += &format!("deposited_at: {:.0}\n", Usec::now().timestamp());
    match letter.report {
        Some(Report::Finished { tip }) => header += &format!("epitaph: final-response\nterminal_ref: {tip}\n"),
        Some(Report::Died { tip }) => header += &format!("epitaph: died\nterminal_ref: {tip}\n"),
        None => {}
    }
    let path = staged(workspace, key);
    let write = || {
        let folder = path.parent().expect("it is in the outbox");
        std::fs::create_dir_all(folder)?;
        let mut file = File::create(&path)?;
        write!(file, "{header}---\n{}", letter.text)?;
        file.sync_all()?;
        File::open(folder)?.sync_all()
    };
    write().doing(format_args!("write {}", path.display()))
}

/// Moves a staged letter into an inbox. One that is no longer staged was delivered before.
pub fn deliver(workspace: &Workspace, key: &str, sender: &str, agent: &AgentId) -> Result<()> {
    let inbox = workspace.inbox(agent);
    let what = format!("put mail into {}", inbox.display());
    std::fs::create_dir_all(&inbox).doing(&what)?;
    let highest = letters(&inbox).filter(|letter| letter.sender == sender).map(|letter| letter.number).max();
    for number in highest.unwrap_or(0) + 1.. {
        let target = inbox.join(format!("{sender}-{number:03}.md"));
        match renameat_with(CWD, staged(workspace, key), CWD, target, RenameFlags::NOREPLACE)
            .map_err(std::io::Error::from)
        {
            Err(taken) if taken.kind() == ErrorKind::AlreadyExists => {}
            Err(gone) if gone.kind() == ErrorKind::NotFound => break,
            moved => return moved.and_then(|()| File::open(&inbox)?.sync_all()).doing(&what),
        }
    }
    Ok(())
}

pub(super) struct Waiting {
    pub sender: String,
    pub number: u32,
    pub path: PathBuf,
}

pub(super) fn letters(inbox: &Path) -> impl Iterator<Item = Waiting> {
    names_in(inbox).filter_map(move |name| {
        let (sender, number) = name.strip_suffix(".md")?.rsplit_once('-').filter(|_| !name.starts_with('.'))?;
        Some(Waiting { sender: sender.to_owned(), number: number.parse().ok()?, path: inbox.join(&name) })
    })
}

/// Whether a letter should wake its agent. A child's notice that it was stopped should not, since that would undo the
/// stop. Nor should the news of an undo, which asks for nothing.
fn wakes(letter: &Waiting) -> bool {
    let mut start = Vec::new();
    let _ = File::open(&letter.path).and_then(|file| file.take(1024).read_to_end(&mut start));
    let start = String::from_utf8_lossy(&start);
    let mut header = start.lines().skip(1).take_while(|line| *line != "---");
    !header.any(|line| line == "epitaph: stopped" || line.strip_prefix("from_name: ") == Some(UNDO_SENDER))
}

/// The waiting mail that should wake the agent.
pub fn waiting(workspace: &Workspace, agent: &AgentId) -> Option<Mail> {
    let times: Vec<Usec> =
        letters(&workspace.inbox(agent)).filter(wakes).map(|letter| modified(&letter.path)).collect();
    Some(Mail { count: times.len() as u32, newest: times.into_iter().max()? })
}

fn oldest_first(workspace: &Workspace, agent: &AgentId) -> Vec<Waiting> {
    let mut letters: Vec<Waiting> = letters(&workspace.inbox(agent)).collect();
    letters.sort_by_cached_key(|letter| (modified(&letter.path), letter.number));
    letters
}

/// The waiting mail as parts, oldest first. They are numbered by their place in this list.
pub fn read(workspace: &Workspace, agent: &AgentId) -> Vec<Part> {
    // A driver may take a letter at any moment.
    let part = |(letter, number): (Waiting, u32)| {
        Some(mail_part(number, &letter.sender, &String::from_utf8_lossy(&std::fs::read(letter.path).ok()?)))
    };
    oldest_first(workspace, agent).into_iter().zip(1..).filter_map(part).collect()
}

/// The files of the waiting mail, oldest first.
pub fn files(workspace: &Workspace, agent: &AgentId) -> Vec<PathBuf> {
    oldest_first(workspace, agent).into_iter().map(|letter| letter.path).collect()
}

/// Reads a letter that has left its inbox, and says who wrote it.
pub fn read_letter(file: &Path) -> std::io::Result<(Author, Part)> {
    let text = String::from_utf8_lossy(&std::fs::read(file)?).into_owned();
    let sender = header_field(&text, "from").unwrap_or_default();
    Ok((if sender == OPERATOR { Author::Operator } else { Author::OtherSender }, mail_part(1, sender, &text)))
}

/// The text of the operator's first message that waits.
pub fn operators_message(workspace: &Workspace, agent: &AgentId) -> Option<String> {
    let inbox = workspace.inbox(agent);
    let first =
        letters(&inbox).filter(|letter| letter.sender == OPERATOR).filter(wakes).min_by_key(|own| own.number)?;
    Some(mail_part(1, OPERATOR, &String::from_utf8_lossy(&std::fs::read(first.path).ok()?)).text)
}

/// The name that a reader sees in place of a letter's sender.
fn sender_name(letter: &Waiting) -> Option<String> {
    header_field(&std::fs::read_to_string(&letter.path).ok()?, "from_name").map(str::to_owned)
}

pub fn has_jobs_result(workspace: &Workspace, agent: &AgentId) -> bool {
    letters(&workspace.inbox(agent)).any(|letter| sender_name(&letter).is_some_and(|name| name.starts_with(JOB_SENDER)))
}

/// Takes back a job's result. Only the agent's own driver may call this, since no other can be reading the inbox then.
pub fn withdraw_result(workspace: &Workspace, agent: &AgentId, job: Handle) -> Result<()> {
    let name = format!("{JOB_SENDER}{job}");
    for letter in letters(&workspace.inbox(agent)).filter(|letter| sender_name(letter).as_ref() == Some(&name)) {
        std::fs::remove_file(letter.path).doing("take back a letter")?;
    }
    Ok(())
}
