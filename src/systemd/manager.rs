//! Calls to the user manager. They block, so that the verbs are the same code in the server and in a driver.

mod link;
mod proxies;

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Mutex;
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use zbus::fdo::DBusProxy;
use zbus::proxy::CacheProperties;
use zbus::{Connection, Message, MessageStream, Variant};

use super::cgroup::Cgroup;
use super::unit::Properties;
use super::{Helper, Service, Timer, names};
use crate::config::{Paths, waits};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use link::{is_error, manager_proxy, signal_rule};
use proxies::{ManagerProxy, ServiceProxy, UnitProxy, UnitRemoved};

/// How often a start is tried again because another launch made one of its slices first.
const MOST_SLICE_RACES: u32 = 5;

const REACH: &str = "reach the systemd user manager";

pub struct Manager {
    address: String,
    connection: Mutex<Option<Connection>>,
}

impl Manager {
    /// The manager connects on first use, and again after the bus has been restarted.
    pub fn new(paths: &Paths) -> Self {
        let escape = |byte: &u8| format!("%{byte:02x}");
        let socket: String = paths.runtime.join("bus").as_os_str().as_encoded_bytes().iter().map(escape).collect();
        Self { address: format!("unix:path={socket}"), connection: Mutex::default() }
    }

    /// Starts a service, and returns once its program is running.
    pub fn start(&self, service: &Service) -> Result<()> {
        let start = || {
            let mut races = 0;
            loop {
                match zbus::block_on(self.start_with_slices(service)) {
                    Err(cause) if is_error(&cause, "UnitExists") && races < MOST_SLICE_RACES => races += 1,
                    result => return result,
                }
            }
        };
        let result = waits::on(format_args!("systemd, to start {}", service.name), start);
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

    /// Starts a service together with those of its slices that are not defined yet, and returns the job's result.
    ///
    /// systemd forgets a slice when its last unit ends. If that came between the look and the start, systemd would make
    /// the slice up, with no limits and never to be stopped. A reference keeps it, and those above it, until then.
    async fn start_with_slices(&self, service: &Service) -> zbus::Result<String> {
        let (own, mut undefined, mut referenced) = (Cgroup::own(), Vec::new(), None);
        for slice in service.slices.iter().rev() {
            // This very process keeps its own slice.
            if own.as_ref().is_some_and(|own| own.is_directly_in(slice)) {
                break;
            }
            if self.reference_if_defined(slice).await? {
                referenced = Some(slice);
                break;
            }
            undefined.insert(0, (slice.as_str(), service.slice_properties(slice)));
        }
        let result = self.start_transient(&service.name, "replace", &service.properties(), &undefined).await;
        if let Some(slice) = referenced {
            self.drop_reference(slice).await;
        }
        result
    }

    /// Takes a reference to a slice if it has a unit file, transient or other, and says whether it has.
    async fn reference_if_defined(&self, slice: &str) -> zbus::Result<bool> {
        match self.call(async |manager| manager.ref_unit(slice).await).await {
            // After a reload, systemd goes on looking for the file of a transient slice that has since gone.
            Err(cause) if is_error(&cause, "NoSuchUnit") => return Ok(false),
            taken => taken?,
        }
        let is_defined = self.read_property(slice, "FragmentPath").await.map(|file| !file.is_empty());
        if !matches!(is_defined, Ok(true)) {
            self.drop_reference(slice).await;
        }
        is_defined
    }

    async fn drop_reference(&self, unit: &str) {
        // If the bus has restarted, the reference is gone already.
        let _ = self.call(async |manager| manager.unref_unit(unit).await).await;
    }

    async fn start_transient(
        &self,
        name: &str,
        mode: &str,
        properties: &Properties<'_>,
        auxiliary: &[(&str, Properties<'_>)],
    ) -> zbus::Result<String> {
        self.run_job(name, async |manager| manager.start_transient_unit(name, mode, properties, auxiliary).await).await
    }

    /// Sets a timer. One that is set already stays as it is.
    pub fn set_timer(&self, timer: &Timer) -> Result<()> {
        let name = timer.service.name.replace(".service", ".timer");
        let auxiliary = [(timer.service.name.as_str(), timer.service.properties("oneshot"))];
        match zbus::block_on(self.start_transient(&name, "fail", &timer.properties(), &auxiliary)) {
            Err(cause) if is_error(&cause, "UnitExists") => Ok(()),
            result => result.map(drop).doing(format_args!("start {name}")),
        }
    }

    /// Starts a helper at a low priority.
    pub fn start_in_background(&self, helper: &Helper) -> Result<()> {
        let properties = helper.background_properties();
        zbus::block_on(self.start_transient(&helper.name, "fail", &properties, &[]))
            .map(drop)
            .doing(format_args!("start {}", helper.name))
    }

    /// Has the socket unit `name` listen on these addresses, and start the helper at a connection.
    pub fn listen(&self, name: &str, addresses: &[SocketAddr], helper: &Helper) -> Result<()> {
        let auxiliary = [(helper.name.as_str(), helper.activated_properties())];
        let result =
            zbus::block_on(self.start_transient(name, "fail", &helper.socket_properties(addresses), &auxiliary));
        match result.doing(format_args!("start {name}"))?.as_str() {
            "done" => Ok(()),
            result => bail!(Failed, "systemd could not start {name} ({result}); see `journalctl --user -u {name}`"),
        }
    }

    /// Stops the units in parallel, and returns once their processes are gone and their exit hooks have run.
    pub fn stop(&self, units: &[String]) -> Result<()> {
        let stop = async |unit: &String| {
            let result = self.run_job(unit, async |manager| manager.stop_unit(unit, "replace").await).await;
            stopped(unit, result)
        };
        let stop_all = || zbus::block_on(futures_util::future::join_all(units.iter().map(stop)));
        waits::on(format_args!("systemd, to stop {}", units.join(", ")), stop_all).into_iter().collect()
    }

    /// Begins to stop a unit, and does not wait.
    pub fn begin_stop(&self, unit: &str) -> Result<()> {
        stopped(unit, self.call_blocking(async |manager| manager.stop_unit(unit, "replace").await))
    }

    /// Moves a child into a scope of its own, where it outlives this process's unit. It is ended after `time_limit`.
    pub fn adopt(&self, scope: &str, process: u32, time_limit: Duration) -> Result<()> {
        let properties = vec![
            ("PIDs", Variant::new(vec![process])),
            ("Slice", names::TOP_SLICE.into()),
            ("RuntimeMaxUSec", (time_limit.as_micros() as u64).into()),
            ("CollectMode", "inactive-or-failed".into()),
        ];
        zbus::block_on(self.start_transient(scope, "fail", &properties, &[])).doing(format_args!("start {scope}"))?;
        Ok(())
    }

    /// Restarts a unit that has a unit file, and says whether it came up.
    pub fn restart(&self, unit: &str) -> Result<bool> {
        let result = zbus::block_on(self.run_job(unit, async |manager| manager.restart_unit(unit, "replace").await));
        Ok(result.doing(format_args!("start {unit}"))? == "done")
    }

    pub fn exists(&self, unit: &str) -> Result<bool> {
        match self.call_blocking(async |manager| manager.get_unit(unit).await) {
            Err(cause) if is_error(&cause, "NoSuchUnit") => Ok(false),
            found => found.map(|_| true).doing("ask systemd for a unit"),
        }
    }

    /// Loads a unit file that was just written, and has its unit started at every login.
    pub fn enable(&self, file: &Path) -> Result<()> {
        let file = file.to_string_lossy();
        self.call_blocking(async |manager| manager.enable_unit_files(&[&file], false, true).await)
            .doing("call systemd's EnableUnitFiles")?;
        self.reload_files()
    }

    pub fn disable(&self, unit: &str) -> Result<()> {
        self.call_blocking(async |manager| manager.disable_unit_files(&[unit], false).await)
            .doing("call systemd's DisableUnitFiles")?;
        Ok(())
    }

    /// Has the manager read its unit files again, and the bus its activation files.
    pub fn reload_files(&self) -> Result<()> {
        self.call_blocking(async |manager| manager.reload().await).doing("call systemd's Reload")?;
        let reload_bus = async {
            let bus = self.connection().await?;
            let daemon = DBusProxy::builder(&bus).cache_properties(CacheProperties::No).build().await?;
            zbus::Result::Ok(daemon.reload_config().await?)
        };
        zbus::block_on(reload_bus).doing("reload the session bus")
    }

    pub fn version(&self) -> Result<String> {
        self.call_blocking(async |manager| manager.version().await).doing(REACH)
    }

    /// Returns the manager's environment, which the session bus has too.
    pub fn environment(&self) -> Result<Environment> {
        let variables = self.call_blocking(async |manager| manager.environment().await).doing(REACH)?;
        let pairs = variables.iter().filter_map(|variable| variable.split_once('='));
        Ok(Environment(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()))
    }

    pub fn variable(&self, name: &str) -> Result<Option<String>> {
        Ok(self.environment()?.0.remove(name))
    }

    /// Returns the cgroup of a running service, or the manager's own if no service is given.
    pub fn cgroup(&self, service: Option<&str>) -> Option<Cgroup> {
        let read = async |manager: ManagerProxy<'static>| {
            let Some(service) = service else { return manager.control_group().await };
            let path = manager.get_unit(service).await?;
            let builder = ServiceProxy::builder(manager.inner().connection()).path(path);
            builder.cache_properties(CacheProperties::No).build().await?.control_group().await
        };
        let path = self.call_blocking(read).ok().filter(|path| !path.is_empty())?;
        Some(Cgroup::at(&path))
    }

    /// Returns a text property of a unit, such as `ActiveState`.
    pub fn unit_property(&self, unit: &str, name: &str) -> Result<String> {
        zbus::block_on(self.read_property(unit, name)).doing(format_args!("ask systemd for {unit}"))
    }

    async fn read_property(&self, unit: &str, name: &str) -> zbus::Result<String> {
        self.call(async |manager| {
            let path = manager.load_unit(unit).await?;
            let builder = UnitProxy::builder(manager.inner().connection()).path(path);
            builder.cache_properties(CacheProperties::No).build().await?.inner().get_property(name).await
        })
        .await
    }

    /// Yields the names of yog's services as they go away. The owner of `bus` must keep reading the stream.
    pub async fn removed_units(bus: &Connection) -> Result<impl Stream<Item = String> + Unpin + use<>> {
        let subscribe = async {
            let signals = MessageStream::for_match_rule(signal_rule("UnitRemoved").build()?, bus, None).await?;
            manager_proxy(bus).await?.subscribe().await?;
            zbus::Result::Ok(signals)
        };
        let own_unit = |message: zbus::Result<Message>| {
            let name = UnitRemoved::from_message(message.ok()?)?.args().ok()?.name;
            (name.starts_with("yog-") && (name.ends_with(".service") || name.ends_with(".socket"))).then_some(name)
        };
        let signals = subscribe.await.doing("subscribe to systemd")?;
        Ok(signals.filter_map(move |message| std::future::ready(own_unit(message))))
    }
}

/// Turns the answer to a stop into its outcome. A unit that is gone counts as stopped.
fn stopped<T>(unit: &str, answer: zbus::Result<T>) -> Result<()> {
    match answer {
        Err(cause) if is_error(&cause, "NoSuchUnit") => Ok(()),
        answer => answer.map(drop).doing(format_args!("stop {unit}")),
    }
}
