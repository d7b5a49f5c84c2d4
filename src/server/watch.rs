//! The inotify watches: a fixed few for each workspace, and two for each running agent.

use std::collections::HashMap;
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use inotify::{EventMask, Inotify, WatchDescriptor, WatchMask};

use crate::config::{Paths, Workspace};
use crate::conversation::watch::{self, ENTRIES};
use crate::model::handle::Handle;
use crate::model::name::WorkspaceName;
use crate::substrate::balls::{self, Project};

/// What a watched folder is, and so what an event in it means.
#[derive(Debug, Clone, PartialEq)]
pub enum Folder {
    /// The ops log, the last good settings, and the file that is touched when the database changes.
    State,
    /// Holds `config.yaml`, the file that it links to, or a folder on the way there.
    Settings,
    Workspaces,
    /// One of a workspace's folders that show a change to a conversation.
    Conversations(WorkspaceName, watch::Folder),
    /// A running agent's steps, or its latest step.
    Running(Handle),
    /// Where balls makes a folder for each project, or one on the way there.
    Backlogs,
    /// Holds the ref of a project's backlog, or of the branch that its tasks deliver to.
    Refs(PathBuf),
}

pub enum Change {
    In {
        folder: Folder,
        name: String,
        mask: EventMask,
    },
    /// The kernel's queue was full, and events were dropped.
    Overflow,
}

pub struct Watches {
    inotify: Inotify,
    folders: HashMap<WatchDescriptor, Folder>,
    running: HashMap<PathBuf, WatchDescriptor>,
}

impl Watches {
    pub fn new() -> io::Result<Self> {
        Ok(Self { inotify: Inotify::init()?, folders: HashMap::new(), running: HashMap::new() })
    }

    pub fn fd(&self) -> BorrowedFd<'_> {
        self.inotify.as_fd()
    }

    pub fn watch_top(&mut self, paths: &Paths) -> io::Result<()> {
        self.add(&paths.state(), WatchMask::CLOSE_WRITE | WatchMask::MOVED_TO, Folder::State)?;
        self.add(&paths.workspaces(), ENTRIES, Folder::Workspaces).map(drop)
    }

    /// Watches `config.yaml`, wherever it is, and whether or not it is there yet.
    pub fn watch_settings(&mut self, paths: &Paths) -> io::Result<()> {
        let file = paths.config_file();
        let real = file.canonicalize().unwrap_or_else(|_| file.clone());
        let nearest = file.ancestors().skip(1).find(|folder| folder.is_dir());
        for folder in [nearest, real.parent()].into_iter().flatten() {
            self.add(folder, ENTRIES | WatchMask::CLOSE_WRITE, Folder::Settings)?;
        }
        Ok(())
    }

    /// Watches balls' folders for new projects, including those that are still being set up and those that balls has
    /// yet to make a folder for.
    pub fn watch_backlogs(&mut self, paths: &Paths) -> io::Result<()> {
        let clones = balls::clones(paths);
        let projects = std::fs::read_dir(&clones).into_iter().flatten().flatten().map(|folder| folder.path());
        for folder in clones.ancestors().take(3).map(Path::to_owned).chain(projects) {
            self.add(&folder, WatchMask::CREATE | WatchMask::MOVED_TO, Folder::Backlogs)?;
        }
        Ok(())
    }

    pub fn watch_project(&mut self, project: &Project) -> io::Result<()> {
        let mask = WatchMask::CREATE | WatchMask::MOVED_TO;
        for folder in project.ref_folders() {
            self.add(&folder, mask, Folder::Refs(project.top.clone()))?;
        }
        Ok(())
    }

    pub fn watch_workspace(&mut self, workspace: &Workspace) -> io::Result<()> {
        for (path, mask, folder) in watch::folders(workspace) {
            self.add(&path, mask, Folder::Conversations(workspace.name.clone(), folder))?;
        }
        Ok(())
    }

    /// Watches exactly these folders of running agents. Returns the agents that got a new watch.
    pub fn watch_running(&mut self, wanted: HashMap<PathBuf, Handle>) -> io::Result<Vec<Handle>> {
        for (_, watch) in self.running.extract_if(|path, _| !wanted.contains_key(path)) {
            // The kernel has already dropped the watch of a folder that was deleted.
            let _ = self.inotify.watches().remove(watch);
        }
        let mut newly = Vec::new();
        for (path, agent) in wanted {
            let mask = ENTRIES | WatchMask::MODIFY | WatchMask::CLOSE_WRITE;
            if !self.running.contains_key(&path)
                && let Some(watch) = self.add(&path, mask, Folder::Running(agent))?
            {
                self.running.insert(path, watch);
                newly.push(agent);
            }
        }
        Ok(newly)
    }

    /// Watches a folder. One that is not there yet is no error.
    fn add(&mut self, path: &Path, mask: WatchMask, folder: Folder) -> io::Result<Option<WatchDescriptor>> {
        match self.inotify.watches().add(path, mask | WatchMask::ONLYDIR) {
            Ok(watch) => {
                self.folders.insert(watch.clone(), folder);
                Ok(Some(watch))
            }
            Err(limit) if matches!(limit.kind(), io::ErrorKind::StorageFull | io::ErrorKind::OutOfMemory) => Err(limit),
            Err(_) => Ok(None),
        }
    }

    /// Takes the events that wait now.
    pub fn drain(&mut self) -> Vec<Change> {
        let mut changes = Vec::new();
        let mut buffer = [0; 16 << 10];
        while let Ok(events) = self.inotify.read_events(&mut buffer) {
            for event in events {
                if event.mask.contains(EventMask::Q_OVERFLOW) {
                    changes.push(Change::Overflow);
                } else if event.mask.contains(EventMask::IGNORED) {
                    self.folders.remove(&event.wd);
                } else if let (Some(folder), Some(name)) = (self.folders.get(&event.wd), event.name) {
                    changes.push(Change::In {
                        folder: folder.clone(),
                        name: name.to_string_lossy().into_owned(),
                        mask: event.mask,
                    });
                }
            }
        }
        changes
    }
}
