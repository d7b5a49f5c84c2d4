//! Adds to a program's conversation. Only the agent's driver does, so there is one writer at a time.
//!
//! A text is written before the line that points to it. So a crash at any moment leaves a conversation that can be
//! read, and the next writer drops what no line points to.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use serde::Serialize;

use super::log::{Entry, Event, Extent, Line, Log, Made};
use super::{EVENTS, FOLDER, Folder, INSTRUCTIONS, TEXTS};
use crate::config::Workspace;
use crate::conversation::FirstPrompt;
use crate::model::error::{Doing, Result, error};
use crate::model::name::AgentId;
use crate::model::text::{one_line, title};
use crate::model::time::Usec;
use crate::model::transcript::{Author, Part, PartKind};
use crate::substrate::git;
use crate::substrate::litany::inbox::{self, OPERATOR};

const WRITE: &str = "write the conversation";

/// How the program learns of an entry.
#[derive(Clone, Copy, PartialEq)]
pub enum Notify {
    /// It wrote the entry, or got it as the answer to a call.
    Never,
    ByPrompt,
}

pub struct Writer {
    pub folder: Folder,
    log: Log,
    workspace: Workspace,
    id: AgentId,
    texts: File,
    /// The file of the reply that is being written.
    live: Option<File>,
}

impl Writer {
    /// Makes a conversation with the goal as its first entry. It appears whole, or not at all.
    pub fn create(workspace: &Workspace, first: &FirstPrompt) -> Result<AgentId> {
        let what = "make the conversation";
        let id = AgentId::at(jiff::Timestamp::now());
        // A second try for this agent finds what a killed first one has left.
        let staging = workspace.path.join(FOLDER).join(format!(".new-{}", first.name));
        git::remove_folder(&staging);
        let folder = Folder(staging.clone());
        std::fs::create_dir_all(&folder.0).doing(what)?;
        std::fs::write(folder.0.join(INSTRUCTIONS), first.pins.join("\n\n")).doing(what)?;
        let mut writer = Self::with(workspace, &id, folder, Log::default())?;
        let made = Made { name: first.name.clone(), title: title(&first.goal), directory: first.directory.clone() };
        writer.add(Event::Made(made))?;
        writer.add_message(OPERATOR, &first.goal)?;
        writer.sync()?;
        File::open(staging.join(INSTRUCTIONS)).and_then(|file| file.sync_all()).doing(what)?;
        std::fs::rename(&staging, Folder::at(workspace, &id).0).doing(what)?;
        Ok(id)
    }

    /// Opens a conversation, and finishes whatever its last writer was cut short in.
    pub fn open(workspace: &Workspace, id: &AgentId) -> Result<Self> {
        let folder = Folder::of(workspace, id).ok_or_else(|| error!(NotFound, "its conversation is gone"))?;
        let log = folder.log()?;
        File::options()
            .write(true)
            .open(folder.0.join(EVENTS))
            .and_then(|file| file.set_len(log.length))
            .doing(WRITE)?;
        let mut writer = Self::with(workspace, id, folder, log)?;
        let next = writer.log.last_entry() + 1;
        if let Ok(bytes) = std::fs::read(writer.folder.live_file(next)) {
            let part = Part::new(0, 0, PartKind::Text, String::from_utf8_lossy(&bytes).into_owned());
            writer.add_entry(Author::Model, vec![part], Notify::Never)?;
        }
        if writer.letter_file(next).exists() {
            writer.add_letter(next)?;
        }
        let _ = std::fs::remove_file(writer.letter_file(next - 1));
        Ok(writer)
    }

