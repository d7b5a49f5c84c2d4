//! A workspace's bare repository, read with gix.

use std::collections::HashMap;

use gix::ObjectId;
use gix::bstr::ByteSlice;
use serde::{Deserialize, Serialize};

use super::Layout;
use crate::config::Workspace;
use crate::model::error::{Doing, Result, error};
use crate::model::files::File;
use crate::model::limits::REPLY_BYTES;
use crate::model::name::AgentId;
use crate::model::text::{head, one_line, quoted};

/// Where agents have their branches.
pub(super) const BRANCHES: &str = "refs/heads/agents/";
/// Where an agent's branch is while it is [packed](super::packing).
pub(super) const PACKED: &str = "refs/yog/packed/";

pub struct Repo(pub(super) gix::Repository);

/// The ids of the objects that an agent's marks point at.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct MarkIds {
    pub held: Option<String>,
    pub notify: Option<String>,
    pub conflicted: Option<String>,
    pub budget_exhausted: Option<String>,
}

/// The marks that bear on an agent's state, as folders of `refs/litany/`.
pub const MARK_KINDS: [&str; 4] = ["held", "notify", "conflicted", "budget-exhausted"];

impl Repo {
    pub fn open(workspace: &Workspace) -> Result<Self> {
        let options = gix::open::Options::isolated().open_path_as_is(true);
        gix::open_opts(workspace.git_dir(), options)
            .map(Self)
            .doing(format_args!("read the workspace {}", workspace.name))
    }

    /// Every agent that has a branch, sorted so that a parent comes before its children.
    pub fn agents(&self) -> Result<Vec<AgentId>> {
        let mut agents = [self.agents_in(BRANCHES)?, self.agents_in(PACKED)?].concat();
        // gix cannot list a ref file with nonsense in it, and that agent must show as damaged.
        let loose = super::layout::names_in(&self.0.git_dir().join(BRANCHES));
        agents.extend(loose.filter_map(|name| name.parse().ok()));
        agents.sort();
        agents.dedup();
        Ok(agents)
    }

    /// Lists the agents that have a ref in this folder.
    pub(super) fn agents_in(&self, folder: &str) -> Result<Vec<AgentId>> {
        Ok(self.refs_in(folder)?.into_iter().filter_map(|(name, _)| name.parse().ok()).collect())
    }

    /// The commit at the end of an agent's branch, or nothing if there is no such agent.
    pub fn tip(&self, agent: &AgentId) -> Result<Option<ObjectId>> {
        let branch = || self.target(&format!("{BRANCHES}{agent}"));
        if let Some(tip) = branch()? {
            return Ok(Some(tip));
        }
        // It may have been unpacked between the two looks.
        self.packed_tip(agent)?.map_or_else(branch, |tip| Ok(Some(tip)))
    }

    pub(super) fn packed_tip(&self, agent: &AgentId) -> Result<Option<ObjectId>> {
        self.target(&format!("{PACKED}{agent}"))
    }

    pub fn marks(&self) -> Result<HashMap<AgentId, MarkIds>> {
        let mut marks: HashMap<AgentId, MarkIds> = HashMap::new();
        for (at, kind) in MARK_KINDS.iter().enumerate() {
            for (name, id) in self.refs_in(&format!("refs/litany/{kind}/"))? {
                let Ok(agent) = name.parse() else { continue };
                let MarkIds { held, notify, conflicted, budget_exhausted } = marks.entry(agent).or_default();
                // These are in the order of `MARK_KINDS`.
                let fields = [held, notify, conflicted, budget_exhausted];
                *fields[at] = Some(id.to_string());
            }
        }
        Ok(marks)
    }

    /// What one mark points at. Some point at blobs, so none is peeled.
    pub fn mark(&self, kind: &str, agent: &AgentId) -> Result<Option<ObjectId>> {
        self.target(&format!("refs/litany/{kind}/{agent}"))
    }

