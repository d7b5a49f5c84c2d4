//! The web view: pages that are rendered here, and a script that fetches them with the browser's secret.

mod accept;
mod acts;
mod events;
mod guard;
mod html;
mod pages;
mod routes;
mod stamp;
mod work;

use std::net::TcpListener;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tokio::sync::broadcast;

use crate::bus::Client;
use crate::model::error::{Doing, Error, Kind, Result};
use crate::model::text::inert;

/// After this long without a signed-in browser the process ends. Its socket starts another when one comes.
const IDLE: Duration = Duration::from_secs(600);

/// Decides who is let in.
pub trait Access: Send + Sync + 'static {
    /// Returns a new secret, if this is the one-time code.
    fn sign_in(&self, code: &str) -> Result<Option<String>>;
    fn sign_out(&self, secret: &str) -> Result<()>;
    fn has_secret(&self, secret: &str) -> Result<bool>;
    /// Whether the operator has said that a proxy offers the view under this name.
    fn is_proxy(&self, host: &str) -> bool;
}

/// What all requests share.
#[derive(Clone)]
struct App {
    client: Client,
    access: Arc<dyn Access>,
    changes: broadcast::Sender<events::Change>,
    last_used: Arc<Mutex<Instant>>,
}

impl App {
    /// Runs work that waits, as every call on the bus does.
    async fn run<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> Result<T> + Send + 'static) -> Result<T> {
        let app = self.clone();
        tokio::task::spawn_blocking(move || work(&app)).await.doing("answer the request")?
    }

    /// Checks a browser's secret. A good one keeps the process alive.
    async fn admits(&self, secret: &guard::Secret) -> Result<bool> {
        let secret = secret.clone();
        let is_known = self.run(move |app| app.access.has_secret(&secret.0)).await?;
        if is_known {
            *self.last_used.lock().expect("nothing panics under it") = Instant::now();
        }
        Ok(is_known)
    }

    async fn until_idle(&self) {
        let left = || IDLE.checked_sub(self.last_used.lock().expect("nothing panics under it").elapsed());
        while let Some(left) = left() {
            tokio::time::sleep(left).await;
        }
    }
}

/// Serves until nobody has used the view for a while, or the bus has gone.
pub fn serve(listeners: Vec<TcpListener>, client: Client, access: impl Access) -> Result<()> {
    let (changes, bus_gone) = events::listen(&client)?;
    let app = App { client, access: Arc::new(access), changes, last_used: Arc::new(Mutex::new(Instant::now())) };
    zbus::block_on(async {
        for listener in listeners {
            let listener = listener.set_nonblocking(true).and_then(|()| tokio::net::TcpListener::from_std(listener));
            tokio::spawn(axum::serve(listener.doing("listen")?, routes::all(app.clone())).into_future());
        }
        tokio::select! {
            () = app.until_idle() => Ok(()),
            () = bus_gone.notified() => Ok(()),
        }
    })
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let status = match self.kind {
            Kind::NotFound => StatusCode::NOT_FOUND,
            Kind::Ambiguous | Kind::InvalidArgs => StatusCode::BAD_REQUEST,
            Kind::NotEnabled | Kind::Refused | Kind::StillRunning => StatusCode::CONFLICT,
            Kind::AccessDenied => StatusCode::FORBIDDEN,
            Kind::LimitExceeded => StatusCode::PAYLOAD_TOO_LARGE,
            Kind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        };
        (status, format!("{}\n", inert(&self.message))).into_response()
    }
}
