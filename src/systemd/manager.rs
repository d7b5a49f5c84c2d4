//! Calls to the user manager. They block, so that the verbs are the same code in the server and in a driver.

mod link;

use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use serde::Serialize;
use zbus::{Connection, DynamicType, Message, MessageStream, OwnedObjectPath, OwnedVariant};

use super::Service;
use super::cgroup::Cgroup;
use crate::config::{Paths, waits};
use crate::model::error::{Doing, Result, bail};
use link::is;

const NAME: &str = "org.freedesktop.systemd1";
const PATH: &str = "/org/freedesktop/systemd1";
const INTERFACE: &str = "org.freedesktop.systemd1.Manager";

pub struct Manager {
    address: String,
    connection: Mutex<Option<Connection>>,
}

impl Manager {
    /// Connects on first use, and again after the bus has been restarted.
    pub fn new(paths: &Paths) -> Self {
        let escape = |byte: &u8| format!("%{byte:02x}");
        let socket: String = paths.runtime.join("bus").as_os_str().as_encoded_bytes().iter().map(escape).collect();
        Self { address: format!("unix:path={socket}"), connection: Mutex::default() }
    }

    /// Returns once the service's program is running.
    pub fn start(&self, service: &Service) -> Result<()> {
        let start = async || {
            let mut slices = Vec::new();
            for slice in &service.slices {
                if !self.is_loaded(slice).await? {
                    slices.push((slice, service.slice_properties(slice)));
                }
            }
            self.run_job("StartTransientUnit", &service.name, &(&service.name, "replace", service.properties(), slices))
                .await
        };
        let started = async {
            let mut tries = 0;
            loop {
                match start().await {
                    // Another launch made one of the slices first.
                    Err(raced) if is(&raced, "UnitExists") && tries < 5 => tries += 1,
                    result => break result,
                }
            }
        };
        let result = waits::on(format_args!("systemd, to start {}", service.name), || zbus::block_on(started));
        match result.doing(format_args!("start {}", service.name))?.as_str() {
            // A stop that came at once cancels the start, and is no failure of it.
            "done" | "canceled" => Ok(()),
            result => bail!(
                Failed,
                "systemd could not run {} ({result}); see `journalctl --user -u {}`",
                service.command[0],
                service.name
            ),
        }
    }

    /// A timer that is set already stays as it is.
    pub fn set_timer(&self, timer: &super::Timer) -> Result<()> {
        let name = format!("{}.timer", timer.name);
        let service = vec![(format!("{}.service", timer.name), timer.service_properties())];
        match zbus::block_on(self.run_job("StartTransientUnit", &name, &(&name, "fail", timer.properties(), service))) {
            Err(set) if is(&set, "UnitExists") => Ok(()),
            result => result.map(drop).doing(format_args!("start {name}")),
        }
    }

    /// Stops the units side by side, and returns once their processes are gone and their exit hooks have run.
    pub fn stop(&self, units: &[String]) -> Result<()> {
        let stop = async |unit: &String| match self.run_job("StopUnit", unit, &(unit, "replace")).await {
            Err(gone) if is(&gone, "NoSuchUnit") => Ok(()),
            result => result.map(drop).doing(format_args!("stop {unit}")),
        };
        let stopped = || zbus::block_on(futures_util::future::join_all(units.iter().map(stop)));
        waits::on(format_args!("systemd, to stop {}", units.join(", ")), stopped).into_iter().collect()
    }

    /// Moves a child into a scope of its own, where it outlives this process's unit, but not `most`.
    pub fn adopt(&self, scope: &str, process: u32, most: Duration) -> Result<()> {
        let properties: super::unit::Properties<'_> = vec![
            ("PIDs", zbus::Variant::new(vec![process])),
            ("Slice", super::names::TOP_SLICE.into()),
            ("RuntimeMaxUSec", (most.as_micros() as u64).into()),
            ("CollectMode", "inactive-or-failed".into()),
        ];
        let others = Vec::<(&str, super::unit::Properties<'_>)>::new();
        zbus::block_on(self.run_job("StartTransientUnit", scope, &(scope, "fail", properties, others)))
            .map(drop)
            .doing(format_args!("start {scope}"))
    }

    /// Restarts a unit that has a unit file, and says whether it came up.
    pub fn restart(&self, unit: &str) -> Result<bool> {
        let result = zbus::block_on(self.run_job("RestartUnit", unit, &(unit, "replace")));
        Ok(result.doing(format_args!("start {unit}"))? == "done")
    }

