//! Turning the web view on and off, and signing browsers in.
//!
//! While its socket is closed, an agent can take the port, and a browser would send its secret there. So no secret
//! outlasts the socket, except across a reboot or a logout, after which the socket is back before any agent runs.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener};

use crate::config::Shim;
use crate::config::process::random;
use crate::context::{Context, Lock, units};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::health::Done;
use crate::model::op::{Op, Verb};
use crate::model::options::{OpenWeb, Plain};
use crate::model::time::Usec;
use crate::model::web::{Access, Invitation};
use crate::store::private;
use crate::store::settings::WEB;
use crate::systemd::Helper;
use crate::systemd::names::{WEB_SERVICE, WEB_SOCKET};
use crate::verbs::once;

pub fn open(cx: &Context, op: &mut Op, _: [&str; 0], options: OpenWeb) -> Result<Invitation> {
    let _web = cx.lock(Lock::Web);
    once::step(cx, op, "listen", |step| {
        let config = cx.config();
        let wanted = config.web.port.map(|port| port.0);
        let on_port = access(cx)?.map(|access| access.port).filter(|port| wanted.is_none_or(|wanted| wanted == *port));
        let port = match on_port {
            Some(port) if cx.systemd.exists(WEB_SOCKET)? => port,
            _ => {
                turn_off(cx)?;
                // At a port that is new, no agent has left a page or a service worker in the browser.
                listen(cx, wanted.unwrap_or(0))?
            }
        };
        step.commit(|db, _| {
            let access = WEB.get(db)?.filter(|_| !options.new_secret).unwrap_or(Access::new(port));
            WEB.set(db, Some(&access))
        })
    })?;
    // This is no step, since a step's value is stored. After a crash, a new code replaces one that nobody has seen.
    let invitation = change(cx, |access| access.invite(Usec::now(), random))?;
    let mut invitation = invitation.ok_or_else(|| error!(Refused, "the web view has been turned off since"))?;
    op.summary = format!("Made a code for the web view at {}", invitation.url);
    if options.new_secret {
        invitation.notices.push("every browser is signed out".into());
        op.set_notices(&invitation.notices);
    }
    Ok(invitation)
}

pub fn close(cx: &Context, op: &mut Op, _: [&str; 0], _: Plain) -> Result<Done> {
    let _web = cx.lock(Lock::Web);
    once::step(cx, op, "close", |step| {
        turn_off(cx)?;
        step.keep(())
    })?;
    op.summary = "The web view is off, and every browser is signed out".into();
    Ok(op.done())
}

pub fn turn_off(cx: &Context) -> Result<()> {
    cx.db.write(|db| WEB.set(db, None))?;
    // The socket goes first, or a connection would start the service again.
    cx.systemd.stop(&[WEB_SOCKET.into()])?;
    cx.systemd.stop(&[WEB_SERVICE.into()])
}

/// Brings the socket back after a reboot or a logout. If it has gone in any other way, this turns the view off.
pub fn recover(cx: &Context) -> Result<()> {
    let _web = cx.lock(Lock::Web);
    let Some(Access { port, .. }) = access(cx)? else { return Ok(()) };
    if cx.systemd.exists(WEB_SOCKET)? {
        return Ok(());
    }
    if cx.paths.web_mark().exists() {
        return turn_off(cx);
    }
    listen(cx, port).map(drop).or_else(|cause| {
        log::warn!("The web view stays off: {cause}");
        turn_off(cx)
    })
}

/// Has systemd listen on a port of loopback, and returns it. Zero stands for any that is free.
fn listen(cx: &Context, port: u16) -> Result<u16> {
    let addresses = free_addresses(port)?;
    private::fresh_file(&cx.paths.web_mark()).doing("note that the web view is on")?;
    let service = Helper {
        name: WEB_SERVICE.into(),
        description: "yog's web view".into(),
        command: vec![cx.paths.shim(Shim::Web).to_string_lossy().into_owned()],
        environment: units::environment(cx),
    };
    cx.systemd.listen(WEB_SOCKET, &addresses, &service)?;
    Ok(addresses[0].port())
}

/// Returns the port's address in IPv4, and in IPv6 if the machine has that, so that `localhost` leads nowhere else.
fn free_addresses(port: u16) -> Result<Vec<SocketAddr>> {
    let try_out = |address: SocketAddr| TcpListener::bind(address)?.local_addr();
    let remedy = "free it, or change `web.port` in config.yaml";
    let first = try_out((Ipv4Addr::LOCALHOST, port).into())
        .map_err(|cause| error!(Refused, "cannot listen on 127.0.0.1:{port}: {cause}; {remedy}"))?;
    match try_out((Ipv6Addr::LOCALHOST, first.port()).into()) {
        Ok(second) => Ok(vec![first, second]),
        Err(cause) if cause.kind() == ErrorKind::AddrInUse => {
            bail!(Refused, "cannot listen on [::1]:{}: {cause}; {remedy}", first.port())
        }
        Err(_) => Ok(vec![first]),
    }
}

fn access(cx: &Context) -> Result<Option<Access>> {
    cx.db.read(|db| WEB.get(db))
}

pub fn has_secret(cx: &Context, secret: &str) -> Result<bool> {
    Ok(access(cx)?.is_some_and(|access| access.has_secret(secret, Usec::now())))
}

/// Returns a new secret, if this is the code. A wrong one writes nothing, so that trying cannot fill the disk.
pub fn sign_in(cx: &Context, client: &str, code: &str) -> Result<Option<String>> {
    if !access(cx)?.is_some_and(|access| access.has_code(code, Usec::now())) {
        return Ok(None);
    }
    let secret = change(cx, |access| access.sign_in(code, Usec::now(), random))?.flatten();
    if secret.is_some() {
        cx.record(Op { summary: "A browser signed in to the web view".into(), ..cx.new_op(Verb::WebSignIn, client)? })?;
    }
    Ok(secret)
}

pub fn sign_out(cx: &Context, client: &str, secret: &str) -> Result<()> {
    change(cx, |access| access.sign_out(secret, Usec::now()))?;
    cx.record(Op { summary: "A browser signed out of the web view".into(), ..cx.new_op(Verb::WebSignOut, client)? })
}

/// Returns `None` if the web view is off.
fn change<T>(cx: &Context, change: impl FnOnce(&mut Access) -> T) -> Result<Option<T>> {
    cx.db.write(|db| {
        let mut access = WEB.get(db)?;
        let result = access.as_mut().map(change);
        WEB.set(db, access.as_ref())?;
        Ok(result)
    })
}
