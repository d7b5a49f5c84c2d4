//! A real notification server: dunst, on a display of its own.

use std::path::PathBuf;

use rustix::process::Signal;

use super::{Cmd, Running, await_some, await_true, home, read, write, write_program};

const BUS_VARIABLE: &str = "DBUS_SESSION_BUS_ADDRESS";
/// dunst offers buttons through a menu program. This one shows them to the test, and waits for its choice.
const MENU: &str = r#"cd "$(dirname "$0")"
cat > offering; mv offering offered
until [ -e chosen ]; do sleep 0.02; done
cat chosen; rm chosen"#;

pub struct Desktop {
    pub display: String,
    pub bus: String,
    folder: PathBuf,
    dunst: Running,
}

/// A notification as dunst has taken it.
#[derive(Debug, Clone, PartialEq)]
pub struct Notification {
    pub id: String,
    pub summary: String,
    /// As markup.
    pub body: String,
    pub is_urgent: bool,
    /// The labels, sorted.
    pub buttons: Vec<String>,
}

impl Desktop {
    pub fn open() -> Self {
        Self::on_bus(std::env::var(BUS_VARIABLE).unwrap())
    }

    /// With a session bus of its own, as another machine has.
    pub fn elsewhere() -> Self {
        Self::on_bus(first_line(Cmd::new("dbus-daemon", &["--session", "--nofork", "--print-address"])))
    }

    fn on_bus(bus: String) -> Self {
        let number = first_line(Cmd::new("Xvfb", &["-displayfd", "1", "-nolisten", "tcp", "-noreset"]));
        let (display, folder) = (format!(":{number}"), home().join("dunst"));
        write_program(folder.join("menu"), MENU);
        let settings = "markup = full\nwidth = 600\n[urgency_normal]\ntimeout = 0\n";
        write(folder.join("dunstrc"), format!("[global]\ndmenu = {}/menu\n{settings}", folder.display()));
        let dunst = Cmd::new("dunst", &["-print", "-config", "dunstrc"]).dir(&folder);
        let dunst = dunst.env("DISPLAY", &display).env(BUS_VARIABLE, &bus).spawn();
        // Any call to dunst itself would have the bus start another.
        let status = || Cmd::new("busctl", &["--address", &bus, "status", "org.freedesktop.Notifications"]).run();
        await_true("dunst to take its name", || status().code == Some(0));
        Self { display, bus, folder, dunst }
    }

    /// The command, as run at this desktop.
    pub fn at(&self, command: Cmd) -> Cmd {
        command.env("DISPLAY", &self.display).env(BUS_VARIABLE, &self.bus)
    }

    pub fn signal(&self, signal: Signal) {
        self.dunst.signal(signal);
    }

    /// Every notification and every update of one, oldest first.
    pub fn received(&self) -> Vec<Notification> {
        let parse = |record: &str| {
            let between = |start: &str, end: &str| Some(record.split_once(start)?.1.split_once(end)?.0.to_owned());
            let labels = record.lines().filter_map(|line| line.strip_prefix("\t\t\"")?.rsplit('"').nth(1));
            let mut buttons = Vec::from_iter(labels.map(str::to_owned));
            buttons.sort();
            Some(Notification {
                id: between("\tid: ", "\n")?,
                summary: between("\tsummary: '", "'\n\t")?,
                body: between("\tbody: '", "'\n\ticon")?,
                is_urgent: between("\turgency: ", "\n")? == "CRITICAL",
                buttons,
            })
        };
        let printed = self.dunst.stdout();
        printed.split_inclusive("\n}\n").filter(|record| record.ends_with("\n}\n")).filter_map(parse).collect()
    }

    /// The latest notification, once its summary and body together hold each of the texts.
    #[track_caller]
    pub fn await_latest(&self, texts: &[&str]) -> Notification {
        let has = |one: &Notification| texts.iter().all(|text| one.summary.contains(text) || one.body.contains(text));
        await_some(&format!("a notification with {texts:?}"), || self.received().pop().filter(has))
    }

    /// Returns once so many notifications are on the screen.
    #[track_caller]
    pub fn await_shown(&self, count: usize) {
        let shown = || self.at(Cmd::new("dunstctl", &["count", "displayed"])).ok();
        await_true(&format!("{count} notifications on the screen"), || shown().trim() == count.to_string());
    }

    pub fn dismiss_all(&self) {
        self.at(Cmd::new("dunstctl", &["close-all"])).ok();
    }

    /// Opens the menu of all buttons. The function presses the one with a label, and closes the menu.
    #[track_caller]
    pub fn open_menu(&self) -> impl FnOnce(&str) {
        let (offered, chosen) = (self.folder.join("offered"), self.folder.join("chosen"));
        // dunst ignores the request until it has finished with the last menu.
        await_true("dunst to open its menu", || {
            self.at(Cmd::new("dunstctl", &["context"])).ok();
            offered.exists()
        });
        move |label| {
            let menu = read(&offered);
            let line = menu.lines().find(|line| line.starts_with(&format!("#{label} (")));
            write(&offered, line.unwrap_or_else(|| panic!("no button {label} in:\n{menu}")));
            std::fs::rename(offered, &chosen).unwrap();
            await_true("the menu to close", || !chosen.exists());
        }
    }

    #[track_caller]
    pub fn press(&self, label: &str) {
        self.open_menu()(label);
    }
}

/// What a server that goes on running prints first.
fn first_line(server: Cmd) -> String {
    let server = server.spawn();
    await_some("a server to say where it listens", || Some(server.stdout().split_once('\n')?.0.to_owned()))
}
