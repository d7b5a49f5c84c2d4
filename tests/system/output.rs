//! A job's output: folding, blobs, pages, the capture limit and retention.

use crate::support::jobs::{seq, until};
use crate::support::*;

fn blob_files() -> usize {
    std::fs::read_dir(data().join("blobs")).unwrap().count()
}

/// All of a blob or of a job's output, as `yog page` writes it into a file.
fn original(handle: &str) -> Vec<u8> {
    sh(&format!("yog page {handle} read --all > original")).ok();
    std::fs::read(home().join("original")).unwrap()
}

#[test]
fn text_past_either_limit_folds_into_a_blob_that_its_content_names() {
    session(|| {
        let yog = Yog::installed();
        assert_has(&yog.run("seq 80"), json!({"output": seq(1..=80), "blob": null}));
        assert_has(&yog.run("printf %02400d 0"), json!({"output": "0".repeat(2400), "blob": null}));

        let folded = yog.run("seq 81");
        let (blob, lines) = (folded.text("blob"), Vec::from_iter(folded.text("output").split_inclusive('\n')));
        assert_eq!([lines[..10].concat(), lines[11..].concat()], [seq(1..=10), seq(77..=81)]);
        assert_contains(lines[10], "66 lines");
        assert_contains(lines[10], &format!("yog page {blob} read"));
        assert_eq!(original(blob), seq(1..=81).as_bytes());
        assert_eq!((yog.run("seq 40; seq 41 81").text("blob"), blob_files()), (blob, 1));
        let sum = sh("seq 81 | sha256sum").ok();
        assert_has(&yog.ask("Manager.Resolve", &[blob]), json!({"kind": "blob", "sha256": sum[..64], "size": 234}));

        for command in ["printf %02401d 0", "for n in $(seq 30); do printf '🦀%.0s' $(seq 999); echo; done"] {
            let wide = yog.run(command);
            assert!(wide.text("output").len() < 2700, "{wide:#}");
            assert_contains(wide.text("output"), wide.text("blob"));
            assert_lacks(wide.text("output"), "\u{fffd}");
        }
    });
}

#[test]
fn binary_output_is_named_by_its_type_and_size_and_its_bytes_can_be_read() {
    session(|| {
        let yog = Yog::installed();
        let (server, rows) = (view::server_pid(), yog.bus.listen("Manager.Op"));
        let late_nul = [seq(1..=5000).as_bytes(), b"a\0b\xff"].concat();
        let cases: [(&str, &[u8], &str); 4] = [
            (r"printf 'a\0b\377'", b"a\0b\xff", "application/octet-stream, 4 B"),
            (r"printf '\211PNG\r\n\032\n\0\0'", b"\x89PNG\r\n\x1a\n\0\0", "image/png, 10 B"),
            (r"printf 'caf\351 au lait'", b"caf\xe9 au lait", "caf\u{fffd} au lait"),
            (r"seq 5000; printf 'a\0b\377'", &late_nul, "5000\n"),
        ];
        for (command, bytes, shown) in cases {
            let job = yog.run(command);
            assert_contains(job.text("output"), shown);
            assert_contains(rows.await_record(json!({"verb": "job.exit", "job": job["handle"]})).text("stdout"), shown);
            journal::await_entries(&[&format!("YOG_JOB={}", job.text("handle"))], 2);
            assert_eq!([original(job.text("blob")), original(job.text("handle"))], [bytes, bytes], "{command}");
        }
        let page = yog.page(yog.run(cases[0].0).text("blob"), "read", json!({}));
        assert_contains(page.text("text"), "61 00 62 ff");
        assert_eq!(page["bytes"], json!([97, 0, 98, 255]));

        let split = yog.launch(&format!(r"printf 'a\360\237'; {}; printf '\246\200'", until("go")), json!({}));
        let half = yog.await_output(&split, "a");
        assert_eq!(half["output"], "a");
        write(home().join("go"), "");
        assert_has(&yog.await_exit(&split), json!({"output": "a🦀", "blob": null}));
        assert_eq!(yog.bus.call("Jobs.Poll", &[&split], json!({"since": half["output_bytes"]}))["output"], "🦀");
        assert_eq!(view::server_pid(), server);
    });
}

