//! `yog install` and `yog uninstall`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde::Serialize;

use crate::bus::Client;
use crate::cli::{self, Out};
use crate::config::{Paths, process};
use crate::context::Context;
use crate::model::error::{Doing, Error, Result, bail};
use crate::model::health::Grade;
use crate::model::options::Listing;
use crate::model::text::count;
use crate::store::agents;
use crate::substrate::git;
use crate::systemd::names::{SERVER, WEB_SERVICE, WEB_SOCKET};
use crate::verbs::manager::{doctor, web};
use crate::verbs::policy::sandbox;

const UNIT: &str = include_str!("../../units/yog.service");
const ACTIVATION: &str = include_str!("../../dbus/org.yog.Yog1.service");
const DESKTOP_ENTRY: &str = include_str!("../../packaging/org.yog.Yog1.desktop");
const ICON: &str = include_str!("../../packaging/org.yog.Yog1.svg");
/// The path that the unit file has in the source, and in a package.
const PACKAGED: &str = "/usr/bin/yog";
const PACKAGED_UNIT: &str = "/usr/lib/systemd/user/yog.service";
const HEADING: &str = "# Written by `yog install`. To change it, use `systemctl --user edit yog`.";

#[derive(Serialize)]
struct Report {
    summary: String,
    files: Vec<PathBuf>,
    notices: Vec<String>,
}

impl Report {
    fn print(&self, out: Out) -> ExitCode {
        out.result(self, |report| cli::lines([&report.summary].into_iter().chain(&report.notices)))
    }
}

/// The files that `yog install` may write. Their folders come from the user manager's XDG variables, since the shell's
/// may differ.
struct Files {
    /// The unit, the activation file, the desktop entry and the icon. They would hide those of a package.
    own: [PathBuf; 4],
    /// The only file that is needed beside a package's unit.
    drop_in: PathBuf,
}

impl Files {
    fn find(cx: &Context) -> Result<Self> {
        let base = |variable, default| {
            Ok::<_, Error>(cx.systemd.variable(variable)?.map_or(cx.paths.home.join(default), PathBuf::from))
        };
        let units = base("XDG_CONFIG_HOME", ".config")?.join("systemd/user");
        let data = base("XDG_DATA_HOME", ".local/share")?;
        let own = [
            units.join(SERVER),
            data.join("dbus-1/services/org.yog.Yog1.service"),
            data.join("applications/org.yog.Yog1.desktop"),
            data.join("icons/hicolor/scalable/apps/org.yog.Yog1.svg"),
        ];
        Ok(Self { own, drop_in: units.join(format!("{SERVER}.d/install.conf")) })
    }

    fn present(&self) -> Vec<PathBuf> {
        self.own.iter().chain([&self.drop_in]).filter(|path| path.exists()).cloned().collect()
    }
}

fn remove(files: &[PathBuf]) -> Result<()> {
    for path in files {
        std::fs::remove_file(path).doing(format_args!("remove {}", path.display()))?;
    }
    Ok(())
}

pub fn install(cx: &Context, out: Out) -> Result<ExitCode> {
    doctor::systemd(cx)?;
    git::require_version(Path::new("git"))?;
    let places = Files::find(cx)?;
    let binary = Paths::binary()?;
    cx.paths.create()?;
    let mut stale = places.present();
    let (unit, files, texts) = if binary == Path::new(PACKAGED) && Path::new(PACKAGED_UNIT).exists() {
        let text = format!("{HEADING}\n[Service]\n{}", environment(&cx.paths));
        (PACKAGED_UNIT.into(), vec![places.drop_in], vec![text])
    } else {
        let quoted = binary.to_string_lossy().replace('%', "%%").replace('$', r"\\$").replace('`', r"\\`");
        let entry = DESKTOP_ENTRY.replace("Exec=yog", &format!("Exec=\"{quoted}\""));
        let texts = vec![unit_text(&cx.paths, &binary)?, ACTIVATION.into(), entry, ICON.into()];
        (places.own[0].clone(), places.own.into(), texts)
    };
    stale.retain(|path| !files.contains(path));
    remove(&stale)?;
    for (path, text) in files.iter().zip(texts) {
        let written = std::fs::create_dir_all(path.parent().unwrap_or(path)).and_then(|()| std::fs::write(path, text));
        written.doing(format_args!("write {}", path.display()))?;
    }
    cx.systemd.enable(&unit)?;
    if !cx.systemd.restart(SERVER)? {
        bail!(Failed, "the service did not start; `yog doctor` and `journalctl --user -u yog` say why");
    }

    // The web view's socket stays, and starts the new binary at the next request.
    cx.systemd.stop(&[WEB_SERVICE.into()])?;

    let notices = advice(cx)?;
    let summary = format!("{SERVER} is installed and running, from {}", binary.display());
    Ok(Report { summary, files, notices }.print(out))
}