    /// Every file of a commit, or just the one at `path` together with its text.
    pub fn files(&self, commit: ObjectId, path: Option<&str>) -> Result<Vec<File>> {
        let tree = self.tree(commit)?;
        if let Some(path) = path {
            let missing = || error!(NotFound, "there is no file {}; leave the path out to list them", quoted(path));
            let text = self.file(&tree, path)?.ok_or_else(missing)?;
            return Ok(vec![File {
                path: path.to_owned(),
                size: text.len() as u64,
                text: Some(head(&text, REPLY_BYTES).to_owned()),
            }]);
        }
        let mut files = Vec::new();
        for entry in
            tree.traverse().breadthfirst.files().doing("list the files")?.iter().filter(|entry| entry.mode.is_blob())
        {
            let size = self.0.find_header(entry.oid).doing("list the files")?.size();
            files.push(File { path: entry.filepath.to_string(), size, text: None });
        }
        Ok(files)
    }

    /// Whether litany has finished making an agent. Until its first commit, its branch shows another's files.
    /// An agent that cannot be read counts as made, so that it shows as damaged.
    pub fn is_made(&self, workspace: &Workspace, agent: &AgentId) -> bool {
        let Ok(tip) = self.tip(agent) else { return true };
        let is_own = |commit: gix::Commit<'_>| commit.message_raw_sloppy().contains_str(agent.as_str());
        let has_steps = || workspace.steps(agent).exists() || workspace.packed_steps(agent).exists();
        tip.is_some_and(|tip| has_steps() || self.0.find_commit(tip).map_or(true, is_own))
    }

    /// Where the agent's tools run, if not in its own worktree of the workspace.
    pub fn cwd(&self, agent: &AgentId) -> Option<std::path::PathBuf> {
        Some(self.text(self.mark("cwd", agent).ok()??).ok()?.trim().into())
    }

    pub fn name(&self, agent: &AgentId) -> Option<String> {
        let name = self.file(&self.tree(self.tip(agent).ok()??).ok()?, "name").ok()??;
        Some(one_line(&name, 100)).filter(|name| !name.is_empty())
    }

    pub(super) fn target(&self, name: &str) -> Result<Option<ObjectId>> {
        let reference = self.0.try_find_reference(name).doing(format_args!("read {name}"))?;
        Ok(reference.and_then(|reference| Some(reference.try_id()?.detach())))
    }

    pub(super) fn refs_in(&self, prefix: &str) -> Result<Vec<(String, ObjectId)>> {
        let platform = self.0.references().doing("read the refs")?;
        let entry = |reference: gix::Reference<'_>| {
            let name = reference.name().as_bstr().to_string();
            Some((name.strip_prefix(prefix)?.to_owned(), reference.try_id()?.detach()))
        };
        Ok(platform.prefixed(prefix).doing("read the refs")?.flatten().filter_map(entry).collect())
    }

    pub(super) fn tree(&self, commit: ObjectId) -> Result<gix::Tree<'_>> {
        self.0.find_commit(commit).and_then(|commit| commit.tree()).doing(format_args!("read commit {commit}"))
    }

    pub(super) fn file(&self, tree: &gix::Tree<'_>, path: &str) -> Result<Option<String>> {
        let entry = tree.lookup_entry_by_path(path).doing(format_args!("read {path}"))?;
        entry.filter(|entry| entry.mode().is_blob()).map(|entry| self.text(entry.object_id())).transpose()
    }

    /// The files directly in one folder of a tree.
    pub(super) fn folder(&self, tree: &gix::Tree<'_>, name: &str) -> Result<Vec<(String, ObjectId)>> {
        let Some(entry) = tree.find_entry(name) else { return Ok(Vec::new()) };
        let folder = self.0.find_tree(entry.object_id()).doing(format_args!("read {name}/"))?;
        let entries = folder.decode().doing(format_args!("read {name}/"))?.entries;
        Ok(entries
            .iter()
            .filter(|entry| entry.mode.is_blob())
            .map(|file| (file.filename.to_string(), file.oid.into()))
            .collect())
    }

    pub(super) fn text(&self, blob: ObjectId) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.0.find_blob(blob).doing(format_args!("read blob {blob}"))?.data).into_owned())
    }
}
