//! Keeps the machine from sleeping, where there is a logind to ask.

use std::time::Duration;

use tokio::sync::watch;
use zbus::OwnedFd;

/// Holds an inhibitor for as long as `wanted` is true.
pub async fn keep_awake(mut wanted: watch::Receiver<bool>) {
    let mut has_failed = false;
    while wanted.wait_for(|wanted| *wanted).await.is_ok() {
        let held = take().await;
        if let (Err(cause), false) = (&held, has_failed) {
            log::debug!("The machine may sleep while agents run, because logind gave no inhibitor: {cause}");
        }
        has_failed = held.is_err();
        let _ = wanted.wait_for(|wanted| !*wanted).await;
    }
}

async fn take() -> zbus::Result<OwnedFd> {
    let bus = zbus::connection::Builder::system().method_timeout(Duration::from_secs(10)).build().await?;
    let (name, manager) = (Some("org.freedesktop.login1"), Some("org.freedesktop.login1.Manager"));
    let reply = bus
        .call_method(
            name,
            "/org/freedesktop/login1",
            manager,
            "Inhibit",
            &("sleep", "yog", "Agents are at work", "block"),
        )
        .await?;
    reply.body().deserialize()
}
