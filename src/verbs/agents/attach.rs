//! Files that the operator gives an agent with its goal or with a message.

use std::io::Read;
use std::path::{Path, PathBuf};

use crate::context::Context;
use crate::job::confines;
use crate::job::content::{Content, TEXT};
use crate::job::picture::Picture;
use crate::model::error::{Doing, Result, bail, error};
use crate::model::handle::Handle;
use crate::model::image;
use crate::model::limits::{ATTACHMENT_BYTES, MOST_ATTACHMENTS};
use crate::model::text::{one_line, size};
use crate::store::blobs;

/// A text file up to this size is put into the message itself.
const INLINE_BYTES: usize = 16 << 10;

/// The files, read and checked. Nothing has been stored yet.
pub struct Attachments(Vec<Attachment>);

struct Attachment {
    name: String,
    bytes: Vec<u8>,
    media_type: &'static str,
    picture: Option<Picture>,
}

impl Attachments {
    /// Reads the files for an agent that works in `directory`.
    pub fn read(cx: &Context, directory: Option<&Path>, paths: &[PathBuf]) -> Result<Self> {
        if paths.len() > MOST_ATTACHMENTS {
            bail!(LimitExceeded, "{} files are attached, over the limit of {MOST_ATTACHMENTS}", paths.len());
        }
        let read = |path: &PathBuf| {
            read(cx, directory, path).map_err(|cause| error!(InvalidArgs, "cannot attach {path:?}: {cause}"))
        };
        paths.iter().map(read).collect::<Result<_>>().map(Self)
    }

    /// Keeps the files with the agent's conversation, and returns `text` followed by what the model is told of each.
    pub fn append_to(self, cx: &Context, agent: Handle, text: &str) -> Result<String> {
        let mut text = text.to_owned();
        for Attachment { name, bytes, media_type, picture } in self.0 {
            let shown = match picture {
                Some(picture) => format!("\n{}", picture.keep(&cx.paths, &cx.db, agent, &name)?),
                None if media_type == TEXT && bytes.len() <= INLINE_BYTES => {
                    format!("\n{}\n[end of {name}]", String::from_utf8_lossy(&bytes).trim_end())
                }
                None => String::new(),
            };
            let what = format!("{name}, {media_type}, {}", size(bytes.len() as u64));
            let handle = blobs::put_kept(&cx.paths, &cx.db, agent, bytes)?;
            let copy = blobs::path(&cx.paths, &cx.db.read(|db| blobs::get(db, handle))?.expect("it is kept"));
            text += &format!("\n\n[attached as {handle}: {what}; a read-only copy is {}]{shown}", copy.display());
        }
        Ok(text)
    }
}

fn read(cx: &Context, directory: Option<&Path>, path: &Path) -> Result<Attachment> {
    if path.is_relative() {
        bail!(InvalidArgs, "the path is relative; give the whole of it");
    }
    let real = path.canonicalize().map_err(|cause| error!(InvalidArgs, "{cause}"))?;
    if confines::hidden_paths(cx, directory).iter().any(|hidden| real.starts_with(hidden)) {
        bail!(Refused, "it is hidden from agents");
    }
    let metadata = real.metadata().doing("read it")?;
    if !metadata.is_file() {
        bail!(InvalidArgs, "it is not a regular file");
    }
    if metadata.len() > ATTACHMENT_BYTES {
        bail!(LimitExceeded, "it is {}, over the limit of {}", size(metadata.len()), size(ATTACHMENT_BYTES));
    }
    let mut bytes = Vec::new();
    std::fs::File::open(real).and_then(|file| file.take(ATTACHMENT_BYTES).read_to_end(&mut bytes)).doing("read it")?;
    let media_type = Content::from(bytes[..bytes.len().min(8 << 10)].to_vec()).media_type()?;
    let picture = image::is_picture(media_type).then(|| Picture::decode(bytes.clone())).transpose()?;
    let name = one_line(&path.file_name().unwrap_or_default().to_string_lossy(), 200);
    Ok(Attachment { name, bytes, media_type, picture })
}
