//! `org.yog.Yog1.Manager`

use zbus::object_server::SignalEmitter;

use super::wire::Record;
use crate::model::health::{Check, Done, Overview};
use crate::model::options::{self, Plain};
use crate::model::record::Map;
use crate::server::queries;
use crate::verbs::manager;

super::interface! {
    "org.yog.Yog1.Manager";
    actions {
        reload(; Plain) -> Done = Reload, manager::reload;
    }
    queries {
        status(; Plain) -> Overview = queries::status;
    }
    lists {
        ops(; options::Ops) -> Map = manager::ops;
        doctor(; Plain) -> Check = queries::doctor;
    }

    #[zbus(signal)]
    pub(super) async fn op(emitter: &SignalEmitter<'_>, row: Record) -> zbus::Result<()>;

    #[zbus(property(emits_changed_signal = "const"))]
    fn version(&self) -> &str {
        env!("CARGO_PKG_VERSION")
    }

    #[zbus(property)]
    fn running(&self) -> u32 {
        self.0.view().counts().running
    }

    #[zbus(property)]
    fn attention(&self) -> u32 {
        self.0.view().counts().attention
    }
}
