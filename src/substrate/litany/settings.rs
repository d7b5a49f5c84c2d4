//! The files of a workspace's config that yog reads and changes.

use serde_yaml::{Mapping, Value};

use super::host::ConfigFiles;
use super::repo::Repo;
use super::{PIN_FOLDER, escape_model, unescape_model};
use crate::model::error::{Doing, Result};
use crate::model::limits::MOST_PAGE_BYTES;
use crate::model::name::{ConfigName, RoleName};
use crate::model::prompts::PROMPTS;
use crate::model::provider::{ModelChoice, Role};

const PROVIDERS: &str = "providers.yaml";
const WORKFLOW: &str = "workflow.yaml";
const MANIFEST: &str = "manifest.yaml";
/// A role's list of tools, as people write it and as litany reads it.
const TOOLS: &str = "tools";
/// The key under which yog stores that list. litany would run git twice a step for each tool that it saw granted.
const GRANTED: &str = "granted";

/// A config's settings, as read and as changed since.
pub struct Settings {
    /// `providers.yaml`, `workflow.yaml` and `manifest.yaml`, in that order.
    files: [File; 3],
    /// yog's system prompts, for the roles that still have an earlier stock one.
    prompts: ConfigFiles,
}

struct File {
    name: &'static str,
    read: Mapping,
    now: Mapping,
}

impl Settings {
    pub fn read(repo: &Repo, config: &ConfigName) -> Result<Self> {
        Self::read_with(repo, config, &ConfigFiles::new())
    }

    /// The settings that the config would have with `written` in place of its own files.
    pub fn read_with(repo: &Repo, config: &ConfigName, written: &ConfigFiles) -> Result<Self> {
        let text = |name: &str| -> Result<String> {
            let text = written.get(name).cloned().map_or_else(|| repo.config_file(config, name), |text| Ok(Some(text)));
            Ok(text?.unwrap_or_default())
        };
        let file = |name: &'static str| -> Result<File> {
            let read = parse(name, &text(name)?)?;
            Ok(File { name, now: read.clone(), read })
        };
        let mut prompts = ConfigFiles::new();
        for prompt in &PROMPTS {
            if prompt.replaces(&text(prompt.file)?) {
                prompts.insert(prompt.file.into(), prompt.text.into());
            }
        }
        Ok(Self { files: [file(PROVIDERS)?, file(WORKFLOW)?, file(MANIFEST)?], prompts })
    }

    pub fn roles(&self) -> Vec<Role> {
        roles_in(&self.files[0].now)
    }

    /// Gives each role the model that `choose` picks for it, if it picks one.
    pub fn assign_models<'a>(&mut self, choose: impl Fn(&RoleName) -> Option<&'a ModelChoice>) {
        for (name, role) in roles_of(&mut self.files[0].now) {
            let Some(choice) = name.parse().ok().and_then(|name| choose(&name)) else { continue };
            role.insert("provider".into(), choice.provider.as_str().into());
            role.insert("model".into(), escape_model(&choice.model).into());
            if let Some(tokens) = choice.max_output_tokens {
                role.insert("max_output_tokens".into(), tokens.into());
            }
            match choice.effort {
                Some(effort) => role.insert("effort".into(), effort.as_str().into()),
                None => role.remove("effort"),
            };
        }
    }

    /// Finds the mistakes that would stop every agent. litany commits them, and complains only at the next step.
    pub fn check(&self) -> Result<(), String> {
        for (file, key) in self.files.iter().zip(["roles", "events", "roles"]) {
            if !file.now.get(key).is_some_and(Value::is_mapping) {
                return Err(format!("{} needs a mapping `{key}`", file.name));
            }
        }
        if self.files[0].now["roles"].as_mapping().map(Mapping::len) != Some(self.roles().len()) {
            return Err(format!("every role in {PROVIDERS} needs a `provider` and a `model`"));
        }
        Ok(())
    }

    /// Changes what yog cannot run agents with, and nothing else.
    pub fn make_safe(&mut self) {
        let [providers, workflow, manifest] = self.files.each_mut().map(|file| &mut file.now);
        if let Some(events) = workflow.get_mut("events").and_then(Value::as_mapping_mut) {
            // A titler that repeats the title wedges the conversation, and its late reply undoes a stop.
            // `notify_ui` would raise attention for a stop that the operator asked for.
            let unwanted = [
                ("user_message", "dispatch(titler)"),
                ("titler_return", "land_response(title)"),
                ("branch_stopped", "notify_ui"),
                // A compactor takes entries out of the conversation. yog shortens only what the model is sent.
                ("worker_flush", "dispatch(compactor)"),
            ];
            for (event, action) in unwanted {
                if remove_item(events, event, action) == Some(0) {
                    events.remove(event);
                }
            }
        }
        if workflow.get("events").is_some_and(|events| events.get("worker_flush").is_none()) {
            workflow.remove("compaction");
        }
        // litany follows links in these files, even out of the repository. yog pins the instructions at the start
        // instead.
        workflow.insert("context_files".into(), Value::Sequence(Vec::new()));
        // yog judges each call as it gets it. litany would start a process for that, and sleep 50 ms before it looked.
        workflow.remove("tool_control");
        // yog sizes every tool result itself, and litany must not cut a page again.
        let uncut = ["head_bytes", "tail_bytes"].map(|key| (key.into(), MOST_PAGE_BYTES.into()));
        workflow.insert("tool_output".into(), Mapping::from_iter(uncut).into());
        for (_, role) in roles_of(providers) {
            // `python` runs code and calls tools past yog.
            remove_item(role, TOOLS, "python");
            rename(role, TOOLS, GRANTED);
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
        let changed = self.files.iter().filter(|file| file.now != file.read).map(text);
        changed.chain(self.prompts.clone().into_iter().map(Ok)).collect()
    }
}

