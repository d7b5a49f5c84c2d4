//! The files of a workspace's config lineage that yog reads and changes.

use serde_yaml::{Mapping, Value};

use super::birth::PIN_FOLDER;
use super::host::ConfigFiles;
use super::repo::Repo;
use super::{escape_model, unescape_model};
use crate::config::{Paths, Shim};
use crate::model::error::{Doing, Result, error};
use crate::model::limits::MOST_PAGE_BYTES;
use crate::model::name::{LineageName, RoleName};
use crate::model::provider::{ModelChoice, Role};

const PROVIDERS: &str = "providers.yaml";
const WORKFLOW: &str = "workflow.yaml";
const MANIFEST: &str = "manifest.yaml";

/// A lineage's settings, as read and as changed since.
pub struct Settings {
    files: [File; 3],
}

struct File {
    name: &'static str,
    read: Mapping,
    now: Mapping,
}

impl Settings {
    pub fn read(repo: &Repo, lineage: &LineageName) -> Result<Self> {
        Self::read_with(repo, lineage, &ConfigFiles::new())
    }

    /// The settings that the lineage would have with `written` in place of its own files.
    pub fn read_with(repo: &Repo, lineage: &LineageName, written: &ConfigFiles) -> Result<Self> {
        let file = |name: &'static str| -> Result<File> {
            let text =
                written.get(name).cloned().map_or_else(|| repo.config_file(lineage, name), |text| Ok(Some(text)))?;
            let read: Option<Mapping> =
                serde_yaml::from_str(&text.unwrap_or_default()).doing(format_args!("read the workspace's {name}"))?;
            Ok(File { name, now: read.clone().unwrap_or_default(), read: read.unwrap_or_default() })
        };
        Ok(Self { files: [file(PROVIDERS)?, file(WORKFLOW)?, file(MANIFEST)?] })
    }

    pub fn roles(&self) -> Vec<Role> {
        let role = |(name, role): (&Value, &Value)| {
            Some(Role {
                role: name.as_str()?.parse().ok()?,
                choice: ModelChoice {
                    provider: role["provider"].as_str()?.parse().ok()?,
                    model: unescape_model(role["model"].as_str()?),
                    max_output_tokens: role["max_output_tokens"].as_u64().and_then(|tokens| tokens.try_into().ok()),
                },
                tools: serde_yaml::from_value(role["tools"].clone()).unwrap_or_default(),
            })
        };
        self.files[0].now.get("roles").and_then(Value::as_mapping).into_iter().flatten().filter_map(role).collect()
    }

    pub fn role(&self, name: &RoleName) -> Result<Role> {
        let roles = self.roles();
        roles.iter().find(|role| role.role == *name).cloned().ok_or_else(|| {
            let known: Vec<&str> = roles.iter().map(|role| role.role.as_str()).collect();
            error!(NotFound, "there is no role {name}; the roles are {}", known.join(", "))
        })
    }

    /// Gives each role the model that `choose` picks for it, if it picks one.
    pub fn assign_models<'a>(&mut self, choose: impl Fn(&RoleName) -> Option<&'a ModelChoice>) {
        for (name, role) in roles_of(&mut self.files[0].now) {
            let Some(choice) = name.parse().ok().and_then(|name| choose(&name)) else { continue };
            role.insert("provider".into(), choice.provider.as_str().into());
            role.insert("model".into(), escape_model(&choice.model).into());
            role.extend(choice.max_output_tokens.map(|tokens| ("max_output_tokens".into(), tokens.into())));
        }
    }

    /// Finds the mistakes that would stop every agent. litany commits them, and complains only at the next step.
    pub fn check(&self) -> Result<(), String> {
        for (file, key) in self.files.iter().zip(["roles", "events", "roles"]) {
            if !file.now.get(key).is_some_and(Value::is_mapping) {
                return Err(format!("{} needs a mapping `{key}`", file.name));
            }
        }
        match self.files[0].now["roles"].as_mapping().map(Mapping::len) == Some(self.roles().len()) {
            true => Ok(()),
            false => Err(format!("every role in {PROVIDERS} needs a `provider` and a `model`")),
        }
    }

    /// Changes what yog cannot run agents with, and nothing else.
    pub fn make_safe(&mut self, paths: &Paths) {
        let [providers, workflow, manifest] = self.files.each_mut().map(|file| &mut file.now);
        if let Some(events) = workflow.get_mut("events").and_then(Value::as_mapping_mut) {
            // A titler that repeats the title wedges the conversation, and its late reply undoes a stop.
            // `notify_ui` would raise attention for a stop that the operator asked for.
            let unwanted = [
                ("user_message", "dispatch(titler)"),
                ("titler_return", "land_response(title)"),
                ("branch_stopped", "notify_ui"),
            ];
            for (event, action) in unwanted {
                if remove_item(events, event, action) == Some(0) {
                    events.remove(event);
                }
            }
        }
        // litany follows links in these, out of the repository. Start pins the instructions instead.
        workflow.insert("context_files".into(), Value::Sequence(Vec::new()));
        let control = paths.shim(Shim::Control).display().to_string();
        workflow.insert("tool_control".into(), Mapping::from_iter([("command".into(), control.into())]).into());
        // yog sizes every tool result itself, and litany must not cut a page again.
        let uncut = ["head_bytes", "tail_bytes"].map(|key| (key.into(), MOST_PAGE_BYTES.into()));
        workflow.insert("tool_output".into(), Mapping::from_iter(uncut).into());
        for (_, role) in roles_of(providers) {
            // `python` runs code and calls tools past yog.
            remove_item(role, "tools", "python");
        }
        let pins = Value::from(format!("{PIN_FOLDER}/**"));
        for (_, role) in roles_of(manifest).filter(|(name, _)| !["compactor", "titler"].contains(name)) {
            let pinned = role.entry("pinned".into()).or_insert(Value::Sequence(Vec::new())).as_sequence_mut();
            if let Some(pinned) = pinned.filter(|pinned| !pinned.contains(&pins)) {
                pinned.push(pins.clone());
            }
        }
    }

    /// The files that now differ from what was read.
    pub fn changes(&self) -> Result<ConfigFiles> {
        let text = |File { name, now, .. }: &File| {
            Ok(((*name).to_owned(), serde_yaml::to_string(now).doing(format_args!("write the workspace's {name}"))?))
        };
        self.files.iter().filter(|file| file.now != file.read).map(text).collect()
    }
}

fn roles_of(file: &mut Mapping) -> impl Iterator<Item = (&str, &mut Mapping)> {
    let roles = file.get_mut("roles").and_then(Value::as_mapping_mut);
    roles.into_iter().flatten().filter_map(|(name, role)| Some((name.as_str()?, role.as_mapping_mut()?)))
}

/// Takes `item` out of the list under `key`, and returns how many items are left.
fn remove_item(mapping: &mut Mapping, key: &str, item: &str) -> Option<usize> {
    let list = mapping.get_mut(key)?.as_sequence_mut()?;
    list.retain(|listed| listed.as_str() != Some(item));
    Some(list.len())
}
