//! The server on the bus: its objects, its name and its signals.

use std::sync::Arc;

use zbus::Connection;
use zbus::connection::Builder;
use zbus::object_server::SignalEmitter;

use super::wire::Record;
use super::{NAME, PATH, agents, jobs, manager, objects, policy, tasks, workspaces};
use crate::model::health::Counts;
use crate::server::{Event, Server};

pub struct Service {
    pub connection: Connection,
    server: Arc<Server>,
    emitter: SignalEmitter<'static>,
    counts: Counts,
}

impl Service {
    /// Puts the server's objects on the bus. The name is claimed last, so whoever finds it can call everything.
    pub async fn export(server: &Arc<Server>) -> zbus::Result<Self> {
        let shown = server.view().agents().filter(|agent| objects::has_object(agent)).cloned().collect::<Vec<_>>();
        let mut builder = Builder::session();
        for agent in shown {
            builder = builder.serve_at(objects::path(agent.handle), objects::Object(agent));
        }
        let connection = builder
            .serve_at(PATH, objects::ObjectManager(server.clone()))
            .serve_at(PATH, manager::Object(server.clone()))
            .serve_at(PATH, workspaces::Object(server.clone()))
            .serve_at(PATH, agents::Object(server.clone()))
            .serve_at(PATH, jobs::Object(server.clone()))
            .serve_at(PATH, policy::Object(server.clone()))
            .serve_at(PATH, tasks::Object(server.clone()))
            .allow_name_replacements(false)
            .replace_existing_names(false)
            .name(NAME)
            .build()
            .await?;
        let emitter = SignalEmitter::new(&connection, PATH)?;
        Ok(Self { connection, server: server.clone(), emitter, counts: server.view().counts() })
    }

    pub async fn announce(&self, event: Event) -> zbus::Result<()> {
        match event {
            Event::Agent(agent) => {
                objects::update(&self.emitter, agent.handle, Some(agent.clone())).await?;
                agents::Object::changed(&self.emitter, Record::of(&agent)).await
            }
            Event::Output(piece) => agents::Object::output(&self.emitter, Record::of(&piece)).await,
            Event::AgentGone(agent) => {
                objects::update(&self.emitter, agent.handle, None).await?;
                let mut record = Record::of(&agent);
                record.0.insert("deleted".into(), true.into());
                agents::Object::changed(&self.emitter, record).await
            }
            Event::Job(job) => jobs::Object::changed(&self.emitter, Record::of(&job)).await,
            Event::Task(task) => tasks::Object::changed(&self.emitter, Record::of(&task)).await,
            Event::Op(row) => {
                if row.contains_key("verdict") {
                    policy::Object::verdict(&self.emitter, Record(row.clone())).await?;
                }
                manager::Object::op(&self.emitter, Record(row)).await
            }
        }
    }

    /// Signals the Manager's properties that differ, and returns the counts if any does.
    pub async fn announce_counts(&mut self) -> zbus::Result<Option<Counts>> {
        let now = self.server.view().counts();
        let before = std::mem::replace(&mut self.counts, now);
        let manager = manager::Object(self.server.clone());
        if now.running != before.running {
            manager.running_changed(&self.emitter).await?;
        }
        if now.attention != before.attention {
            manager.attention_changed(&self.emitter).await?;
        }
        Ok((now != before).then_some(now))
    }
}
