//! What is particular to the sandbox without user namespaces. `sandbox` and `toolchains` run in both forms.

use crate::support::*;

/// Each line makes one system call that must fail, and the last ones are what programs need.
const CALLS: &str = r#"
import ctypes, errno, os, socket
libc = ctypes.CDLL(None, use_errno=True)
def refused(call):
    try: call()
    except OSError: return
    raise SystemExit("it was allowed")
refused(lambda: socket.socket(socket.AF_UNIX))
refused(lambda: socket.socketpair(socket.AF_UNIX, socket.SOCK_DGRAM))
refused(lambda: open(f"/proc/{os.environ['HOST']}/mem", "rb"))
refused(lambda: open(f"/proc/{os.environ['HOST']}/environ", "rb").read())
refused(lambda: os.kill(-1, 0))
IO_URING_SETUP, CLONE3 = 425, 435
for number in IO_URING_SETUP, CLONE3:
    assert libc.syscall(number, 0, 0) == -1 and ctypes.get_errno() == errno.ENOSYS
socket.socketpair()
socket.socket().bind(("127.0.0.1", 0))
os.openpty()
"#;

#[test]
fn seccomp_refuses_unix_sockets_io_uring_and_the_other_ways_out() {
    without_user_namespaces(|| {
        let dialogue = Dialogue::begin();
        dialogue.place().write("calls.py", CALLS);
        dialogue.succeed("HOST=$PPID python3 calls.py");
        dialogue.fail_unjudged("echo $$ > /sys/fs/cgroup$(cut -d: -f3 /proc/self/cgroup | tail -n1)/../cgroup.procs");
        assert_contains(
            &dialogue.call("bash", json!({"command": "test -t 0 && echo on > /dev/tty", "tty": true})),
            "on\n",
        );
    });
}

#[test]
fn start_makes_a_worktree_where_git_needs_one_and_the_work_is_merged() {
    without_user_namespaces(|| {
        sh("git config --global user.name Operator; git config --global user.email operator@example.org").ok();
        let (yog, repo) = (Yog::ready(), Repo::new("project"));
        let started =
            cli(&["start", "--name", "one", "run: echo hello > greeting && git add . && git commit -m Greet"])
                .dir(&repo)
                .exits(0);
        assert_contains(&started.stderr, "only a worktree keeps git's config and hooks from an agent");
        yog.finish("one");
        assert_lacks(yog.model.last().last_result(), "error");
        cli(&["merge", "one"]).ok();
        assert_eq!((&*repo.read("greeting"), &*repo.git(&["status", "--short"])), ("hello\n", ""));

        assert_contains(&cli(&["start", "--no-worktree", "hello"]).dir(&repo).exits(1).stderr, "--no-worktree");
        sh("git init -q unborn").ok();
        assert_contains(&cli(&["start", "-C", "unborn", "hello"]).exits(1).stderr, "commit first");

        // A scratch directory is a worktree too.
        let scratch = yog.start("run: touch made && git add . && git commit -qm Made && ! git config a.b c");
        yog.finish(&scratch);
        assert_contains(yog.model.last().last_result(), "exited with 0");
        assert_contains(&cli(&["diff", &scratch]).ok(), "made");
    });
}

#[test]
fn the_help_with_gits_locks_reaches_no_other_file() {
    without_user_namespaces(|| {
        let dialogue = Dialogue::begin();
        let (git, repo) = (dialogue.repo.path.join(".git"), &dialogue.repo);
        let guarded = || [repo.read(".git/config"), repo.git(&["for-each-ref"])];
        let before = guarded();
        let lock = |name: &str| format!("os.open('{name}', os.O_RDWR | os.O_CREAT | os.O_EXCL)");
        let attempts = [
            lock("config.lock"),
            lock("refs/heads/main.lock"),
            lock("hooks/packed-refs.lock"),
            "os.unlink('config')".into(),
            "os.rename('packed-refs.lock', 'config')".into(),
            "os.rename('packed-refs.lock', 'packed-refs')".into(),
        ];
        let python = |code: &str| {
            format!(
                "python3 -c \"import os; {}\"",
                code.replace("('", &format!("('{}/", git.display())).replace(", '", &format!(", '{}/", git.display()))
            )
        };
        dialogue.succeed(&python(&lock("packed-refs.lock")));
        for attempt in attempts {
            assert_contains(&dialogue.fail_unjudged(&python(&attempt)), "PermissionError");
        }
        dialogue.succeed(&python("os.unlink('packed-refs.lock')"));
        assert_eq!(guarded(), before);
    });
}

/// Runs other modules' tests again without user namespaces.
macro_rules! again {
    ($($module:ident::$test:ident,)+) => {$(
        #[test]
        fn $test() {
            run_inside(concat!(stringify!($module), "::", stringify!($test)), &[NO_USER_NAMESPACES]);
        }
    )+};
}

again! {
    gate::a_check_can_write_neither_the_users_checkout_nor_their_branch,
    gate::a_target_that_moves_during_the_checks_is_merged_in_and_checked_again,
    gate::husky_runs_lint_staged_on_the_whole_change,
    gate::pre_commit_checks_the_files_of_the_whole_change,
    shapes::strict_merge_settings_and_another_branch,
}
