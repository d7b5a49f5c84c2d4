//! A transient timer, and the service that it starts once.

use std::time::Duration;

use zbus::Variant;

use super::Helper;
use super::unit::Properties;
use crate::model::time::Usec;

pub struct Timer {
    /// The timer is named after it.
    pub service: Helper,
    pub at: Usec,
}

impl Timer {
    pub(super) fn properties(&self) -> Properties<'static> {
        let second = self.at.after(Duration::from_secs(1)).timestamp().strftime("%F %T UTC").to_string();
        let delay = self.at.since(Usec::now()).as_micros().max(1) as u64;
        vec![
            ("Description", self.service.description.clone().into()),
            // The earlier of the two fires. The date holds across sleep, and the delay fires if the date is past.
            ("TimersCalendar", Variant::new(vec![("OnCalendar", second)])),
            ("TimersMonotonic", Variant::new(vec![("OnActiveSec", delay)])),
            ("AccuracyUSec", 100_000u64.into()),
            ("RemainAfterElapse", false.into()),
            ("CollectMode", "inactive-or-failed".into()),
        ]
    }
}
