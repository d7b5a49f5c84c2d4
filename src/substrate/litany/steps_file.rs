//! A conversation's folder of steps, packed into one file.
//!
//! The first line is the steps' [`Tally`]. One zstd frame follows, with a line for each [`Item`] and then its contents.
//! Each step repeats most of the one before, so the frame is little larger than the conversation's text compressed.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::layout::SENT;
use super::summary::Tally;
use crate::substrate::sent::{self, Sent};

/// A higher level takes longer to set up than a short conversation takes to pack.
const LEVEL: i32 = 6;
/// zstd may look back 32 MiB, which reaches the step before.
const WINDOW_LOG: u32 = 25;

#[derive(Serialize, Deserialize)]
struct Item {
    path: PathBuf,
    kind: Kind,
    bytes: u64,
    modified: SystemTime,
}

#[derive(Serialize, Deserialize)]
enum Kind {
    Folder,
    File,
    /// What a provider was sent. It is here uncompressed, so that it can share its text with the other files.
    Sent {
        step: u32,
        last_entry: u32,
    },
}

/// The latest body that has been passed, and its step.
#[derive(Default)]
struct Latest(Option<(u32, Vec<u8>)>);

impl Latest {
    fn take_if_before(&mut self, step: u32) -> Option<Vec<u8>> {
        self.0.take().filter(|(own, _)| own + 1 == step).map(|(_, body)| body)
    }
}

pub fn write(folder: &Path, tally: &Tally, mut file: &File) -> io::Result<()> {
    write_line(&mut file, tally)?;
    let mut frame = zstd::Encoder::new(file, LEVEL)?;
    frame.window_log(WINDOW_LOG)?;
    frame.long_distance_matching(true)?;
    frame.include_checksum(true)?;
    write_below(folder, Path::new(""), &mut frame, &mut Latest::default())?;
    frame.finish()?.sync_all()
}

fn write_below(top: &Path, folder: &Path, out: &mut impl Write, latest: &mut Latest) -> io::Result<()> {
    let mut entries = std::fs::read_dir(top.join(folder))?.collect::<io::Result<Vec<_>>>()?;
    // Step 1000 comes after step 999.
    entries.sort_by_cached_key(|entry| (entry.file_name().len(), entry.file_name()));
    for entry in entries {
        let (path, about) = (folder.join(entry.file_name()), entry.metadata()?);
        let (kind, contents) = if about.is_dir() { (Kind::Folder, Vec::new()) } else { read(top, &path, latest)? };
        write_line(out, &Item { path: path.clone(), kind, bytes: contents.len() as u64, modified: about.modified()? })?;
        out.write_all(&contents)?;
        if about.is_dir() {
            write_below(top, &path, out, latest)?;
        }
    }
    Ok(())
}

fn read(top: &Path, path: &Path, latest: &mut Latest) -> io::Result<(Kind, Vec<u8>)> {
    let contents = std::fs::read(top.join(path))?;
    let step = path.parent().and_then(|folder| folder.to_str()?.parse().ok()).filter(|_| path.ends_with(SENT));
    let Some(step) = step else { return Ok((Kind::File, contents)) };
    // A damaged body is kept as it is.
    let Ok(Sent { body, last_entry }) = sent::decode(&contents, || Ok(latest.take_if_before(step))) else {
        return Ok((Kind::File, contents));
    };
    latest.0 = Some((step, body.clone()));
    Ok((Kind::Sent { step, last_entry }, body))
}

pub fn tally(file: &Path) -> io::Result<Tally> {
    read_line(&mut BufReader::with_capacity(1024, File::open(file)?))?.ok_or(io::ErrorKind::UnexpectedEof.into())
}

/// Writes the steps into an empty folder.
pub fn unpack(file: &Path, folder: &Path) -> io::Result<()> {
    let mut file = BufReader::new(File::open(file)?);
    read_line::<Tally>(&mut file)?;
    let mut frame = BufReader::new(zstd::Decoder::with_buffer(file)?);
    let mut latest = Latest::default();
    while let Some(Item { path, kind, bytes, modified }) = read_line(&mut frame)? {
        if !path.components().all(|part| matches!(part, Component::Normal(_))) {
            return Err(io::ErrorKind::InvalidFilename.into());
        }
        let mut contents = Vec::new();
        frame.by_ref().take(bytes).read_to_end(&mut contents)?;
        let contents = match kind {
            Kind::Folder => {
                std::fs::create_dir(folder.join(path))?;
                continue;
            }
            Kind::File => contents,
            Kind::Sent { step, last_entry } => {
                let encoded = sent::encode(step, &contents, last_entry, || latest.take_if_before(step))?;
                latest.0 = Some((step, contents));
                encoded
            }
        };
        let mut made = File::create_new(folder.join(path))?;
        made.write_all(&contents)?;
        // A step's times are those of its files.
        made.set_modified(modified)?;
    }
    Ok(())
}

fn write_line(out: &mut impl Write, value: &impl Serialize) -> io::Result<()> {
    out.write_all(&[serde_json::to_vec(value)?, b"\n".to_vec()].concat())
}

fn read_line<T: DeserializeOwned>(from: &mut impl BufRead) -> io::Result<Option<T>> {
    from.lines().next().map(|line| Ok(serde_json::from_str(&line?)?)).transpose()
}
