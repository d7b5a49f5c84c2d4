//! What a server that cannot start says to its callers.

use std::time::Duration;

use futures_util::StreamExt;
use zbus::message::Type;

use crate::model::error::Error;

/// How long it listens. The calls that started it are waiting already.
const TIME: Duration = Duration::from_millis(300);

/// Answers each call with the cause. Otherwise the bus would keep the callers waiting, and then tell them nothing.
pub async fn refuse_calls(cause: &Error) -> zbus::Result<()> {
    let bus = zbus::connection::Builder::session().build().await?;
    let mut messages = zbus::MessageStream::from(&bus);
    let daemon = Some("org.freedesktop.DBus");
    let do_not_queue = 4u32;
    let claim = async {
        bus.call_method(daemon, "/org/freedesktop/DBus", daemon, "RequestName", &(super::NAME, do_not_queue)).await
    };
    let answer = async {
        while let Some(Ok(message)) = messages.next().await {
            if message.header().message_type() == Type::MethodCall {
                let _ = bus.reply_dbus_error(&message.header(), cause.clone()).await;
            }
        }
    };
    let (claimed, _) = tokio::join!(claim, tokio::time::timeout(TIME, answer));
    claimed.map(drop)
}
