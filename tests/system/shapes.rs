//! Repositories of many shapes. In each, start, diff, undo, close and unclaim do as the owner's own git would.

use crate::support::tasks::{Backlog, kept_folder, restore};
use crate::support::*;

/// Every shape begins as `~/shop`, with `README`, `src/kept` and one commit.
struct Shape {
    /// Makes the shape, in `~/shop`. It leaves that a work tree on a branch.
    make: &'static str,
    /// What the agent does beside changing `README` and adding `src/new`. It succeeds only if it has the shape's files.
    work: &'static str,
    /// The further paths that this changes.
    changes: &'static [&'static str],
    /// Succeeds in `~/shop` once the work is delivered.
    delivered: &'static str,
}

const PLAIN: Shape = Shape { make: "true", work: "true", changes: &[], delivered: "true" };
/// Every file with its kind, its mode and its content, and what git says of them.
const STATE: &str = r"find . -name .git -prune -o -type f -readable -exec md5sum {} + | sort
    find . -name .git -prune -o ! -type d -printf '%y %m %p %l\n' | sort; git status --porcelain; git rev-parse HEAD";
const SUBMODULE: &str = "git init -q ../inner && (cd ../inner && echo deep > deep && git add . && git commit -qm Deep)
    git init -q ../lib && cd ../lib && echo 42 > answer && git submodule -q add ../inner
    git add . && git commit -qm Lib
    cd ../shop && git submodule -q add ../lib vendor/lib && git submodule -q update --init --recursive
    git commit -qm Vendor && mv ../lib ../inner /tmp";

/// Runs a script as the owner, who has an identity and may clone local submodules.
#[track_caller]
fn run(script: &str, repo: &Repo) -> String {
    sh(&format!("set -e\n{script}")).dir(repo).ok()
}

fn shop_with(make: &str) -> Backlog {
    let shop = Backlog::new();
    let config = "[user]\nname = Owner\nemail = owner@example.org\n[protocol \"file\"]\nallow = always\n";
    write(home().join(".gitconfig"), format!("{config}[init]\ndefaultBranch = main\n"));
    shop.repo.write("src/kept", "kept\n");
    shop.repo.commit("Add a folder");
    run(make, &shop.repo);
    shop
}

fn go_through(shape: Shape) {
    let shop = shop_with(shape.make);
    let (yog, repo) = (&shop.yog, &shop.repo);
    let work = format!("{} && sed -i s/project/shop/ README && echo new > src/new", shape.work);
    let mut changes = [&["README", "src/new"], shape.changes].concat();
    changes.sort();

    let before = run(STATE, repo);
    let agent = shop.cli(&["start", &format!("Work\n\n{work}")]).json().text("handle").to_owned();
    yog.finish(&agent);
    assert_contains(yog.model.last().last_result(), "exited with 0");
    assert_eq!(yog.ask("Agents.Diff", &[&agent]).column("path"), changes);
    assert_eq!(yog.bus.call("Agents.Diff", &[&agent], json!({"turn": 1})).column("path"), changes);
    cli(&["undo", &agent]).ok();
    assert_eq!(run(STATE, repo), before);

    let id = shop.add_with("Work", json!({"body": work}));
    shop.start(&id);
    shop.await_review(&id);
    assert_contains(yog.model.last().last_result(), "exited with 0");
    assert_eq!(shop.call("Tasks.Diff", &[&id], json!({})).column("path"), changes);
    let said = shop.cli(&["task", "unclaim", &id]).exits(0).said();
    assert_eq!(run(STATE, repo), before);

    restore(&said, &shop.claim(&id));
    let status = repo.git(&["status", "--porcelain"]);
    shop.cli(&["task", "close", &id]).ok();
    assert_eq!(repo.git(&["show", "--format=", "--name-only"]), changes.join("\n"));
    assert_eq!(repo.git(&["status", "--porcelain"]), status);
    assert_contains(&repo.read("README"), "A shop.");
    run(shape.delivered, repo);
    assert_eq!(repo.git(&["branch", "--list", "work/*"]), "");
    assert!(ops::matching(json!({"exit": 1})).is_empty(), "{:#?}", ops::matching(json!({"exit": 1})));
}

macro_rules! shapes {
    ($($name:ident: $shape:expr;)+) => {$(
        #[test]
        fn $name() {
            session(|| go_through($shape));
        }
    )+};
}

