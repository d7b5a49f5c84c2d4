//! Every address.

use axum::extract::{DefaultBodyLimit, Path, Query, State};
use axum::http::StatusCode;
use axum::http::header::{CONTENT_TYPE, HeaderMap};
use axum::middleware::from_fn_with_state;
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, get, post};
use axum::{Extension, Json, Router};
use serde::de::DeserializeOwned;

use super::accept::Format;
use super::guard::{self, Secret};
use super::pages::{
    agents, board, content, conversation, handle, jobs, queue, report, review, search, spending, steps, verdicts,
};
use super::{App, acts, events};
use crate::bus::Client;
use crate::model::error::{Result, error};
use crate::model::limits::{OPTION_BYTES, WORD_BYTES};
use crate::model::options::Plain;

const SCRIPT: &str = "text/javascript; charset=utf-8";
const ASSETS: [(&str, &str, &str); 9] = [
    ("/assets/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/assets/session.js", SCRIPT, include_str!("assets/session.js")),
    ("/assets/page.js", SCRIPT, include_str!("assets/page.js")),
    ("/assets/morph.js", SCRIPT, include_str!("assets/morph.js")),
    ("/assets/live.js", SCRIPT, include_str!("assets/live.js")),
    ("/assets/forms.js", SCRIPT, include_str!("assets/forms.js")),
    ("/assets/keys.js", SCRIPT, include_str!("assets/keys.js")),
    ("/assets/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/assets/icon.svg", "image/svg+xml", include_str!("../../packaging/org.yog.Yog1.svg")),
];

pub fn all(app: App) -> Router {
    let mut public = Router::new().route("/sign-in", post(sign_in).layer(DefaultBodyLimit::max(WORD_BYTES)));
    for (path, media_type, text) in ASSETS {
        public = public.route(path, get(([(CONTENT_TYPE, media_type)], text)));
    }
    Router::new()
        .route("/", page(queue::page))
        .route("/agents", page(agents::page))
        .route("/board", page(board::page))
        .route("/jobs", page(jobs::list))
        .route("/verdicts", page(verdicts::page))
        .route("/spending", page(spending::page))
        .route("/report", page(report::page))
        .route("/search", page(search::page))
        .route("/{handle}", get(thing))
        .route("/{handle}/image", page(content::image))
        .route("/{handle}/parts/{part}", page(conversation::whole_part))
        .route("/{handle}/review", page(review::page))
        .route("/{handle}/review/file", page(review::file))
        .route("/{handle}/steps", page(steps::list))
        .route("/{handle}/steps/{step}", page(steps::page))
        .route("/{handle}/steps/{step}/parts/{part}", page(steps::part))
        .route("/{handle}/steps/{step}/body", page(steps::body))
        .route("/status", page(|client, (): (), Plain {}| client.manager().status(Plain {}).map(Json)))
        .route("/events", get(events::stream))
        .route("/act", post(act).layer(DefaultBodyLimit::max(OPTION_BYTES)))
        .route("/sign-out", post(sign_out))
        .fallback(async || error!(NotFound, "there is no such page"))
        .layer(from_fn_with_state(app.clone(), guard::secret))
        .merge(public)
        .layer(from_fn_with_state(app.clone(), guard::origin))
        .with_state(app)
}

/// Serves what a function makes of the address's own pieces and of its query.
fn page<P, Q, R>(render: fn(&Client, P, Q) -> Result<R>) -> MethodRouter<App>
where
    P: DeserializeOwned + Send + 'static,
    Q: DeserializeOwned + Send + 'static,
    R: IntoResponse + 'static,
{
    get(async move |State(app): State<App>, Path(path): Path<P>, Query(query): Query<Q>| {
        app.run(move |app| Ok(render(&app.client, path, query)?.into_response())).await
    })
}

async fn thing(
    State(app): State<App>,
    Path(name): Path<String>,
    Query(place): Query<handle::Place>,
    headers: HeaderMap,
) -> Result<Response> {
    let Some(format) = Format::accepted(&headers) else {
        let offered = Format::ALL.map(Format::media_type).join(", ");
        return Ok((StatusCode::NOT_ACCEPTABLE, format!("this address gives {offered}\n")).into_response());
    };
    app.run(move |app| handle::respond(&app.client, &name, format, place)).await
}

async fn act(State(app): State<App>, Json(press): Json<acts::Press>) -> Result<Json<acts::Outcome>> {
    app.run(move |app| press.perform(&app.client)).await.map(Json)
}

async fn sign_in(State(app): State<App>, code: String) -> Result<String> {
    let secret = app.run(move |app| app.access.sign_in(&code)).await?;
    secret.ok_or_else(|| error!(AccessDenied, "that code is wrong, used or too old; `yog web` prints a new one"))
}

async fn sign_out(State(app): State<App>, Extension(Secret(secret)): Extension<Secret>) -> Result<()> {
    app.run(move |app| app.access.sign_out(&secret)).await
}
