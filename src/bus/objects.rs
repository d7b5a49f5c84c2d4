//! `org.yog.Yog1.Agent`: an object for each agent that runs or needs attention, for panels and applets.

use std::collections::HashMap;
use std::sync::Arc;

use zbus::object_server::SignalEmitter;
use zbus::{ObjectPath, OwnedObjectPath};

use super::PATH;
use super::wire::{Record, clean};
use crate::model::agent::Agent;
use crate::model::handle::Handle;
use crate::model::record::Map;
use crate::server::Server;

const INTERFACE: &str = "org.yog.Yog1.Agent";

type Interfaces = HashMap<&'static str, Record>;

pub struct Object(pub Arc<Agent>);

/// Declares each property once, for both its getter and the signals. An absent value is an empty string.
macro_rules! properties {
    ($agent:ident; $($name:tt $getter:ident: $type:ty = $value:expr;)+) => {
        #[zbus::interface(name = "org.yog.Yog1.Agent")]
        impl Object {
            $(#[zbus(property)]
            fn $getter(&self) -> $type {
                let $agent = &self.0;
                $value
            })+
        }

        impl Object {
            fn properties(&self) -> Map {
                Map::from_iter([$(($name.to_owned(), self.$getter().into())),+])
            }
        }
    };
}

properties! {
    agent;
    "Handle" handle: String = agent.handle.to_string();
    "Id" id: String = text(agent.id.as_ref());
    "Name" name: String = text(agent.name.as_ref());
    "Title" title: String = text(Some(&agent.title));
    "Workspace" workspace: String = agent.workspace.to_string();
    "Parent" parent: String = text(agent.parent);
    "Directory" directory: String = text(agent.directory.as_ref().map(|path| path.display()));
    "Model" model: String = text(agent.model.as_ref());
    "State" state: String = agent.state.to_string();
    "Attention" attention: Vec<String> = agent.attention.iter().map(ToString::to_string).collect();
    "Why" why: String = text(agent.why.as_ref());
    "LastSaid" last_said: String = text(agent.last_said.as_ref());
    "Stoppable" stoppable: bool = agent.stoppable;
    "Nudgeable" nudgeable: bool = agent.nudgeable;
    "UpdatedUsec" updated_usec: i64 = agent.updated_usec.0;
}

fn text(value: Option<impl ToString>) -> String {
    value.map(|value| clean(&value.to_string()).into_owned()).unwrap_or_default()
}

pub fn path(agent: Handle) -> ObjectPath<'static> {
    ObjectPath::from_string_unchecked(format!("{PATH}/agent/{agent}"))
}

pub fn has_object(agent: &Agent) -> bool {
    agent.stoppable || !agent.attention.is_empty()
}

/// The standard object manager. zbus's own would announce every object at the start, and there may be thousands.
pub struct ObjectManager(pub Arc<Server>);

#[zbus::interface(name = "org.freedesktop.DBus.ObjectManager", introspection_docs = false)]
impl ObjectManager {
    #[zbus(out_args("objects"))]
    fn get_managed_objects(&self) -> HashMap<OwnedObjectPath, Interfaces> {
        let agents: Vec<Arc<Agent>> = self.0.view().agents().filter(|agent| has_object(agent)).cloned().collect();
        agents.into_iter().map(|agent| (path(agent.handle).into(), interfaces(Object(agent).properties()))).collect()
    }

    #[zbus(signal)]
    async fn interfaces_added(
        emitter: &SignalEmitter<'_>,
        object: ObjectPath<'_>,
        interfaces: Interfaces,
    ) -> zbus::Result<()>;

    #[zbus(signal)]
    async fn interfaces_removed(
        emitter: &SignalEmitter<'_>,
        object: ObjectPath<'_>,
        interfaces: &[&str],
    ) -> zbus::Result<()>;
}

fn interfaces(properties: Map) -> Interfaces {
    [(INTERFACE, Record(properties))].into()
}

/// Adds, changes or removes an agent's object, with the signal that says so. `agent` is absent if it was deleted.
pub async fn update(manager: &SignalEmitter<'_>, handle: Handle, agent: Option<Arc<Agent>>) -> zbus::Result<()> {
    let (bus, path) = (manager.connection(), path(handle));
    let objects = bus.object_server();
    let (existing, wanted) =
        (objects.interface::<_, Object>(&path).await.ok(), agent.as_deref().is_some_and(has_object));
    if let (Some(existing), Some(agent)) = (&existing, &agent) {
        let now = Object(agent.clone());
        let mut changed = now.properties();
        let before = std::mem::replace(&mut *existing.get_mut().await, now).properties();
        changed.retain(|name, value| before.get(name) != Some(value));
        if !changed.is_empty() {
            let body = (INTERFACE, Record(changed), Vec::<&str>::new());
            bus.emit_signal(None::<&str>, &path, "org.freedesktop.DBus.Properties", "PropertiesChanged", &body).await?;
        }
    }
    match (existing, agent.filter(|_| wanted).map(Object)) {
        (None, Some(object)) => {
            let properties = object.properties();
            objects.at(&path, object).await?;
            ObjectManager::interfaces_added(manager, path, interfaces(properties)).await
        }
        (Some(_), None) => {
            objects.remove::<Object, _>(&path).await?;
            ObjectManager::interfaces_removed(manager, path, &[INTERFACE]).await
        }
        _ => Ok(()),
    }
}