    fn with(workspace: &Workspace, id: &AgentId, folder: Folder, log: Log) -> Result<Self> {
        let texts = File::options().create(true).append(true).open(folder.0.join(TEXTS)).doing(WRITE)?;
        Ok(Self { folder, log, workspace: workspace.clone(), id: id.clone(), texts, live: None })
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Adds a line. The file is closed each time, which is what tells the server to read it.
    pub fn add(&mut self, event: Event) -> Result<()> {
        let line = Line { at: Usec::now(), event };
        let bytes = json_line(&line).doing(WRITE)?;
        let mut file = File::options().create(true).append(true).open(self.folder.0.join(EVENTS)).doing(WRITE)?;
        if let Err(cause) = file.write_all(&bytes) {
            // A full disk may have taken half the line, and the next would be joined to that.
            let _ = file.set_len(self.log.length);
            return Err(cause).doing(WRITE);
        }
        self.log.length += bytes.len() as u64;
        self.log.take(line);
        Ok(())
    }

    /// Puts all that was written on the disk.
    pub fn sync(&self) -> Result<()> {
        self.texts.sync_data().and_then(|()| File::open(self.folder.0.join(EVENTS))?.sync_data()).doing(WRITE)
    }

    pub fn store(&mut self, value: &impl Serialize) -> Result<Extent> {
        let bytes = json_line(value).doing(WRITE)?;
        let offset = self.texts.metadata().doing(WRITE)?.len();
        self.texts.write_all(&bytes).doing(WRITE)?;
        Ok(Extent { offset, bytes: bytes.len() as u64 })
    }

    /// Adds an entry, and numbers its parts.
    pub fn add_entry(&mut self, author: Author, mut parts: Vec<Part>, notify: Notify) -> Result<()> {
        let number = self.log.last_entry() + 1;
        for (part, block) in parts.iter_mut().zip(1..) {
            part.part = format!("{number}.{block}");
        }
        let said = parts.iter().rfind(|part| part.kind == PartKind::Text && !part.text.trim().is_empty());
        let entry = Entry {
            author,
            said: said.map(|part| one_line(&part.text, 200)),
            call: parts.iter().find_map(|part| part.call.clone()),
            tool: parts.iter().find_map(Part::as_open_tool),
            is_for_prompt: notify == Notify::ByPrompt,
            parts: self.store(&parts)?,
        };
        self.add(Event::Entry(entry))?;
        self.live = None;
        let _ = std::fs::remove_file(self.folder.live_file(number));
        Ok(())
    }

    /// Adds a message of the operator's or of yog's own.
    pub fn add_message(&mut self, from: &str, text: &str) -> Result<()> {
        let author = if from == OPERATOR { Author::Operator } else { Author::OtherSender };
        let part = Part { from: Some(from.to_owned()), ..Part::new(0, 0, PartKind::Message, text.to_owned()) };
        self.add_entry(author, vec![part], Notify::ByPrompt)
    }

    /// Shows followers more of the reply that will be the next entry.
    pub fn add_live(&mut self, text: &str) -> Result<()> {
        let file = match &mut self.live {
            Some(file) => file,
            none => none.insert(File::create(self.folder.live_file(self.log.last_entry() + 1)).doing(WRITE)?),
        };
        file.write_all(text.as_bytes()).doing(WRITE)
    }

    /// Makes an entry of each letter in the inbox, exactly once.
    pub fn take_mail(&mut self) -> Result<()> {
        for letter in inbox::files(&self.workspace, &self.id) {
            // Under this name, the next writer can tell whether the letter became its entry.
            let number = self.log.last_entry() + 1;
            std::fs::rename(letter, self.letter_file(number)).doing("take a letter")?;
            self.add_letter(number)?;
        }
        Ok(())
    }

    fn add_letter(&mut self, number: u32) -> Result<()> {
        let file = self.letter_file(number);
        let (author, part) = inbox::read_letter(&file).doing("read a letter")?;
        self.add_entry(author, vec![part], Notify::ByPrompt)?;
        self.sync()?;
        std::fs::remove_file(file).doing("take a letter")
    }

    fn letter_file(&self, entry: u32) -> PathBuf {
        self.folder.0.join(format!("letter.{entry}"))
    }
}

fn json_line(value: &impl Serialize) -> io::Result<Vec<u8>> {
    let mut bytes = serde_json::to_vec(value)?;
    bytes.push(b'\n');
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn conversation(top: &std::path::Path) -> (Workspace, AgentId) {
        let workspace = Workspace { name: "home".parse().unwrap(), path: top.to_owned() };
        let (goal, name) = ("Fix it".into(), "fixer".into());
        let first = FirstPrompt { goal, name, role: None, from: None, directory: "/".into(), pins: Vec::new() };
        let id = Writer::create(&workspace, &first).unwrap();
        (workspace, id)
    }

    fn texts(writer: &Writer) -> Vec<String> {
        let text = |(entry, _): &(Entry, _)| writer.folder.read::<Vec<Part>>(entry.parts).unwrap().remove(0).text;
        writer.folder.log().unwrap().entries.iter().map(text).collect()
    }

    #[test]
    fn a_log_that_is_torn_anywhere_in_its_last_line_goes_on_without_that_line() {
        let top = tempfile::tempdir().unwrap();
        let (workspace, id) = conversation(top.path());
        let mut writer = Writer::open(&workspace, &id).unwrap();
        let (file, whole) = (writer.folder.0.join(EVENTS), writer.log.length as usize);
        writer.add_message("yog", "torn").unwrap();
        let bytes = std::fs::read(&file).unwrap();
        for end in whole..bytes.len() {
            std::fs::write(&file, &bytes[..end]).unwrap();
            let mut writer = Writer::open(&workspace, &id).unwrap();
            writer.add_message("yog", "next").unwrap();
            assert_eq!(texts(&writer), ["Fix it", "next"]);
        }
    }

    #[test]
    fn a_letter_becomes_one_entry_wherever_its_taking_is_cut_short() {
        let top = tempfile::tempdir().unwrap();
        let (workspace, id) = conversation(top.path());
        let letter = Writer::open(&workspace, &id).unwrap().letter_file(2);
        // The first time it has no entry yet, and the second time it has one.
        for _ in 0..2 {
            std::fs::write(&letter, "---\nfrom: user\n---\nAlso this").unwrap();
            assert_eq!(texts(&Writer::open(&workspace, &id).unwrap()), ["Fix it", "Also this"]);
            assert!(!letter.exists());
        }
    }

    #[test]
    fn the_text_that_a_dead_driver_had_streamed_is_kept() {
        let top = tempfile::tempdir().unwrap();
        let (workspace, id) = conversation(top.path());
        Writer::open(&workspace, &id).unwrap().add_live("Half a rep").unwrap();
        assert_eq!(texts(&Writer::open(&workspace, &id).unwrap()), ["Fix it", "Half a rep"]);
    }
}
