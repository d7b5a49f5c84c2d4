//! What a panel sees: an object for each agent that runs or needs attention, and the Manager's properties.

use std::collections::BTreeSet;

use regex::Regex;

use crate::support::bus::{NAME, PATH, busctl};
use crate::support::world::World;
use crate::support::*;

const AGENT: &str = "org.yog.Yog1.Agent";

/// The messages of the standard interfaces, as `busctl monitor` prints them.
struct Monitor(Running);

impl Monitor {
    fn start() -> Self {
        let monitor = Self(busctl(&["--json=short", "monitor", NAME]).spawn());
        await_true("the monitor to listen", || {
            busctl(&["call", NAME, PATH, "org.freedesktop.DBus.Peer", "Ping"]).ok();
            monitor.0.stdout().contains("Ping")
        });
        monitor
    }

    /// The arguments of the first such signal from `path` that passes the test.
    #[track_caller]
    fn await_signal(&self, path: &str, member: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        await_some(&format!("{member} from {path}"), || {
            let printed = self.0.stdout();
            let messages = printed.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
            let signals = messages.filter(|message| message["member"] == member && message["path"] == path);
            signals.map(|signal| signal["payload"]["data"].clone()).find(&wanted)
        })
    }

    #[track_caller]
    fn await_property(&self, path: &str, name: &str, value: Value) {
        self.await_signal(path, "PropertiesChanged", |arguments| arguments[1][name]["data"] == value);
    }
}

fn path_of(handle: &str) -> String {
    format!("{PATH}/agent/{handle}")
}

fn managed() -> Value {
    let call = ["--json=short", "call", NAME, PATH, "org.freedesktop.DBus.ObjectManager", "GetManagedObjects"];
    busctl(&call).exits(0).json()["data"][0].clone()
}

#[test]
fn an_agent_is_an_object_from_its_start_until_it_is_seen() {
    session(|| {
        let (gate, held) = Gate::pair();
        let yog = Yog::scripted(move |_| after(&held).then(say("Finished.")));
        assert_eq!(yog.bus.property("Manager.Version"), env!("CARGO_PKG_VERSION"));
        let monitor = Monitor::start();
        let agent = yog.start("watch me");
        let path = path_of(&agent);

        let added = monitor.await_signal(PATH, "InterfacesAdded", |arguments| arguments[0] == path);
        assert_eq!(added[1][AGENT]["Title"]["data"], "watch me");
        monitor.await_property(PATH, "Running", json!(1));
        yog.await_agent(&agent, json!({"state": "in-flight"}));
        assert_eq!(managed()[&path][AGENT]["State"]["data"], "in-flight");

        gate.open();
        monitor.await_property(&path, "State", json!("quiescent"));
        monitor.await_property(&path, "Attention", json!(["done"]));
        monitor.await_property(&path, "LastSaid", json!("Finished."));
        monitor.await_property(PATH, "Running", json!(0));
        monitor.await_property(PATH, "Attention", json!(1));
        assert_eq!(busctl(&["get-property", NAME, &path, AGENT, "Handle"]).ok().trim(), format!("s \"{agent}\""));

        yog.ask("Agents.Seen", &[&agent]);
        let removed = monitor.await_signal(PATH, "InterfacesRemoved", |arguments| arguments[0] == path);
        assert_eq!(removed[1], json!([AGENT]));
        await_true("no agent to need attention", || yog.bus.property("Manager.Attention") == 0);
        assert_eq!(managed(), json!({}));
        busctl(&["get-property", NAME, &path, AGENT, "Handle"]).exits(1);
    });
}

#[test]
fn a_new_server_has_the_objects_and_they_match_the_xml_in_the_repository() {
    session(|| {
        let (yog, _world) = (Yog::without_provider(obey), World::lay("old", 3));
        yog.await_count(3);
        yog.ask("Agents.Seen", &["agent1"]);
        yog.stop_server();
        let paths = ["agent0", "agent2"].map(|name| path_of(&yog.handle(name)));
        let objects = managed();
        assert_eq!(BTreeSet::from_iter(objects.as_object().unwrap().keys()), BTreeSet::from_iter(&paths));

        let get_all =
            ["--json=short", "call", NAME, &paths[0], "org.freedesktop.DBus.Properties", "GetAll", "s", AGENT];
        assert_eq!(busctl(&get_all).exits(0).json()["data"][0], objects[&paths[0]][AGENT]);
        let member = Regex::new(r"<(method|signal|property) [^>]*>").unwrap();
        let members = |xml: &str| -> BTreeSet<String> {
            let interface = xml.split_once(&format!("<interface name=\"{AGENT}\">")).unwrap().1;
            let interface = interface.split_once("</interface>").unwrap().0;
            member.find_iter(interface).map(|tag| tag.as_str().to_owned()).collect()
        };
        let written = read(concat!(env!("CARGO_MANIFEST_DIR"), "/dbus/org.yog.Yog1.Agent.xml"));
        assert_eq!(members(&written), members(&busctl(&["introspect", "--xml-interface", NAME, &paths[0]]).ok()));

        let monitor = Monitor::start();
        yog.bus.call("Workspaces.Delete", &["old"], json!({"agents": true}));
        for path in &paths {
            monitor.await_signal(PATH, "InterfacesRemoved", |arguments| arguments[0] == *path);
        }
    });
}
