//! Calls to `org.freedesktop.Notifications` on this machine.

use std::collections::HashMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use zbus::message::Flags;
use zbus::{Connection, DynamicType, MatchRule, Message, Variant};

use super::wording::Content;
use crate::bus::signals::{self, owner_of};
use crate::model::error::{Doing, Result};
use crate::model::text::{inert, markup};

const NAME: &str = "org.freedesktop.Notifications";
const PATH: &str = "/org/freedesktop/Notifications";
/// The name of yog's desktop entry and icon.
const APPLICATION: &str = "org.yog.Yog1";
const TIMEOUT: Duration = Duration::from_secs(5);
const URGENCY_NORMAL: u8 = 1;
const URGENCY_CRITICAL: u8 = 2;

/// A notification that was posted. It names its server, because its number means nothing to another.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    pub server: String,
    number: u32,
}

pub enum Event {
    Pressed(Posted, String),
    Closed(Posted),
    /// The notification service has a new owner on the bus.
    Server(String),
}

pub struct Service(Connection);

impl Service {
    pub fn connect(mut receive: impl FnMut(Event) + Send + 'static) -> Result<Self> {
        let connection = zbus::block_on(zbus::connection::Builder::session().method_timeout(TIMEOUT).build())
            .doing("reach your session bus")?;
        let rules = vec![MatchRule::builder().sender(NAME).interface(NAME), owner_of(NAME)];
        signals::pump(&connection, rules, move |message| {
            if let Some(event) = message.as_ref().and_then(event) {
                receive(event);
            }
        })?;
        Ok(Self(connection))
    }

    pub fn is_running(&self) -> bool {
        let daemon = Some("org.freedesktop.DBus");
        zbus::block_on(self.0.call_method(daemon, "/org/freedesktop/DBus", daemon, "GetNameOwner", &NAME)).is_ok()
    }

    pub fn post(&self, content: &Content, replaced: Option<&Posted>) -> Result<Posted> {
        let abilities = self.call(NAME, "GetCapabilities", &())?;
        let server = abilities.header().sender().map(ToString::to_string).unwrap_or_default();
        let has_markup =
            abilities.body().deserialize::<Vec<String>>().is_ok_and(|all| all.iter().any(|one| one == "body-markup"));
        let body = if has_markup { markup(&content.body) } else { inert(&content.body).into_owned() };
        let action = |(at, (label, button)): (usize, &(String, super::buttons::Button))| {
            [button.key(at), inert(label).into_owned()]
        };
        let actions = Vec::from_iter(content.buttons.iter().enumerate().flat_map(action));
        let hints = HashMap::from([
            ("desktop-entry", Variant::from(APPLICATION)),
            ("urgency", Variant::from(if content.is_urgent { URGENCY_CRITICAL } else { URGENCY_NORMAL })),
        ]);
        // An expiry of 0 means never, and -1 means the server's usual time.
        let expiry = if content.is_urgent { 0 } else { -1 };
        let number = replaced.filter(|old| old.server == server).map_or(0, |old| old.number);
        let reply = self.call(
            &server,
            "Notify",
            &("yog", number, APPLICATION, &*inert(&content.summary), body, actions, hints, expiry),
        )?;
        Ok(Posted { server, number: reply.body().deserialize().doing("read the notification's number")? })
    }

    /// Closes a notification. It waits for no reply, since the notification may be gone already and its server may
    /// hang.
    pub fn withdraw(&self, Posted { server, number }: &Posted) {
        let call = Message::method_call(PATH, "CloseNotification").destination(server.as_str()).interface(NAME);
        if let Ok(message) = call.with_flags(Flags::NO_REPLY_EXPECTED).build(number) {
            zbus::block_on(async {
                let _ = self.0.send(&message).await;
                let _ = self.0.flush().await;
            });
        }
    }

    fn call(&self, server: &str, method: &str, body: &(impl Serialize + DynamicType)) -> Result<Message> {
        zbus::block_on(self.0.call_method(Some(server), PATH, Some(NAME), method, body))
            .doing("reach the notification server")
    }
}

fn event(message: &Message) -> Option<Event> {
    let header = message.header();
    let body = message.body();
    let posted = |number| Some(Posted { server: header.sender()?.to_string(), number });
    match header.member()?.as_str() {
        "ActionInvoked" => body.deserialize().ok().and_then(|(number, key)| Some(Event::Pressed(posted(number)?, key))),
        "NotificationClosed" => posted(body.deserialize::<(u32, u32)>().ok()?.0).map(Event::Closed),
        "NameOwnerChanged" => Some(Event::Server(body.deserialize::<(String, String, String)>().ok()?.2)),
        _ => None,
    }
}