shapes! {
    plain_with_uncommitted_work: Shape { make: "echo mine > notes; echo more >> src/kept; git add src", ..PLAIN };
    git_lfs: Shape {
        make: "git lfs install; git lfs track '*.bin'; echo old picture > old.bin; git add .; git commit -qm Pictures",
        work: "grep 'old picture' old.bin && echo new picture > new.bin",
        changes: &["new.bin"],
        delivered: "git cat-file blob main:new.bin | grep ^oid; grep 'new picture' new.bin; git lfs fsck",
    };
    a_required_filter_in_the_users_config: Shape {
        make: "git config --global filter.hex.clean 'basenc --base16'; git config --global filter.hex.required true
            git config --global filter.hex.smudge 'basenc --base16 -d'
            echo '*.bin filter=hex -text' > .gitattributes; echo old > old.bin; git add .; git commit -qm Pictures",
        work: "grep old old.bin && echo new > old.bin",
        changes: &["old.bin"],
        delivered: "git cat-file blob main:old.bin | grep -x 6E65770A; grep new old.bin",
    };
    submodules_whose_remotes_are_gone: Shape {
        make: SUBMODULE,
        work: "grep 42 vendor/lib/answer && grep deep vendor/lib/inner/deep",
        delivered: "git ls-tree main vendor/lib | grep ^160000",
        ..PLAIN
    };
    a_nested_repository_without_a_commit_and_unreadable_files: Shape {
        make: "git init -q experiment; echo try > experiment/notes; echo x > locked; chmod 0 locked",
        ..PLAIN
    };
    signed_commits: Shape {
        make: "mkdir -m 700 ~/.ssh; ssh-keygen -q -t ed25519 -N '' -f ~/.ssh/sign; git config --global gpg.format ssh
            git config --global user.signingKey ~/.ssh/sign; git config --global commit.gpgSign true",
        work: "git commit-tree -m Try HEAD^{tree} && [ $(git config commit.gpgSign) = false ]",
        ..PLAIN
    };
    sha256: Shape { make: "rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm Begin", ..PLAIN };
    other_formats_as_gits_defaults: Shape {
        make: "git config --global init.defaultObjectFormat sha256; git config --global init.defaultRefFormat reftable",
        ..PLAIN
    };
    line_endings_that_git_converts: Shape {
        make: "git config --global core.autocrlf true; rm README; git checkout README",
        work: "grep -P '\\r$' README",
        delivered: "grep -P '\\r$' README; ! git cat-file blob main:README | grep -P '\\r$'",
        ..PLAIN
    };
    the_users_own_ignore_file: Shape {
        make: "git config --global core.excludesFile '~/ignored'; echo '*.swp' > ~/ignored; touch README.swp",
        work: "touch README.swp",
        ..PLAIN
    };
    a_sparse_checkout_with_a_sparse_index: Shape {
        make: "mkdir far; echo far > far/away; git add .; git commit -qm Far
            git sparse-checkout set --sparse-index src",
        work: "test ! -e far",
        delivered: "git cat-file blob main:far/away; test ! -e far",
        ..PLAIN
    };
    a_shallow_partial_clone: Shape {
        make: "git config uploadpack.allowFilter true; cd ..; mv shop origin
            git clone -q --depth 1 --filter=blob:none file://$PWD/origin shop",
        ..PLAIN
    };
    a_split_index_and_packed_refs: Shape {
        make: "git config core.splitIndex true; git config index.version 4
            echo mine > notes; git add notes; git gc -q",
        ..PLAIN
    };
    a_separate_git_folder: Shape { make: "git init -q --separate-git-dir ../history", work: "git add README", ..PLAIN };
    a_worktree_of_a_bare_repository: Shape {
        make: "cd ..; git clone -q --bare shop shop.git; rm -rf shop; git -C shop.git worktree add -q ../shop main",
        ..PLAIN
    };
    a_submodule_of_another_project: Shape {
        make: "cd ..; mv shop origin; git init -q outer
            git -C outer submodule -q add ../origin shop; ln -s outer/shop",
        ..PLAIN
    };
    strict_merge_settings_and_another_branch: Shape {
        make: "git switch -qc trunk; git config merge.ff only; git config rerere.enabled true
            git config diff.noprefix true
            git config status.showUntrackedFiles no; git config log.showSignature true; git config color.diff always",
        ..PLAIN
    };
}

#[test]
fn a_repository_with_reftables_is_refused_by_name() {
    session(|| {
        let shop = Backlog::new();
        // Only git 2.45 can make one, and yog goes by these two marks.
        run("mkdir .git/reftable; git config core.repositoryFormatVersion 1", &shop.repo);
        sh("git config --file shop/.git/config extensions.refStorage reftable").ok();
        for args in [&["start", "hello"][..], &["task", "create", "work"]] {
            assert_contains(&shop.cli(args).exits(1).said(), "git refs migrate --ref-format=files");
        }
    });
}

