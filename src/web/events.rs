//! Server-sent events. Each says only what has changed, and a page that shows that is fetched again.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::Extension;
use axum::extract::State;
use axum::response::IntoResponse;
use axum::response::sse::{Event, Sse};
use futures_util::stream;
use tokio::sync::{Notify, broadcast};

use super::App;
use super::guard::Secret;
use crate::bus::Client;
use crate::bus::signals::News;
use crate::model::error::Result;
use crate::model::handle::Handle;

/// How many changes a browser may fall behind before it is told that anything may have changed.
const BACKLOG: usize = 256;
/// A proxy closes a connection that is silent for long.
const HEARTBEAT: Duration = Duration::from_secs(15);

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Topic {
    Agent,
    Output,
    Job,
    Task,
    Verdict,
    Op,
    /// Changes have been missed.
    All,
}

#[derive(Clone, Copy)]
pub struct Change(Topic, Option<Handle>);

/// Turns the bus's signals into changes. The second result is notified when the bus has gone.
pub fn listen(client: &Client) -> Result<(broadcast::Sender<Change>, Arc<Notify>)> {
    let (changes, bus_gone) = (broadcast::Sender::new(BACKLOG), Arc::new(Notify::new()));
    let result = (changes.clone(), bus_gone.clone());
    client.listen(&["Agents", "Jobs", "Tasks", "Policy", "Manager"], move |news| {
        let change = match news {
            News::Agent(agent) => Change(Topic::Agent, Some(agent.handle)),
            News::AgentGone(agent) => Change(Topic::Agent, Some(agent)),
            News::Output(agent) => Change(Topic::Output, Some(agent)),
            News::Job(job) => Change(Topic::Job, Some(job.handle)),
            News::Task(task) => Change(Topic::Task, Some(task.handle)),
            News::Verdict(_) => Change(Topic::Verdict, None),
            News::Op => Change(Topic::Op, None),
            News::ServerUp => Change(Topic::All, None),
            News::ServerDown => return,
            News::BusGone => return bus_gone.notify_one(),
        };
        // There is no receiver while no page is open.
        let _ = changes.send(change);
    })?;
    Ok(result)
}

/// Streams the changes, for as long as the secret holds.
pub async fn stream(State(app): State<App>, Extension(secret): Extension<Secret>) -> impl IntoResponse {
    let changes = app.changes.subscribe();
    let events = stream::unfold((app, secret, changes), async |(app, secret, mut changes)| {
        let event = match tokio::time::timeout(HEARTBEAT, changes.recv()).await {
            Ok(change) => match change.unwrap_or(Change(Topic::All, None)) {
                Change(topic, Some(handle)) => Event::default().data(format!("{topic} {handle}")),
                Change(topic, None) => Event::default().data(topic.to_string()),
            },
            Err(_) => Event::default().comment(""),
        };
        app.admits(&secret).await.ok()?.then_some((Ok::<_, Infallible>(event), (app, secret, changes)))
    });
    // nginx would otherwise hold the events back.
    ([("x-accel-buffering", "no")], Sse::new(events))
}
