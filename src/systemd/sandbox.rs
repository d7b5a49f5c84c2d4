//! The settings that confine a unit.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use zbus::Variant;

use super::unit::Properties;

pub const TURN_OFF: &str = "to run agents' commands without it, set `sandbox: {enabled: false}` in config.yaml";
/// systemd's statuses for a unit whose user namespace, network or mounts it could not set up.
pub const SETUP_FAILED: [i32; 3] = [217, 225, 226];

/// What a unit may reach. A path that is not listed can be read and not written. If two listed paths hold a file,
/// the longer one decides.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Sandbox {
    pub writable: Vec<PathBuf>,
    pub read_only: Vec<PathBuf>,
    pub hidden: Vec<PathBuf>,
    pub network: bool,
}

impl Sandbox {
    pub(super) fn properties(&self) -> Properties<'static> {
        // The dash lets a path go away between now and the unit's start.
        let paths = |paths: &[PathBuf]| {
            Variant::new(Vec::from_iter(
                paths.iter().filter(|path| path.exists()).map(|path| format!("-{}", path.display())),
            ))
        };
        vec![
            // A user manager can mount only in a user namespace.
            ("PrivateUsers", true.into()),
            ("ProtectSystem", "strict".into()),
            ("ProtectHome", "read-only".into()),
            // Without this, a process could leave its cgroup, and with it its limits and its agent's stop.
            ("ProtectControlGroups", true.into()),
            ("NoNewPrivileges", true.into()),
            ("PrivateNetwork", (!self.network).into()),
            ("ReadWritePaths", paths(&self.writable)),
            ("ReadOnlyPaths", paths(&self.read_only)),
            ("InaccessiblePaths", paths(&self.hidden)),
        ]
    }
}