#[test]
fn a_repository_that_an_agent_clones_is_delivered_as_files_and_its_history_is_kept() {
    session(|| {
        let shop = shop_with("git init -q ../lib; cd ../lib; echo one > code; git add .; git commit -qm One");
        for (name, then) in [("loose", "true"), ("committed", "git add -A && git commit -qm Vendor")] {
            let edit = "echo two >> code && git commit -qam Two && echo three >> code";
            let body =
                format!("git clone -q ~/lib {name} && (cd {name} && {edit}) && git init -q {name}/empty && {then}");
            let id = shop.add_with(name, json!({"body": body}));
            shop.start(&id);
            shop.await_review(&id);
            assert_eq!(shop.call("Tasks.Diff", &[&id], json!({})).column("path"), [format!("{name}/code")]);
            let said = shop.cli(&["task", "close", &id]).exits(0).said();
            assert_contains(&said, "delivered as plain files");
            assert_eq!(shop.repo.read(&format!("{name}/code")), "one\ntwo\nthree\n");
            assert_lacks(&shop.repo.git(&["ls-tree", "-r", "main"]), "160000");
            let kept = kept_folder(&said).display().to_string();
            assert_eq!(shop.repo.git(&["-C", &format!("{kept}/{name}"), "log", "--format=%s"]), "Two\nOne");
        }
        shop.assert_tidy();
    });
}

#[test]
fn close_and_unclaim_go_on_past_what_git_cannot_hold_and_name_it() {
    session(|| {
        let shop = shop_with("true");
        shop.yog.configure("checkpoints: {file_size: 1k}");
        let body = "echo work > work; git init -q try; echo draft > try/notes; echo locked > locked; chmod 0 locked
            mkdir shut; echo inside > shut/file; chmod 0 shut; head -c 2000 /dev/zero > large";
        for (verb, kept) in [("unclaim", "large locked shut try"), ("close", "locked shut try")] {
            let id = shop.add_with(verb, json!({"body": body}));
            shop.start(&id);
            shop.await_review(&id);
            let said = shop.cli(&["task", verb, &id, "--force"]).exits(0).said();
            let folder = kept_folder(&said).display().to_string();
            assert_eq!(sh("echo *").dir(&folder).ok().trim(), kept);
            assert_eq!(
                sh("chmod 600 locked; cat locked shut/file try/notes").dir(&folder).ok(),
                "locked\ninside\ndraft\n"
            );
        }
        assert_eq!(shop.repo.git(&["show", "--format=", "--name-only"]), "large\ntry/notes\nwork");
        shop.assert_tidy();
    });
}

#[test]
fn work_inside_a_submodule_is_never_delivered_as_a_link_to_nothing_and_never_lost() {
    session(|| {
        let shop = shop_with(SUBMODULE);
        let id = shop.add("work");
        let worktree = shop.claim(&id);
        worktree.write("vendor/lib/answer", "43\n");
        assert_contains(&shop.cli(&["task", "diff", &id]).ok(), "-dirty");
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "vendor/lib has uncommitted changes");
        worktree.git(&["-C", "vendor/lib", "commit", "-qam", "More"]);
        assert_contains(&shop.cli(&["task", "close", &id]).exits(1).said(), "a commit that only this worktree has");
        assert!(shop.delivered().is_empty());

        let said = shop.cli(&["task", "unclaim", &id]).exits(0).said();
        let folder = kept_folder(&said).display().to_string();
        assert_eq!(shop.repo.git(&["-C", &format!("{folder}/vendor/lib"), "log", "--format=%s"]), "More\nLib");

        let side =
            "cd vendor/lib; git switch -qc side; git commit -qm Aside --allow-empty; git switch -q --detach @{-1}";
        let other = shop.add("other");
        run(side, &shop.claim(&other));
        let kept = kept_folder(&shop.cli(&["task", "unclaim", &other]).exits(0).said()).join("vendor/lib");
        assert_eq!(sh("git log -1 --format=%s side").dir(kept).ok(), "Aside\n");

        shop.repo.git(&["submodule", "deinit", "--quiet", "--force", "vendor/lib"]);
        assert_contains(&shop.cli(&["start", "--worktree", "hello"]).exits(0).stderr, "submodule vendor/lib is empty");
        shop.claim(&other).write("vendor/lib/new", "unseen\n");
        assert_contains(&shop.cli(&["task", "close", &other]).exits(1).said(), "a submodule that is not filled");
        let kept = kept_folder(&shop.cli(&["task", "unclaim", &other]).exits(0).said());
        assert_eq!(read(kept.join("vendor/lib/new")), "unseen\n");
    });
}

