//! Keeps the machine from sleeping, where there is a logind to ask.

use std::time::Duration;

use tokio::sync::watch;
use zbus::proxy::CacheProperties;
use zbus::{OwnedFd, proxy};

#[proxy(
    interface = "org.freedesktop.login1.Manager",
    default_service = "org.freedesktop.login1",
    default_path = "/org/freedesktop/login1"
)]
trait Logind {
    /// Takes an inhibitor, which lasts until the returned descriptor is closed.
    fn inhibit(&self, what: &str, who: &str, why: &str, mode: &str) -> zbus::Result<OwnedFd>;
}

/// Holds an inhibitor for as long as `wanted` is true.
pub async fn keep_awake(mut wanted: watch::Receiver<bool>) {
    let mut has_failed = false;
    while wanted.wait_for(|wanted| *wanted).await.is_ok() {
        let held = take().await;
        if !has_failed && let Err(cause) = &held {
            log::debug!("The machine may sleep while agents run, because logind gave no inhibitor: {cause}");
        }
        has_failed = held.is_err();
        let _ = wanted.wait_for(|wanted| !*wanted).await;
    }
}

async fn take() -> zbus::Result<OwnedFd> {
    let bus = zbus::connection::Builder::system().method_timeout(Duration::from_secs(10)).build().await?;
    let logind = LogindProxy::builder(&bus).cache_properties(CacheProperties::No).build().await?;
    logind.inhibit("sleep", "yog", "Agents are at work", "block").await
}