    pub fn exists(&self, unit: &str) -> Result<bool> {
        zbus::block_on(self.is_loaded(unit)).doing("ask systemd for a unit")
    }

    /// Makes a unit file that was just written known, and starts it at every login.
    pub fn enable(&self, file: &Path) -> Result<()> {
        self.tell("EnableUnitFiles", &(vec![file.to_string_lossy()], false, true))?;
        self.reload_files()
    }

    pub fn disable(&self, unit: &str) -> Result<()> {
        self.tell("DisableUnitFiles", &(vec![unit], false))
    }

    /// Has the manager read its unit files again, and the bus its activation files.
    pub fn reload_files(&self) -> Result<()> {
        self.tell("Reload", &())?;
        let daemon = Some("org.freedesktop.DBus");
        let reload = async {
            self.connection().await?.call_method(daemon, "/org/freedesktop/DBus", daemon, "ReloadConfig", &()).await
        };
        zbus::block_on(reload).map(drop).doing("reload the session bus")
    }

    /// Calls a method whose reply says nothing.
    fn tell(&self, method: &str, body: &(impl Serialize + DynamicType)) -> Result<()> {
        zbus::block_on(self.call(method, body)).map(drop).doing(format_args!("call systemd's {method}"))
    }

    pub fn version(&self) -> Result<String> {
        self.property(PATH, INTERFACE, "Version")
    }

    /// A variable of the manager's own, which the session bus has too.
    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        let variables: Vec<String> = self.property(PATH, INTERFACE, "Environment")?;
        Ok(variables.iter().find_map(|variable| Some(variable.strip_prefix(name)?.strip_prefix('=')?.to_owned())))
    }

    /// The cgroup of a running service, or without one the manager's own.
    pub fn cgroup(&self, service: Option<&str>) -> Option<Cgroup> {
        let path: String = match service {
            Some(service) => {
                let unit: OwnedObjectPath =
                    zbus::block_on(self.call("GetUnit", &service)).ok()?.body().deserialize().ok()?;
                self.property(unit.as_str(), "org.freedesktop.systemd1.Service", "ControlGroup").ok()?
            }
            None => self.property(PATH, INTERFACE, "ControlGroup").ok()?,
        };
        (!path.is_empty()).then(|| Cgroup::at(&path))
    }

    /// Begins to stop a unit, and does not wait.
    pub fn begin_stop(&self, unit: &str) -> Result<()> {
        match zbus::block_on(self.call("StopUnit", &(unit, "replace"))) {
            Err(gone) if is(&gone, "NoSuchUnit") => Ok(()),
            result => result.map(drop).doing(format_args!("stop {unit}")),
        }
    }

    /// A text property of a unit, such as `ActiveState`.
    pub fn unit_property(&self, unit: &str, name: &str) -> Result<String> {
        let path = zbus::block_on(self.call("LoadUnit", &unit)).and_then(|reply| reply.body().deserialize());
        let path: OwnedObjectPath = path.doing(format_args!("ask systemd for {unit}"))?;
        self.property(path.as_str(), "org.freedesktop.systemd1.Unit", name)
    }

    fn property<T: TryFrom<OwnedVariant, Error = zbus::Error>>(
        &self,
        path: &str,
        interface: &str,
        name: &str,
    ) -> Result<T> {
        let read = async {
            let properties = Some("org.freedesktop.DBus.Properties");
            let reply = self
                .on_bus(async |bus| bus.call_method(Some(NAME), path, properties, "Get", &(interface, name)).await)
                .await?;
            T::try_from(reply.body().deserialize::<OwnedVariant>()?)
        };
        zbus::block_on(read).doing("reach the systemd user manager")
    }

    /// The names of yog's units as they go away, on a connection whose owner keeps reading them.
    pub async fn removed_units(bus: &Connection) -> Result<impl Stream<Item = String> + Unpin + use<>> {
        let subscribe = async {
            let signals = MessageStream::for_match_rule(Self::signal("UnitRemoved").build()?, bus, None).await?;
            bus.call_method(Some(NAME), PATH, Some(INTERFACE), "Subscribe", &()).await.map(|_| signals)
        };
        let name = |signal: zbus::Result<Message>| {
            let (unit, _): (String, OwnedObjectPath) = signal.ok()?.body().deserialize().ok()?;
            (unit.starts_with("yog-") && unit.ends_with(".service")).then_some(unit)
        };
        Ok(subscribe.await.doing("subscribe to systemd")?.filter_map(move |signal| std::future::ready(name(signal))))
    }
}
