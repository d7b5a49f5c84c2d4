//! Diff: what an agent has changed since it started, as a patch that git applies.

use std::path::Path;

use crate::support::*;

fn copy(repo: &Repo) -> Repo {
    let copy = Repo { path: repo.path.with_extension("copy") };
    Cmd::new("cp", &["-a", repo.dir(), copy.dir()]).ok();
    copy
}

/// The agent's patch, piped into `git apply`, makes `start` the same as `end`, in contents and modes.
#[track_caller]
fn assert_applies(agent: &str, start: &Repo, end: impl AsRef<Path>) {
    sh(&format!("yog diff {agent} | git apply --whitespace=nowarn")).dir(start).ok();
    let tree = |folder: &Path| sh("git add --all && git ls-files --stage").dir(folder).ok();
    assert_eq!(tree(&start.path), tree(end.as_ref()));
}

fn statuses(changes: &Value) -> Vec<(&str, &str)> {
    changes.column("path").into_iter().zip(changes.column("status")).collect()
}

#[test]
fn committed_uncommitted_and_untracked_work_is_one_patch_that_applies() {
    session(|| {
        let files = ["committed", "staged", "edited", "deleted", "moved", "mode", "emptied", "undone", "to folder"];
        let mut files = files.map(|name| (name, "one\ntwo\n")).to_vec();
        files.extend([(".gitignore", "*.log\n"), ("no newline", "end"), ("crlf", "one\r\ntwo\r\n")]);
        let (yog, repo) = (Yog::ready(), Repo::with("project", &files));
        let (start, agent) = (copy(&repo), yog.start_in(&repo, "say hello"));
        yog.finish(&agent);
        assert_eq!(yog.ask("Agents.Diff", &[&agent]), json!([]));

        sh("echo three | tee -a committed undone; git mv moved renamed").dir(&repo).ok();
        repo.commit("Work");
        sh("echo three >> staged; git add staged").dir(&repo).ok();
        let work = r#"run: sed -i s/one/uno/ edited crlf; rm deleted 'to folder'; chmod +x mode; : > emptied
            sed -i 3d undone; printf ' more' >> 'no newline'; mkdir -p new/deep 'to folder'; echo x > 'to folder/in'
            echo é > new/deep/naïve; : > new/empty; echo x > 'new/"quoted"	tab'; ln -s edited link; echo x > build.log"#;
        yog.message(&agent, work);
        yog.finish(&agent);

        let changes = yog.ask("Agents.Diff", &[&agent]);
        let with = |wanted| Vec::from_iter(statuses(&changes).into_iter().filter(|(_, is)| *is == wanted).map(|c| c.0));
        assert_eq!(with("deleted"), ["deleted", "moved", "to folder"]);
        assert_eq!(with("modified"), ["committed", "crlf", "edited", "emptied", "mode", "no newline", "staged"]);
        assert_eq!(with("added").len(), 6, "{:?}", with("added"));
        assert_has(&changes[0], json!({"path": "committed", "added_lines": 1, "removed_lines": 0}));
        let page = yog.bus.call("Agents.Diff", &[&agent], json!({"after": changes[1]["path"], "limit": 2}));
        assert_eq!(page.items(), &changes.items()[2..4]);
        assert_applies(&agent, &start, &repo);

        repo.write("image", b"\x89PNG\0\x01");
        let image = &yog.bus.call("Agents.Diff", &[&agent], json!({"after": "emptied", "limit": 1}))[0];
        assert_has(image, json!({"path": "image", "status": "added", "added_lines": 0}));
        assert_contains(image.text("patch"), "Binary files");
    });
}

#[test]
fn work_that_was_there_at_the_start_is_left_out_and_a_worktree_has_its_own_diff() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("mine", "1\n"), ("both", "1\n"), ("reset", "1\n")]));
        let clean = Repo { path: home().join("clean") };
        repo.git(&["clone", "--quiet", ".", clean.dir()]);
        let apart = yog.start_with("run: echo apart >> both", json!({"directory": repo.dir(), "worktree": true}));
        let apart = yog.finish(&apart);

        sh("echo 2 | tee -a mine both reset untracked removed").dir(&repo).ok();
        let start = copy(&repo);
        let agent = yog.start_in(&repo, "run: echo 3 >> both; echo 1 > reset; rm removed");
        yog.finish(&agent);
        let changes = yog.ask("Agents.Diff", &[&agent]);
        assert_eq!(statuses(&changes), [("both", "modified"), ("removed", "deleted"), ("reset", "modified")]);
        repo.git(&["gc", "--quiet", "--prune=now"]);
        assert_applies(&agent, &start, &repo);
        assert_applies(apart.text("handle"), &clean, apart.text("directory"));
    });
}

#[test]
fn a_file_that_became_a_link_applies() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("README", "Read.\n"), ("NOTES", "Note.\n")]));
        let (start, agent) = (copy(&repo), yog.start_in(&repo, "run: ln -sf README NOTES"));
        yog.finish(&agent);
        assert_applies(&agent, &start, &repo);
    });
}

#[test]
fn text_that_is_not_utf8_is_never_patched_into_other_bytes() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let (start, agent) = (copy(&repo), yog.start_in(&repo, r"run: printf 'caf\351\n' > latin1"));
        yog.finish(&agent);
        if !cli(&["diff", &agent]).ok().contains("Binary files") {
            assert_applies(&agent, &start, &repo);
        }
    });
}

#[test]
fn a_folder_that_became_a_link_does_not_show_what_the_link_leads_to() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("docs/page", "Public.\n")]));
        write(home().join("elsewhere/page"), "Private.\n");
        let (start, agent) = (copy(&repo), yog.start_in(&repo, "run: rm -r docs; ln -s ../elsewhere docs"));
        yog.finish(&agent);
        assert_lacks(&cli(&["diff", &agent]).ok(), "Private.");
        assert_applies(&agent, &start, &repo);
    });
}

#[test]
fn line_endings_that_git_converts_are_no_change() {
    session(|| {
        let files = [(".gitattributes", "*.bat eol=crlf\n"), ("make.bat", "one\r\ntwo\r\nthree\r\n")];
        let (yog, repo) = (Yog::ready(), Repo::with("project", &files));
        let agent = yog.start_in(&repo, "run: sed -i s/two/2/ make.bat");
        yog.finish(&agent);
        assert_has(&yog.ask("Agents.Diff", &[&agent])[0], json!({"added_lines": 1, "removed_lines": 1}));
    });
}

#[test]
fn diff_runs_no_program_of_the_repositorys_config_outside_the_sandbox() {
    session(|| {
        let (yog, repo) = (Yog::ready(), Repo::with("project", &[("file", "one\n")]));
        let agent = yog.start_in(&repo, "say hello");
        yog.finish(&agent);
        let program = format!("touch {}/ran; cat", home().display());
        for setting in ["filter.own.clean", "diff.own.textconv", "core.fsmonitor"] {
            repo.git(&["config", setting, &program]);
        }
        repo.write(".git/info/attributes", "* filter=own diff=own\n");
        // Of the same size, so that only its contents tell that it changed.
        repo.write("file", "two\n");
        assert_eq!(yog.ask("Agents.Diff", &[&agent]).column("path"), ["file"]);
        assert!(!home().join("ran").exists());
    });
}
