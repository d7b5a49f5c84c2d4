//! What the Debian package holds. Installing it takes a whole machine, so that is in `tests/vm`.

use std::process::Command;

use crate::support::clients::CHECKOUT;
use crate::support::*;

/// The words that bash offers at a Tab after `line`, with the package's script.
fn offered(line: &str, directory: &Repo) -> Vec<String> {
    let script = r#"
        . ~/root/usr/share/bash-completion/completions/yog
        read -ra registered < <(complete -p yog)
        read -ra COMP_WORDS <<<"$1"
        COMP_WORDS+=("") COMP_CWORD=$((${#COMP_WORDS[@]} - 1)) COMP_TYPE=9
        "${registered[-2]}" yog ""
        printf '%s\n' "${COMPREPLY[@]}"
    "#;
    let words = Cmd::new("bash", &["-c", script, "bash", line]).dir(directory).ok();
    words.split_whitespace().filter(|word| !word.starts_with('-')).map(str::to_owned).collect()
}

#[test]
fn the_package_holds_sound_files_and_its_completion_offers_handles() {
    let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/deb");
    // A session has no database of packages, in which to look up the libraries.
    if !is_inside() {
        let _ = std::fs::remove_dir_all(folder);
        let mut build = Command::new(format!("{CHECKOUT}/packaging/deb"));
        let built =
            build.args([env!("CARGO_BIN_EXE_yog"), folder]).env("DPKG_DEB_COMPRESSOR_TYPE", "none").output().unwrap();
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    }
    session(|| {
        let package = sh("realpath yog_*.deb").dir(folder).ok();
        let dpkg = |action: &str, rest: &[&str]| Cmd::new("dpkg-deb", &[action, package.trim_end()]).args(rest).ok();
        assert_eq!(dpkg("--field", &["Version"]), concat!(env!("CARGO_PKG_VERSION"), "-1\n"));
        for needed in ["libc6 (>= ", "git (>= 1:2.42)", "systemd (>= 252)", "dbus-user-session", "ca-certificates"] {
            assert_contains(&dpkg("--field", &["Depends"]), needed);
        }
        for entry in dpkg("--contents", &[]).lines() {
            let is_run = entry.ends_with('/') || entry.ends_with("bin/yog");
            assert!(
                entry[1..].starts_with(if is_run { "rwxr-xr-x root/root" } else { "rw-r--r-- root/root" }),
                "{entry}"
            );
        }

        dpkg("--raw-extract", &["root"]);
        sh("md5sum --check --quiet DEBIAN/md5sums && cd DEBIAN && [ -x postinst ] && [ -x prerm ] && [ -x postrm ]")
            .dir(home().join("root"))
            .ok();
        let usr = home().join("root/usr");
        for (file, part) in [
            ("lib/systemd/catalog/yog.catalog", "Defined-By: yog"),
            ("share/dbus-1/services/org.yog.Yog1.service", "SystemdService=yog.service"),
            ("share/dbus-1/interfaces/org.yog.Yog1.xml", "org.yog.Yog1.Agents"),
            ("share/dbus-1/interfaces/org.yog.Yog1.Agent.xml", "org.yog.Yog1.Agent"),
            ("share/icons/hicolor/scalable/apps/org.yog.Yog1.svg", "<svg"),
            ("share/zsh/vendor-completions/_yog", "#compdef yog"),
            ("share/fish/vendor_completions.d/yog.fish", "--command yog"),
            ("share/doc/yog/copyright", "MIT"),
            ("share/doc/yog/docs/install.md", "yog install"),
        ] {
            assert_contains(&read(usr.join(file)), part);
        }
        assert_contains(&sh("zcat share/man/man1/yog.1.gz").dir(&usr).ok(), r"yog\-start(1)");
        assert_contains(&sh("zcat share/man/man1/yog-task-create.1.gz").dir(&usr).ok(), "priority");
        assert_eq!(sh("desktop-file-validate share/applications/org.yog.Yog1.desktop").dir(&usr).exits(0).said(), "");

        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        // systemd-analyze wants the unit's program to be there, so the package's folder stands in for /usr/bin.
        let packaged = "cp /usr/bin/systemd-analyze . && exec unshare -rm sh -c 'mount --bind root/usr/bin /usr/bin &&
            exec ./systemd-analyze --user verify root/usr/lib/systemd/user/yog.service'";
        for verify in [packaged, "systemd-analyze --user verify .config/systemd/user/yog.service"] {
            // It sets up a manager, which would take over the sockets of the real one.
            let runtime = tempfile::tempdir().unwrap();
            assert_lacks(&sh(verify).env("XDG_RUNTIME_DIR", runtime.path()).exits(0).said(), "yog");
        }

        let (agent, job) = (yog.start("say hello"), yog.launch("true", json!({})));
        let task = cli(&["task", "create", "Tidy up"]).dir(&repo).json();
        assert!(offered("yog", &repo).contains(&"start".to_owned()));
        assert_eq!(offered("yog stop", &repo), [agent.as_str()]);
        assert_eq!(offered("yog job kill", &repo), [job.as_str()]);
        assert_eq!(offered("yog show", &repo), [agent, job]);
        assert_eq!(offered("yog task close", &repo), [task.text("id")]);
        assert_eq!(offered("yog start --task", &repo), [task.text("id")]);
        assert_eq!(offered("yog --host localhost stop", &repo), [""; 0]);
    });
}
