//! The units, and how long a secret lasts.

use std::io::Read;
use std::net::{TcpListener, TcpStream};

use crate::support::systemd::{self, property, systemctl, units};
use crate::support::web::{Web, send};
use crate::support::*;

const SOCKET: &str = "yog-web.socket";

fn is_let_in(web: &Web, url: &str) -> bool {
    let request = reqwest::blocking::Client::builder().tls_certs_only([]).build().unwrap().get(format!("{url}/status"));
    send(request.bearer_auth(&web.secret)).status == 200
}

#[test]
fn it_is_off_until_asked_for_and_then_a_socket_on_loopback_starts_it() {
    offline(Form::Namespaces, || {
        let yog = Yog::ready();
        let agent = yog.start("say hello");
        assert_eq!(units("yog-web*"), [""; 0]);

        write_program(home().join("bin/xdg-open"), "echo \"$@\" >opened.new; mv opened.new opened");
        let printed = cli(&["web", &agent.to_lowercase()]).path_first(&home().join("bin")).env("DISPLAY", ":1").ok();
        let opened = await_some("the browser", || std::fs::read_to_string(home().join("opened")).ok());
        assert!(opened.starts_with("http://127.0.0.1:") && opened.ends_with(&format!("/{agent}\n")), "{opened}");
        assert_contains(&printed, opened.trim_end());
        assert_eq!(property("yog-web.service", "ActiveState"), "inactive");
        let listen = property(SOCKET, "Listen");
        assert!(listen.lines().all(|line| line.starts_with("127.0.0.1:") || line.starts_with("[::1]:")), "{listen}");

        let web = Web::open();
        assert_contains(&opened, &web.url);
        systemd::kill("yog-web.service");
        yog.crash_server();
        cli(&["install"]).ok();
        assert_contains(&web.page("/agents"), "say hello");

        cli(&["web", "--off"]).ok();
        assert!(TcpStream::connect(web.url.trim_start_matches("http://")).is_err());
        assert!(!is_let_in(&web, &Web::open().url));
        cli(&["uninstall"]).ok();
        await_true("the units to go", || units("yog-web*").is_empty());
    });
}

#[test]
fn a_secret_ends_when_it_is_replaced_or_its_port_may_have_been_anothers() {
    offline(Form::Namespaces, || {
        let yog = Yog::installed();
        yog.configure("web:\n  port: 8470\n");
        let squatter = TcpListener::bind("127.0.0.1:8470").unwrap();
        assert_contains(&cli(&["web"]).exits(1).stderr, "cannot listen on 127.0.0.1:8470");
        drop(squatter);

        let (phone, laptop) = (Web::open(), Web::open());
        let url = &phone.url;
        assert_eq!(url, "http://127.0.0.1:8470");
        assert_eq!(send(laptop.stranger(reqwest::Method::POST, "/sign-out").bearer_auth(&laptop.secret)).status, 200);
        assert!(is_let_in(&phone, url) && !is_let_in(&laptop, url));

        let mut events = phone.get("/events").send().unwrap();
        assert_contains(&cli(&["web", "--new-secret"]).exits(0).stderr, "signed out");
        events.read_to_end(&mut Vec::new()).expect("an open stream ends too");
        assert!(!is_let_in(&phone, url));

        // A reboot takes the units and the runtime folder, and leaves the rest.
        let phone = Web::open();
        let stop = || {
            yog.stop_server();
            systemctl(&["stop", "yog-web*"]).ok();
        };
        let reboot = || {
            stop();
            sh("rm -r $XDG_RUNTIME_DIR/yog").ok();
            yog.ask("Manager.Status", &[]);
        };
        reboot();
        assert!(is_let_in(&phone, url));

        stop();
        yog.ask("Manager.Status", &[]);
        assert_eq!(units("yog-web*"), [""; 0]);
        assert!(!is_let_in(&phone, &Web::open().url));

        systemctl(&["stop", SOCKET]).ok();
        await_true("the view to end with its socket", || units("yog-web*").is_empty());
        reboot();
        assert_eq!(units("yog-web*"), [""; 0]);
    });
}