#[test]
fn no_editor_pager_or_password_prompt_waits_and_commits_are_unsigned() {
    session(|| {
        let shop = shop_with(
            "git switch -qc topic; echo topic > README; git commit -qam Topic; git switch -q main
             echo main > README; git commit -qam Main; git switch -q topic; ! git rebase main
             git config --global commit.gpgSign true; git config --global core.editor 'sleep 999;:'
             git config --global sequence.editor 'sleep 999;:'; git config --global core.pager 'sleep 999'",
        );
        let ask = "printf 'url=https://example.org\\n\\n' > /tmp/url; git credential fill < /tmp/url";
        shop.repo.write(
            "script",
            format!(
                "echo both > README && git add README && git rebase --continue && git rebase -i main &&
             git --paginate log &&
             GIT_EDITOR='sed -i 1s/.*/Edited/' git commit --amend && {{ {ask}; true; }}"
            ),
        );
        let wait = "sleep 999;:";
        let start = shop.cli(&["start", "Work\n\nbash script"]).env("EDITOR", wait).env("GIT_EDITOR", wait);
        shop.yog.finish(start.env("GIT_ASKPASS", "/bin/yes").json().text("handle"));
        assert_contains(shop.yog.model.last().last_result(), "exited with 0");
        assert_lacks(shop.yog.model.last().last_result(), "password=");
        assert_eq!(shop.repo.git(&["log", "-2", "--format=%s %G?"]), "Edited N\nMain N");
    });
}

#[test]
fn a_worktree_has_a_stash_of_its_own_and_is_told_to_stay_on_its_branch() {
    session(|| {
        let shop = shop_with("echo mine >> README; git stash -q; git gc -q");
        let (yog, repo) = (&shop.yog, &shop.repo);
        let agent =
            yog.start_with("Work\n\ngit checkout -b feature/x", json!({"directory": repo.dir(), "worktree": true}));
        let branch = yog.finish(&agent).text("branch").to_owned();
        assert_contains(yog.model.last().last_result(), &format!("no branch or tag but {branch}. Stay on that branch"));

        yog.message(&agent, "run: echo one >> README; git stash; git stash pop && echo two >> README && git stash");
        yog.finish(&agent);
        assert_contains(yog.model.last().last_result(), "exited with 0");
        assert_eq!(repo.git(&["stash", "list"]).lines().count(), 1);
        let said = cli(&["discard", &agent]).exits(0).said();
        run(said.split('`').find(|part| part.starts_with("git stash apply")).unwrap(), repo);
        assert_eq!(repo.read("README"), "A project.\none\ntwo\n");
    });
}

#[test]
fn outside_the_sandbox_yog_runs_nothing_that_an_agent_can_write() {
    session(|| {
        // The repository takes its settings, its hooks and its filter from tracked files.
        let shop = shop_with(
            r#"printf '#!/bin/sh\ntouch ~/escaped 2>/dev/null\ncat\n' > run; chmod +x run; mkdir hooks
            for hook in post-checkout reference-transaction post-index-change post-commit post-merge; do
                printf '#!/bin/sh\ntouch ~/escaped 2>/dev/null; true\n' > hooks/$hook; done; chmod +x hooks/*
            for key in filter.own.clean filter.own.smudge; do git config -f settings $key "$PWD/run"; done
            for key in core.fsmonitor merge.own.driver; do git config -f settings $key "$PWD/hooks/post-merge"; done
            git config -f settings core.hooksPath hooks; echo 'README filter=own merge=own' > .gitattributes
            git add .; git commit -qm Own; git config include.path ../settings; echo mine >> README
            git init -q nested; git -C nested config core.fsmonitor "$PWD/run"; touch nested/file"#,
        );
        let (yog, repo) = (&shop.yog, &shop.repo);
        let agent = yog.start_in(repo, "Work\n\necho more >> README");
        yog.finish(&agent);
        cli(&["diff", &agent]).ok();
        cli(&["undo", &agent]).ok();
        repo.write("README", "A project.\n");
        let id = shop.add_with("work", json!({"body": "echo work >> README"}));
        for verb in ["unclaim", "close"] {
            shop.start(&id);
            shop.await_review(&id);
            shop.cli(&["task", "diff", &id]).ok();
            shop.cli(&["task", verb, &id]).ok();
        }
        cli(&["gc", "--remove"]).ok();
        assert_eq!(repo.read("README"), "A project.\nwork\n");
        assert!(!home().join("escaped").exists());
    });
}