/// The roles of the config at one commit.
pub(super) fn roles_at(repo: &Repo, commit: gix::ObjectId) -> Result<Vec<Role>> {
    Ok(roles_in(&parse(PROVIDERS, &repo.file(&repo.tree(commit)?, PROVIDERS)?.unwrap_or_default())?))
}

/// A config's file as people read and write it, with each role's list under `tools`.
pub fn as_written(path: &str, stored: String) -> String {
    let Some(mut providers) = parse(PROVIDERS, &stored).ok().filter(|_| path == PROVIDERS) else { return stored };
    let mut has_renamed = false;
    for (_, role) in roles_of(&mut providers) {
        has_renamed |= rename(role, GRANTED, TOOLS);
    }
    if has_renamed { serde_yaml::to_string(&providers).unwrap_or(stored) } else { stored }
}

fn parse(name: &str, text: &str) -> Result<Mapping> {
    let read: Option<Mapping> = serde_yaml::from_str(text).doing(format_args!("read the workspace's {name}"))?;
    Ok(read.unwrap_or_default())
}

fn roles_in(providers: &Mapping) -> Vec<Role> {
    let role = |(name, role): (&Value, &Value)| {
        Some(Role {
            role: name.as_str()?.parse().ok()?,
            choice: ModelChoice {
                provider: role["provider"].as_str()?.parse().ok()?,
                model: unescape_model(role["model"].as_str()?),
                max_output_tokens: role["max_output_tokens"].as_u64().and_then(|tokens| tokens.try_into().ok()),
                effort: serde_yaml::from_value(role["effort"].clone()).ok(),
            },
            tools: serde_yaml::from_value(role.get(TOOLS).unwrap_or(&role[GRANTED]).clone()).unwrap_or_default(),
        })
    };
    providers.get("roles").and_then(Value::as_mapping).into_iter().flatten().filter_map(role).collect()
}

/// Moves a value to another key, and says whether there was one.
fn rename(mapping: &mut Mapping, from: &str, to: &str) -> bool {
    let Some(value) = mapping.remove(from) else { return false };
    mapping.insert(to.into(), value);
    true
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
