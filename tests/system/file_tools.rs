//! `read_file`, `edit`, `write`, `apply_patch`, `grep` and `glob`, and images.

use std::os::unix::fs::{PermissionsExt, symlink};

use crate::support::jobs::{handle_after, seq};
use crate::support::pictures::{png, size_of};
use crate::support::*;

#[test]
fn read_file_numbers_lines_pages_by_line_and_lists_directories() {
    session(|| {
        let dialogue = Dialogue::begin();
        let (repo, read) = (&dialogue.repo, |input| dialogue.call("read_file", input));
        repo.write("src/long", seq(1..=20_000));
        repo.write("src/dos", "\u{feff}one\r\ntwo");
        repo.write("src/deep/empty", "");
        repo.write("wide", "x".repeat(100_000));
        repo.write("program", b"\x7fELF\0\0\0");
        sh("mkfifo pipe").dir(repo).ok();

        assert_eq!(read(json!({"path": "src/dos"})), "1\tone\n2\ttwo\n");
        let page = read(json!({"path": "src/long"}));
        let next: u32 = page.rsplit("offset ").next().unwrap().split(' ').next().unwrap().parse().unwrap();
        assert!(page.len() < 33 << 10 && page.contains(&format!("\n{0}\t{0}\n[lines 1 to {0} of 20000;", next - 1)));
        assert!(
            read(json!({"file_path": "src/long", "offset": next, "limit": 2}))
                .starts_with(&format!("{next}\t{next}\n"))
        );
        assert_eq!(read(json!({"path": "src"})), "deep/\ndos\nlong\n");
        for (input, said) in [
            (json!({"path": "src/deep/empty"}), "is empty"),
            (json!({"path": "src/dos", "offset": 9}), "has only 2 lines"),
            (json!({"path": "wide"}), "more in this line"),
            (json!({"path": "program"}), "cannot be shown"),
            (json!({"path": "pipe"}), "not a regular file"),
            (json!({"path": "missing"}), "No such file"),
        ] {
            assert_contains(&read(input), said);
        }
    });
}

#[test]
fn an_edit_changes_only_its_own_bytes_and_a_failed_one_shows_the_nearest_match() {
    session(|| {
        let dialogue = Dialogue::begin();
        let repo = &dialogue.repo;
        let edit = |path: &str, old: &str, new: &str| {
            dialogue.call("edit", json!({"path": path, "old_string": old, "new_string": new}))
        };
        let (script, bytes) = (repo.path.join("run"), |name: &str| std::fs::read(repo.path.join(name)).unwrap());
        repo.write("run", b"# caf\xe9\r\nif a:\r\n\treturn 1\r\nif b:\r\n\treturn 1");
        std::fs::set_permissions(&script, std::fs::Permissions::from_mode(0o555)).unwrap();
        symlink("run", repo.path.join("link")).unwrap();

        assert_contains(&edit("run", "return 1", "return 2"), "2 times in run, at lines 3, 5");
        repo.write("thrice", "x\nx\nx\n");
        assert_contains(&edit("thrice", "x\nx\n", "y\n"), "in two ways that overlap");
        let missed = edit("run", "if b:\n    return 1", "x");
        assert_contains(
            &missed,
            "at line 4, and first differs in line 5, only in white space:\n4\tif b:\n5\t\treturn 1",
        );
        assert_eq!(edit("link", "if b:\n\treturn 1", "if b:\n\tpass\n\treturn 2"), "Changed link at line 4.\n");
        assert_eq!(bytes("run"), b"# caf\xe9\r\nif a:\r\n\treturn 1\r\nif b:\r\n\tpass\r\n\treturn 2");
        assert_eq!(script.metadata().unwrap().permissions().mode() & 0o777, 0o555);
        assert!(repo.path.join("link").is_symlink());

        let text = "$(touch never) 'quoted' \\n\n";
        dialogue.call("write", json!({"path": "new/deep/file", "content": text}));
        std::fs::hard_link(repo.path.join("new/deep/file"), repo.path.join("twin")).unwrap();
        dialogue.call("edit", json!({"path": "twin", "old_string": "e", "new_string": "E", "replace_all": true}));
        assert_lacks(&journal::everything(), "not fully recorded");
        assert_eq!(repo.read("new/deep/file"), text.replace('e', "E"));
        dialogue.call("write", json!({"path": "run", "content": "all\nnew\n"}));
        assert_eq!(bytes("run"), b"all\r\nnew\r\n");
    });
}