/// Says what is still wrong with the machine after an install, and what to do next.
fn advice(cx: &Context) -> Result<Vec<String>> {
    let mut notices = Vec::new();
    let sandbox = sandbox::try_out(cx);
    if sandbox.status == Grade::Failed
        && let Some(remedy) = sandbox.remedy
    {
        notices.push(format!("The sandbox does not work: {}; {remedy}", sandbox.detail));
    }
    if doctor::lingering().status != Grade::Ok {
        notices
            .push("Lingering is off, so your last logout ends every agent. Turn it on: loginctl enable-linger".into());
    }
    let next = if Client::connect()?.workspaces().providers(Listing::default())?.is_empty() {
        "Next, in a project, with ANTHROPIC_API_KEY or OPENAI_API_KEY set: yog start \"GOAL\"\n\
         For any other provider, see: yog provider add --help"
    } else {
        "Next, in a project: yog start \"GOAL\""
    };
    notices.push(next.into());
    Ok(notices)
}

fn quote(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n").replace('%', "%%"))
}

/// The unit's `Environment=` lines. The user manager has none of the shell's variables, so the unit carries those that
/// find git and the data.
fn environment(paths: &Paths) -> String {
    let search_path = process::search_path();
    let absolute: Vec<&str> = search_path.split(':').filter(|folder| folder.starts_with('/')).collect();
    let mut lines = format!("Environment={}\n", quote(&format!("PATH={}", absolute.join(":"))));
    for (name, path) in paths.variables().into_iter().filter(|(name, _)| name.ends_with("_HOME")) {
        lines += &format!("Environment={}\n", quote(&format!("{name}={}", path.display())));
    }
    lines
}

fn unit_text(paths: &Paths, binary: &Path) -> Result<String> {
    let Some(binary) = binary.to_str().filter(|path| !path.contains(|c: char| c.is_control() || "\"'\\".contains(c)))
    else {
        bail!(Refused, "systemd cannot run a program at {binary:?}; move it to a path without quotes or backslashes");
    };
    // The colon keeps systemd from expanding a `$` in the path.
    let unit = UNIT.replace(PACKAGED, &quote(&format!(":{binary}")));
    Ok(format!("{HEADING}\n{}", unit.replace("\n[Install]", &format!("{}\n[Install]", environment(paths)))))
}

pub fn uninstall(cx: &Context, out: Out) -> Result<ExitCode> {
    let files = Files::find(cx)?.present();
    let has_package = Path::new(PACKAGED_UNIT).exists();
    if cx.systemd.unit_property(SERVER, "UnitFileState")? == "enabled" {
        cx.systemd.disable(SERVER)?;
    }
    remove(&files)?;
    cx.systemd.stop(&[SERVER.into()])?;
    if cx.systemd.exists(WEB_SOCKET)? {
        web::turn_off(cx)?;
    }
    cx.systemd.reload_files()?;

    let mut notices =
        vec![format!("Your data stays in {} and {}", cx.paths.data().display(), cx.paths.state().display())];
    if has_package {
        notices
            .push("The package stays, so the next call starts its service. To remove it: sudo apt remove yog".into());
    }
    let running = cx.db.read(agents::running).map_or(0, |agents| agents.len());
    if running > 0 {
        notices.push(format!(
            "{} still at work; to end that now: systemctl --user stop yog.slice",
            count(running, "agent")
        ));
    }
    let state = match (has_package, files.is_empty()) {
        (true, _) => "is stopped, and will not start at login",
        (false, true) => "was not installed",
        (false, false) => "is stopped and removed",
    };
    Ok(Report { summary: format!("{SERVER} {state}"), files, notices }.print(out))
}
