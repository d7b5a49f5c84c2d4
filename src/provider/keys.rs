//! Provider keys, each in a file that only the user can read.

use std::io::Write;
use std::path::Path;

use crate::config::Paths;
use crate::model::error::{Doing, Result, bail};
use crate::model::limits::{KEY_BYTES, require_text};
use crate::model::provider::{Key, Provider};
use crate::substrate::brazen::Endpoint;

/// Returns a key without the blanks that a paste or a pipe puts around it.
pub fn checked(key: Key) -> Result<Key> {
    let text = key.0.trim_start_matches('\u{feff}').trim();
    require_text("key", text, KEY_BYTES)?;
    if !text.bytes().all(|byte| byte.is_ascii_graphic()) {
        bail!(InvalidArgs, "the key has a blank, a line break or a character that is not ASCII; give the key alone");
    }
    Ok(Key(text.to_owned()))
}

pub fn write(path: &Path, key: &Key) -> Result<()> {
    let write = || {
        // A temporary file has mode 0600 from the start.
        let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
        file.write_all(key.0.as_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path).map_err(std::io::Error::from)
    };
    write().map(drop).doing(format_args!("store the key in {}", path.display()))
}

pub fn read(path: &Path) -> Result<Key> {
    let text = std::fs::read_to_string(path).doing(format_args!("read the key in {}", path.display()))?;
    Ok(Key(text.trim().to_owned()))
}

pub fn endpoint(provider: Provider) -> Result<Endpoint> {
    Ok(Endpoint { key: provider.key_file.as_deref().map(read).transpose()?, provider })
}

/// Returns every stored key, so that none is passed on to an agent under an innocent name.
pub fn all(paths: &Paths) -> Vec<String> {
    let files = std::fs::read_dir(paths.keys()).into_iter().flatten().flatten();
    files.filter_map(|file| read(&file.path()).ok()).map(|key| key.0).collect()
}
