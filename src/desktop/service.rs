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
/// The desktop entry and the icon.
const APPLICATION: &str = "org.yog.Yog1";
const TIMEOUT: Duration = Duration::from_secs(5);

/// A notification's number means nothing to another server.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Posted {
    pub server: String,
    number: u32,
}

pub enum Event {
    Pressed(Posted, String),
    Closed(Posted),
    /// The name has this owner now.
    Server(String),
}

pub struct Service(Connection);

impl Service {
    pub fn connect(mut receive: impl FnMut(Event) + Send + 'static) -> Result<Self> {
        let connection = zbus::block_on(zbus::connection::Builder::session().method_timeout(TIMEOUT).build())
            .doing("reach your session bus")?;
        let rules = vec![MatchRule::builder().sender(NAME).interface(NAME), owner_of(NAME)];
        signals::pump(&connection, rules, move |message| {
            message.as_ref().and_then(event).into_iter().for_each(&mut receive)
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
            ("urgency", (1 + u8::from(content.is_urgent)).into()),
        ]);
        // Zero is for never, and -1 for the server's usual time.
        let (expiry, number) = (
            if content.is_urgent { 0 } else { -1 },
            replaced.filter(|old| old.server == server).map_or(0, |old| old.number),
        );
        let reply = self.call(
            &server,
            "Notify",
            &("yog", number, APPLICATION, &*inert(&content.summary), body, actions, hints, expiry),
        )?;
        Ok(Posted { server, number: reply.body().deserialize().doing("read the notification's number")? })
    }

    /// It waits for no reply: the notification may be gone already, and its server may hang.
    pub fn withdraw(&self, Posted { server, number }: &Posted) {
        let call = Message::method_call(PATH, "CloseNotification").destination(server.as_str()).interface(NAME);
        if let Ok(message) = call.with_flags(Flags::NO_REPLY_EXPECTED).build(number) {
            let _ = zbus::block_on(async { self.0.send(&message).await.and(self.0.flush().await) });
        }
    }

    fn call(&self, server: &str, method: &str, body: &(impl Serialize + DynamicType)) -> Result<Message> {
        zbus::block_on(self.0.call_method(Some(server), PATH, Some(NAME), method, body))
            .doing("reach the notification server")
    }
}

fn event(message: &Message) -> Option<Event> {
    let (header, body) = (message.header(), message.body());
    let posted = |number| Some(Posted { server: header.sender()?.to_string(), number });
    match header.member()?.as_str() {
        "ActionInvoked" => body.deserialize().ok().and_then(|(number, key)| Some(Event::Pressed(posted(number)?, key))),
        "NotificationClosed" => posted(body.deserialize::<(u32, u32)>().ok()?.0).map(Event::Closed),
        "NameOwnerChanged" => Some(Event::Server(body.deserialize::<(String, String, String)>().ok()?.2)),
        _ => None,
    }
}
