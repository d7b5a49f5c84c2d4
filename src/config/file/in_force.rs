//! Which settings are in force: the file's, or the last good ones while the file is bad or unfinished.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::sync::Mutex;

use super::Config;
use crate::config::Paths;
use crate::model::error::{Doing, Result, bail, error};

/// What yog goes by now.
pub enum InForce {
    File(Config),
    /// The file is not used, for the reason in `fault`.
    LastGood {
        config: Config,
        fault: String,
    },
    /// The file is not used, and there was no good one before it. No agent may start.
    Nothing {
        fault: String,
    },
}

impl InForce {
    /// The name of the copy of the last good file, in the state folder.
    pub const LAST_GOOD: &str = "config.last-good.yaml";

    /// Reads the file. Drivers call this too, so an edit reaches them with the server down.
    pub fn now(paths: &Paths) -> Self {
        let kept = std::fs::read_to_string(last_good_file(paths)).unwrap_or_default();
        match load(paths, &kept) {
            Ok(config) => Self::File(config),
            Err(fault) => match last_good(paths, &kept) {
                Some(config) => Self::LastGood { config, fault: fault.message },
                None => Self::Nothing { fault: fault.message },
            },
        }
    }

    /// Puts the file in force on the operator's word, even if it is empty or ends early.
    pub fn accept(paths: &Paths) -> Result<()> {
        let text = read(paths, "").and_then(|text| Config::parse(&text, paths).map(|_| text));
        let text =
            text.map_err(|fault| error!(InvalidArgs, "{}", Self::now(paths).trouble().unwrap_or(fault.message)))?;
        keep(paths, &text).doing("keep a copy of config.yaml")
    }

    /// Returns the settings. With nothing in force they are the defaults, and every tool call is held.
    pub fn config(self) -> Config {
        match self {
            Self::File(config) | Self::LastGood { config, .. } => config,
            Self::Nothing { .. } => Config::default(),
        }
    }

    /// Says what is wrong with the file, and what follows from that.
    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::File(_) => None,
            Self::LastGood { fault, .. } => Some(format!("{fault}; the last good settings stay in force")),
            Self::Nothing { fault } => Some(format!("{fault}; no agent starts until that is fixed")),
        }
    }

    /// Refuses to set an agent to work without the protections that the operator has tried to write down.
    pub fn require_some(&self) -> Result<()> {
        match (self, self.trouble()) {
            (Self::Nothing { .. }, Some(trouble)) => bail!(Refused, "{trouble}"),
            _ => Ok(()),
        }
    }
}

/// Returns the file's settings if they are good, and keeps a copy of a new text. `kept` is the last good text.
fn load(paths: &Paths, kept: &str) -> Result<Config> {
    let text = read(paths, kept)?;
    let config = parse_cached(paths, &text)?;
    if text != kept {
        if let Some(before) = last_good(paths, kept) {
            require_whole(paths, (&text, &config), (kept, &before))?;
        }
        // Without the copy the file is still good, so a full or read-only disk is no reason to refuse it.
        let _ = keep(paths, &text);
    }
    Ok(config)
}

/// Returns the settings in the `kept` copy of the last good file, if it has any.
fn last_good(paths: &Paths, kept: &str) -> Option<Config> {
    Config::parse(kept, paths).ok().filter(|_| !is_empty(kept))
}

/// Parses the text, unless it is the one that was parsed last. One tool call asks for the settings many times.
fn parse_cached(paths: &Paths, text: &str) -> Result<Config> {
    static LATEST: Mutex<Option<(String, Config)>> = Mutex::new(None);
    let latest = || LATEST.lock().expect("nothing panics under it");
    if let Some((known, config)) = &*latest()
        && known == text
    {
        return Ok(config.clone());
    }
    let config = Config::parse(text, paths)?;
    *latest() = Some((text.to_owned(), config.clone()));
    Ok(config)
}

/// Refuses a file that parses, but looks like what is left of the last good one after a save that did not finish.
fn require_whole(paths: &Paths, (text, config): (&str, &Config), (kept, before): (&str, &Config)) -> Result<()> {
    let file = paths.config_file();
    // A line that is cut short may mean something else, as `- ~/` does for `- ~/datasets`.
    let is_cut_short = |rest: &str| {
        let ends_its_line = rest.lines().next().is_none_or(|line| line.trim().is_empty());
        config != before && !(ends_its_line && config.only_opens_less_than(before))
    };
    let how = if !file.exists() {
        "the file is gone"
    } else if is_empty(text) {
        "the file is empty"
    } else if kept.strip_prefix(text.trim_end()).is_some_and(is_cut_short) {
        "the file ends here, without the rest of the last good one"
    } else {
        return Ok(());
    };
    let line = text.trim_end().lines().count().max(1);
    bail!(InvalidArgs, "{}:{line}: {how} (`yog reload` accepts that, if you mean it)", file.display())
}

/// Whether the text has no setting, but at most comments.
fn is_empty(text: &str) -> bool {
    matches!(serde_yaml::from_str(text.trim_start_matches('\u{feff}')), Ok(None::<serde::de::IgnoredAny>))
}

/// Reads the file. A missing one reads as empty. Unless it has the `known` text, nobody may be writing it.
fn read(paths: &Paths, known: &str) -> Result<String> {
    let path = paths.config_file();
    let what = format!("read {}", path.display());
    let mut file = match File::open(&path) {
        Err(missing) if missing.kind() == io::ErrorKind::NotFound => return Ok(String::new()),
        opened => opened.doing(&what)?,
    };
    let mut text = String::new();
    file.read_to_string(&mut text).doing(&what)?;
    if text != known && (is_being_written(&file) || std::fs::read_to_string(&path).doing(&what)? != text) {
        let line = text.lines().count().max(1);
        bail!(InvalidArgs, "{}:{line}: a program is still writing the file", path.display());
    }
    Ok(text)
}

/// Whether any process has the file open for writing. The kernel refuses a read lease exactly then.
fn is_being_written(file: &File) -> bool {
    const F_SETSIG: libc::c_int = 10;
    let fd = file.as_raw_fd();
    // SAFETY: these calls take only numbers, and the descriptor is open.
    unsafe {
        // A writer that comes during the lease causes a signal. The usual one would end this process.
        libc::fcntl(fd, F_SETSIG, libc::SIGURG);
        let is_refused = libc::fcntl(fd, libc::F_SETLEASE, libc::F_RDLCK) != 0;
        let is_busy = is_refused && io::Error::last_os_error().kind() == io::ErrorKind::WouldBlock;
        libc::fcntl(fd, libc::F_SETLEASE, libc::F_UNLCK);
        // NFS refuses every lease that its server has not delegated.
        is_busy && rustix::fs::fstatfs(file).is_ok_and(|disk| disk.f_type != rustix::fs::NFS_SUPER_MAGIC)
    }
}

fn keep(paths: &Paths, text: &str) -> io::Result<()> {
    let mut copy = tempfile::NamedTempFile::new_in(paths.state())?;
    copy.write_all(text.as_bytes())?;
    copy.persist(last_good_file(paths))?;
    Ok(())
}

fn last_good_file(paths: &Paths) -> PathBuf {
    paths.state().join(InForce::LAST_GOOD)
}
