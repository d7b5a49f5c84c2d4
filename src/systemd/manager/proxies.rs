//! The parts of `org.freedesktop.systemd1` that yog uses.
//!
//! Build each proxy with property caching off. A cache costs a match rule and a `GetAll`, and every tool call starts
//! a unit.

use zbus::{OwnedObjectPath, Result, Variant, proxy};

/// What systemd did to one link in a unit folder: the kind of change, the link and its target.
type LinkChange = (String, String, String);

#[proxy(
    interface = "org.freedesktop.systemd1.Manager",
    default_service = "org.freedesktop.systemd1",
    default_path = "/org/freedesktop/systemd1"
)]
pub trait Manager {
    /// Returns the job that starts the unit. The `auxiliary` units are made together with it.
    fn start_transient_unit(
        &self,
        name: &str,
        mode: &str,
        properties: &[(&str, Variant<'_>)],
        auxiliary: &[(&str, Vec<(&str, Variant<'_>)>)],
    ) -> Result<OwnedObjectPath>;

    fn stop_unit(&self, name: &str, mode: &str) -> Result<OwnedObjectPath>;

    fn restart_unit(&self, name: &str, mode: &str) -> Result<OwnedObjectPath>;

    /// Fails for a unit that is not loaded.
    fn get_unit(&self, name: &str) -> Result<OwnedObjectPath>;

    fn load_unit(&self, name: &str) -> Result<OwnedObjectPath>;

    /// Loads a unit, and keeps it loaded until the matching [`Self::unref_unit`] or the end of this connection.
    fn ref_unit(&self, name: &str) -> Result<()>;

    fn unref_unit(&self, name: &str) -> Result<()>;

    fn get_job(&self, id: u32) -> Result<OwnedObjectPath>;

    fn enable_unit_files(&self, files: &[&str], runtime: bool, force: bool) -> Result<(bool, Vec<LinkChange>)>;

    fn disable_unit_files(&self, files: &[&str], runtime: bool) -> Result<Vec<LinkChange>>;

    fn reload(&self) -> Result<()>;

    fn subscribe(&self) -> Result<()>;

    #[zbus(signal)]
    fn job_removed(&self, id: u32, job: OwnedObjectPath, unit: String, result: String) -> Result<()>;

    #[zbus(signal)]
    fn unit_removed(&self, name: String, unit: OwnedObjectPath) -> Result<()>;

    #[zbus(property(emits_changed_signal = "false"))]
    fn version(&self) -> Result<String>;

    #[zbus(property(emits_changed_signal = "false"))]
    fn environment(&self) -> Result<Vec<String>>;

    #[zbus(property(emits_changed_signal = "false"))]
    fn control_group(&self) -> Result<String>;
}

/// Callers read a unit's properties by name, so none is declared.
#[proxy(interface = "org.freedesktop.systemd1.Unit", default_service = "org.freedesktop.systemd1")]
pub trait Unit {}

#[proxy(interface = "org.freedesktop.systemd1.Service", default_service = "org.freedesktop.systemd1")]
pub trait Service {
    #[zbus(property(emits_changed_signal = "false"))]
    fn control_group(&self) -> Result<String>;
}
