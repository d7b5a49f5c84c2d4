//! Getting yog's copy of an embedding model, from a model hub or from a folder.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use reqwest::StatusCode;
use reqwest::blocking::Client;
use sha2::{Digest, Sha256};

use super::{Encoder, TOKENIZER, WEIGHTS};
use crate::config::process;
use crate::model::error::{Doing, Error, Result, bail};
use crate::model::limits::{MODEL_FILE_BYTES, WORD_BYTES};
use crate::model::lookup::EmbeddingModel;
use crate::model::text::{quoted, size};

/// The variable by which Hugging Face's own clients are pointed at another hub.
pub const HUB_VARIABLE: &str = "HF_ENDPOINT";
const HUB: &str = "https://huggingface.co";
/// Where a model keeps its weights, in the order of preference. The quantised ones are a quarter of the size.
const PLACES_OF_WEIGHTS: [&str; 4] = ["onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", WEIGHTS];
/// How long the hub may send nothing.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub enum Source {
    Folder(PathBuf),
    /// `OWNER/NAME`
    Hub(String),
}

impl FromStr for Source {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_name = |part: &str| {
            part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        match text.split_once('/') {
            Some(("", _)) if Path::new(text).is_dir() => Ok(Self::Folder(text.into())),
            Some(("", _)) => bail!(NotFound, "there is no folder {}", quoted(text)),
            // Its own repository has no quantised weights for every processor.
            _ if text == "sentence-transformers/all-MiniLM-L6-v2" => Ok(Self::Hub(EmbeddingModel::USUAL.into())),
            Some((owner, name)) if is_name(owner) && is_name(name) && text.len() <= WORD_BYTES => {
                Ok(Self::Hub(text.into()))
            }
            _ => bail!(
                InvalidArgs,
                "{} is neither a folder nor a model's name on the hub, such as {}",
                quoted(text),
                EmbeddingModel::USUAL
            ),
        }
    }
}

impl Source {
    /// Copies the model into an empty folder and tries it out. Returns the digest of its files.
    pub fn fetch(&self, folder: &Path) -> Result<String> {
        let mut digest = Sha256::new();
        for (places, name) in [(&[TOKENIZER][..], TOKENIZER), (&PLACES_OF_WEIGHTS, WEIGHTS)] {
            let source = self.open_first(places)?;
            let (what, path) = (format!("copy {name} from {self}"), folder.join(name));
            let mut copy = File::create(&path).doing(&what)?;
            if io::copy(&mut source.take(MODEL_FILE_BYTES + 1), &mut copy).doing(&what)? > MODEL_FILE_BYTES {
                bail!(LimitExceeded, "{name} of {self} is over the limit of {}", size(MODEL_FILE_BYTES));
            }
            copy.sync_all().doing(&what)?;
            io::copy(&mut File::open(&path).doing(&what)?, &mut digest).doing(&what)?;
        }
        Encoder::load(folder)?.encode("A first sentence.")?;
        Ok(format!("{:.16x}", digest.finalize()))
    }

    /// Opens the first of these files that the model has.
    fn open_first(&self, places: &[&str]) -> Result<Box<dyn Read>> {
        for place in places {
            if let Some(file) = self.open(place)? {
                return Ok(file);
            }
        }
        bail!(
            NotFound,
            "found no {} in {self}; name a sentence embedding model in ONNX form, such as {}",
            places.join(" or "),
            EmbeddingModel::USUAL
        )
    }

    /// Returns `None` if the model has no such file.
    fn open(&self, file: &str) -> Result<Option<Box<dyn Read>>> {
        match self {
            Self::Folder(folder) if !folder.join(file).is_file() => Ok(None),
            Self::Folder(folder) => {
                Ok(Some(Box::new(File::open(folder.join(file)).doing(format_args!("read {file} in {self}"))?)))
            }
            Self::Hub(name) => {
                let hub = process::variable(HUB_VARIABLE).unwrap_or_else(|| HUB.into());
                let url = format!("{}/{name}/resolve/main/{file}", hub.trim_end_matches('/'));
                let client = Client::builder().user_agent(concat!("yog/", env!("CARGO_PKG_VERSION"))).timeout(SILENCE);
                let what = format!("fetch {file} of {name}");
                let response = client.build().and_then(|client| client.get(url).send()).doing(&what)?;
                match response.status() {
                    // To a caller who has not signed in, the hub says 401 of a model that does not exist.
                    StatusCode::NOT_FOUND | StatusCode::UNAUTHORIZED => Ok(None),
                    _ => Ok(Some(Box::new(response.error_for_status().doing(&what)?))),
                }
            }
        }
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Hub(name) => f.write_str(name),
        }
    }
}