#[test]
fn a_patch_changes_several_files_or_none() {
    session(|| {
        let dialogue = Dialogue::begin();
        let repo = &dialogue.repo;
        let patch = |body: &str| {
            dialogue.call("apply_patch", json!({"input": format!("*** Begin Patch\n{body}\n*** End Patch")}))
        };
        repo.write("a.py", "def a():\r\n    x = 1\r\n\r\ndef b():\r\n    x = 1\r\n");
        repo.write("old", "old\n");
        let changes = "*** Add File: README\n+anew\n*** Add File: empty\n*** Delete File: old\n\
                       *** Update File: a.py\n*** Move to: src/b.py\n@@ def b():\n-    x = ";

        let failed = patch(&format!("{changes}7\n+    x = 2"));
        assert_contains(
            &failed,
            "nothing was changed: a.py: hunk 1 does not match the file. The nearest match is at line",
        );
        assert!(repo.has("old") && !repo.has("empty"));
        assert_contains(&patch(&format!("{changes}1\n+    x = 2")), "Changed a.py at line 5.");
        assert_eq!(repo.read("src/b.py"), "def a():\r\n    x = 1\r\n\r\ndef b():\r\n    x = 2\r\n");
        assert_eq!([repo.read("README"), repo.read("empty")], ["anew\n", ""]);
        assert!(!repo.has("old") && !repo.has("a.py"));

        // These parts fit, and the last cannot be written.
        let before = repo.git(&["status", "--porcelain"]);
        let denied = patch(
            "*** Update File: README\n*** Move to: moved\n-anew\n+changed\n*** Delete File: empty\n\
             *** Add File: made\n+x\n*** Add File: .git/hooks/pre-commit\n+x",
        );
        assert_contains(&denied, "nothing was changed");
        assert_eq!((repo.git(&["status", "--porcelain"]), repo.read("README")), (before, "anew\n".into()));

        std::fs::File::create(repo.path.join("big.db")).unwrap().set_len(70 << 20).unwrap();
        assert_contains(&patch("*** Update File: README\n*** Move to: big.db"), "big.db exists");
        write_program(repo.path.join("run"), "old");
        assert_eq!(patch("*** Delete File: run\n*** Add File: run\n+new\n"), "Replaced run.\n");
        assert_eq!(repo.read("run"), "new\n");
        assert_ne!(repo.path.join("run").metadata().unwrap().permissions().mode() & 0o100, 0);
    });
}

#[test]
fn grep_and_glob_skip_what_git_ignores_and_say_what_they_leave_out() {
    session(|| {
        let dialogue = Dialogue::begin();
        let repo = &dialogue.repo;
        repo.write(".gitignore", "build/\n");
        repo.write("build/out.rs", "needle\n");
        repo.write(".github/ci.yml", "a\r\nNeedle\r\nb\r\n");
        repo.write("src/deep/a.rs", "needle()\n");
        repo.write("blob.bin", b"needle\0");
        repo.write("many", seq(1..=5000));
        let (grep, glob) = (|input| dialogue.call("grep", input), |input| dialogue.call("glob", input));

        assert_eq!(grep(json!({"pattern": "needle"})), "src/deep/a.rs:1:needle()\n");
        let around = grep(json!({"pattern": "^needle$", "ignore_case": true, "context": 1}));
        assert_eq!(around, ".github/ci.yml-1-a\n.github/ci.yml:2:Needle\n.github/ci.yml-3-b\n");
        let all = grep(json!({"pattern": "needle", "glob": "*.rs", "files_only": true, "ignored": true}));
        assert_eq!(all, "build/out.rs\nsrc/deep/a.rs\n");
        assert_eq!(grep(json!({"pattern": "(?i)needle", "glob": "!*.rs", "files_only": true})), ".github/ci.yml\n");
        assert_contains(&grep(json!({"pattern": "[0-9]", "path": "many"})), "more lines do not fit");
        assert_contains(&grep(json!({"pattern": "needle("})), "the pattern is wrong");
        assert_contains(&grep(json!({"pattern": "absent"})), "No line matches, outside what git ignores");

        assert_eq!(glob(json!({"pattern": "*.{rs,yml}"})), ".github/ci.yml\nsrc/deep/a.rs\n");
        assert_eq!(glob(json!({"pattern": "deep/*", "path": "src"})), "src/deep/a.rs\n");
        assert_eq!(
            glob(json!({"pattern": format!("{}/src/**/*.rs", repo.dir())})),
            format!("{}/src/deep/a.rs\n", repo.dir())
        );
        assert_contains(&glob(json!({"pattern": "HEAD", "ignored": true})), "No file matches");
    });
}

#[test]
fn every_file_tool_is_confined_and_a_rule_for_apply_patch_holds_edits_too() {
    session(|| {
        const SECRET: &str = "BEGIN PRIVATE KEY";
        write(home().join(".ssh/id_ed25519"), SECRET);
        write(home().join("notes"), "mine\n");
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, agent, .. } = &dialogue;
        symlink(home().join(".ssh/id_ed25519"), repo.path.join("key")).unwrap();
        for (tool, input) in [
            ("read_file", json!({"path": "~/.ssh/id_ed25519"})),
            ("grep", json!({"pattern": ".", "path": "~/.ssh"})),
            ("glob", json!({"pattern": "~/.ssh/*"})),
        ] {
            assert_contains(&dialogue.call(tool, input), "reaches for a secret");
        }
        for (tool, input) in [
            ("read_file", json!({"path": "key"})),
            ("grep", json!({"pattern": "BEGIN PRIV[A]TE", "path": "~", "glob": "id_*"})),
            ("edit", json!({"path": "key", "old_string": "nothing", "new_string": "x"})),
        ] {
            assert_lacks(&dialogue.call(tool, input), SECRET);
        }
        for (tool, input) in [
            ("write", json!({"path": "~/notes", "content": "theirs"})),
            ("edit", json!({"path": "~/notes", "old_string": "mine", "new_string": "theirs"})),
            ("apply_patch", json!({"input": "*** Delete File: ~/notes"})),
            ("write", json!({"path": ".git/config", "content": "theirs"})),
        ] {
            assert_contains(&dialogue.call(tool, input), "the sandbox denied a write");
        }
        assert_eq!(read(home().join("notes")), "mine\n");

        yog.configure("policy:\n  rules:\n    - command: apply_patch\n      verdict: hold\n");
        dialogue.reply(call("write", json!({"path": "file", "content": ""})));
        yog.await_held(agent);
    });
}

