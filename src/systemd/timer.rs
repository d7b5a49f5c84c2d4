//! A transient timer, and the service that it starts once.

use std::time::Duration;

use zbus::Variant;

use super::unit::{Properties, exec};
use crate::model::time::Usec;

pub struct Timer {
    /// The name of both units, without `.timer` or `.service`.
    pub name: String,
    pub description: String,
    pub at: Usec,
    pub command: Vec<String>,
    /// The service's variables, each as `NAME=value`.
    pub environment: Vec<String>,
}

impl Timer {
    pub(super) fn properties(&self) -> Properties<'static> {
        let second = self.at.after(Duration::from_secs(1)).timestamp().strftime("%F %T UTC").to_string();
        let delay = self.at.since(Usec::now()).as_micros().max(1) as u64;
        vec![
            ("Description", self.description.clone().into()),
            // The earlier of the two fires. The date holds across sleep, and the delay fires if the date is past.
            ("TimersCalendar", Variant::new(vec![("OnCalendar", second)])),
            ("TimersMonotonic", Variant::new(vec![("OnActiveSec", delay)])),
            ("AccuracyUSec", 100_000u64.into()),
            ("RemainAfterElapse", false.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }

    pub(super) fn service_properties(&self) -> Properties<'static> {
        vec![
            ("Description", self.description.clone().into()),
            ("Type", "oneshot".into()),
            ("ExecStart", exec(&self.command)),
            ("Environment", Variant::new(self.environment.clone())),
            ("SyslogIdentifier", "yog-unit".into()),
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }
}