#[test]
fn each_page_operation_is_bounded_and_works_on_a_running_job_as_on_its_blob() {
    session(|| {
        let yog = Yog::installed();
        let (job, whole) = (yog.launch(&format!("seq 100000; {}", until("go")), json!({})), seq(1..=100_000));
        let check = |handle: &str| {
            let text = |operation, options| yog.page(handle, operation, options).text("text").to_owned();
            let stat = json!({"size": whole.len(), "lines": 100_000, "media_type": "text/plain"});
            assert_has(&yog.page(handle, "stat", json!({})), stat);
            assert_eq!([text("head", json!({})), text("tail", json!({}))], [seq(1..=40), seq(99_961..=100_000)]);
            assert_eq!(text("head", json!({"lines": 500})), seq(1..=500));
            assert_eq!(text("read", json!({"line": 70_000, "lines": 3})), seq(70_000..=70_002));
            assert_has(
                &yog.page(handle, "read", json!({"offset": 9_999_999})),
                json!({"text": "", "next_offset": null}),
            );

            let first = yog.page(handle, "read", json!({}));
            let second = text("read", json!({"offset": first["next_offset"]}));
            assert!(
                (16_000..=16_384).contains(&second.len())
                    && whole.starts_with(&(first.text("text").to_owned() + &second))
            );
            for operation in ["read", "head", "tail"] {
                assert!(text(operation, json!({"lines": 999_999, "bytes": 9_999_999})).len() <= 256 << 10);
            }

            let grep = |pattern: &str| yog.page(handle, "grep", json!({"pattern": pattern}));
            assert_has(&grep("^4242[01]$"), json!({"text": "42420:42420\n42421:42421\n", "matches": 2, "blob": null}));
            assert_has(&grep("none"), json!({"matches": 0}));
            let many = grep("7$");
            assert!(many["matches"] == 10_000 && many.text("text").len() < 2700, "{many:#}");
            assert_has(&yog.page(many.text("blob"), "tail", json!({"lines": 1})), json!({"text": "99997:99997\n"}));
        };
        assert_contains(yog.await_output(&job, "\n100000\n").text("output"), &format!("yog page {job} read"));
        check(&job);
        write(home().join("go"), "");
        check(yog.await_exit(&job).text("blob"));

        let page = |args: &[&str]| cli(&["page", &job]).args(args).exits(0);
        assert_eq!(page(&["tail", "-n", "2"]).stdout, seq(99_999..=100_000));
        assert_eq!(page(&["grep", "^777$"]).stdout, "777:777\n");
        assert_contains(&page(&["stat"]).stdout, "text/plain");
        assert_contains(&page(&["read"]).stderr, &format!("yog page {job} read --offset "));

        let one_line = yog.run("printf %01500000d 0; printf needle; printf %01500000d 0");
        let found = yog.page(one_line.text("blob"), "grep", json!({"pattern": "needle"}));
        assert!(found["matches"] == 1 && found.text("text").contains("0needle0") && found.text("text").len() < 2400);
    });
}

#[test]
fn past_the_capture_limit_the_start_and_the_end_are_kept_and_the_result_says_so() {
    session(|| {
        let yog = Yog::installed();
        let huge = yog.run("echo first; yes $(printf %0999d 0) | head -c 70M; printf '\\nlast\\n'");
        assert_has(&huge, json!({"exit": 0, "output_bytes": (70 << 20) + 12}));
        assert_contains(&huge["notices"].to_string(), "capture limit of 64.0 MiB");
        assert!(huge.text("output").starts_with("first\n") && huge.text("output").ends_with("\nlast\n"), "{huge:#}");

        yog.configure("jobs:\n  capture: 8K\n");
        let (job, whole) = (yog.run("seq 100000"), seq(1..=100_000));
        let kept = String::from_utf8(original(job.text("blob"))).unwrap();
        assert!(kept.starts_with(&whole[..4096]) && kept.ends_with(&whole[whole.len() - 4096..]));
        assert_contains(&kept[4096..kept.len() - 4096], "not captured");
        assert_contains(&cli(&["job", "poll", job.text("handle")]).exits(0).stderr, "capture limit of 8.0 KiB");
    });
}

#[test]
fn blobs_and_finished_jobs_go_when_their_retention_ends() {
    session(|| {
        let yog = Yog::installed();
        let running = yog.launch("seq 200; sleep 931", json!({}));
        yog.configure("jobs:\n  keep_size: 40K\n");
        let [oldest, _, newest] = [6000, 6001, 6002].map(|last| yog.run(&format!("seq {last}")));
        await_true("the oldest blob to go", || blob_files() == 2);
        assert_contains(
            &yog.bus.refused("NotFound", "Jobs.Page", &[oldest.text("blob"), "read"], json!({})),
            "jobs.keep",
        );
        assert_eq!(yog.job(oldest.text("handle"))["output"], oldest["output"]);
        assert_eq!(original(newest.text("blob")), seq(1..=6002).as_bytes());

        yog.configure("jobs:\n  keep: 1ms\n");
        assert_eq!((yog.ask("Jobs.List", &[]).column("handle"), blob_files()), (vec![running.as_str()], 0));
        yog.bus.refused("NotFound", "Jobs.Get", &[newest.text("handle")], json!({}));
        yog.bus.refused("NotFound", "Manager.Resolve", &[newest.text("blob")], json!({}));
        assert_eq!(original(&running), seq(1..=200).as_bytes());
    });
}