#[test]
fn an_image_that_a_tool_reads_or_prints_reaches_a_model_that_sees_and_others_are_told() {
    session(|| {
        let dialogue = Dialogue::begin();
        let Dialogue { yog, repo, .. } = &dialogue;
        let small = png(30, 20, 10);
        repo.write("small.png", &small);
        repo.write("wide.png", png(3136, 8, 20));
        repo.write("torn.png", &small[..small.len() - 20]);

        let marker = dialogue.call("read_file", json!({"path": "small.png"}));
        assert_contains(&marker, "small.png, 30×20]");
        assert_contains(&dialogue.bash("cat wide.png"), "3136×8, shown at 1568×4");
        assert_contains(&dialogue.call("read_file", json!({"path": "torn.png"})), "cannot read the image");
        dialogue.bash("cat torn.png");
        let images = dialogue.request().images.clone();
        assert_eq!((images.len(), &images[0], size_of(&images[1])), (2, &small, (1568, 4)));
        let blob = handle_after(&marker, "[image ");
        dialogue.call("read_tool_output", json!({"address": blob}));
        assert_eq!(dialogue.request().images[2], small);

        yog.model.stand_in_for(Server { is_blind: true, ..Server::default() });
        assert_contains(
            &dialogue.call("read_file", json!({"path": "small.png"})),
            &format!("You cannot see image {blob}"),
        );
        dialogue.finish();
        assert_eq!(yog.model.refusals().len(), 1);
    });
}

#[test]
fn images_that_a_provider_refuses_cost_no_other_agent_its_sight_or_its_window() {
    session(|| {
        let yog = Yog::scripted(|request| match request.goal().lines().next().unwrap() {
            "odd" if !request.images.is_empty() => http_error(400, "The image dimensions are too small"),
            "heavy" if !request.images.is_empty() => http_error(413, "Payload Too Large"),
            _ => say("Done."),
        });
        write(home().join("shot.png"), png(6, 6, 0));
        for (goal, images) in [("odd", 0), ("heavy", 0), ("fine", 1)] {
            let agent = yog.finish(&yog.start_with(goal, json!({"attach": [home().join("shot.png")]})));
            assert_has(&agent, json!({"window_source": "assumed"}));
            let request = yog.model.last();
            assert_eq!((request.images.len(), request.prompt().contains("provider refused")), (images, images == 0));
        }
    });
}

#[test]
fn attach_gives_the_agent_images_and_files_and_refuses_what_it_cannot_give() {
    session(|| {
        let yog = Yog::scripted(|request| match request.prompt().split_once("a read-only copy is ") {
            Some((_, rest)) if request.round() == 0 => bash(&format!("wc -c < {}", rest.split(']').next().unwrap())),
            _ => say("Done."),
        });
        let repo = Repo::new("project");
        write(home().join("shot.png"), png(6, 6, 0));
        write(home().join("log.txt"), "it broke\r\n");
        write(home().join("data.bin"), [0; 5000]);
        write(home().join(".netrc"), "password");
        let start = cli(&["start", "see this", "-C", repo.dir(), "--attach", "shot.png", "--attach", "log.txt"]);
        let agent = start.dir(home()).json().text("handle").to_owned();
        assert_has(&yog.finish(&agent), json!({"title": "see this"}));
        assert_eq!(yog.model.last().images, [png(6, 6, 0)]);
        assert_contains(yog.model.last().last_result(), &format!("\n{}\n", png(6, 6, 0).len()));
        assert_contains(yog.model.last().prompt(), "it broke\n[end of log.txt]");

        cli(&["message", &agent, "and this", "--attach", "data.bin"]).dir(home()).ok();
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "\n5000\n");
        for (path, cause) in [("missing", "No such file"), (".", "not a regular file"), (".netrc", "hidden")] {
            assert_contains(&cli(&["message", &agent, "x", "--attach", path]).dir(home()).exits(1).stderr, cause);
            assert_contains(&cli(&["start", "x", "--attach", path]).dir(home()).exits(1).stderr, cause);
        }
        assert_eq!(yog.list().len(), 1);
    });
}
