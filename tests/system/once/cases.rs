//! For each action: what it needs, how it is called, and what shows that it has happened exactly once.

use crate::support::policy::verdicts;
use crate::support::tasks::Backlog;
use crate::support::view::{leave_mail, workspace};
use crate::support::*;

pub struct Case<'a> {
    pub verb: &'static str,
    pub args: Vec<String>,
    pub options: Value,
    /// It takes several steps, so the server is killed at each of them too.
    pub has_parts: bool,
    /// The reply is the action's first result, and not, for example, that of a query that follows it.
    pub returns_result: bool,
    /// This gets the reply.
    pub has_happened: Box<dyn FnOnce(&Value) + 'a>,
}

fn case<'a>(verb: &'static str, args: &[&str], options: Value, has_happened: impl FnOnce(&Value) + 'a) -> Case<'a> {
    let args = args.iter().map(|&arg| arg.to_owned()).collect();
    Case { verb, args, options, has_parts: false, returns_result: true, has_happened: Box::new(has_happened) }
}

impl Case<'_> {
    fn in_parts(self) -> Self {
        Self { has_parts: true, ..self }
    }

    fn with_another_reply(self) -> Self {
        Self { returns_result: false, ..self }
    }
}

/// The model works on the task `work`, and obeys anything else. It hangs after a command that ends in `# and hang`.
pub fn script(request: &Request) -> Reply {
    match request.goal().trim() {
        "work" => tasks::work(request),
        goal if goal.ends_with("# and hang") && request.round() > 0 => model::hang(),
        _ => obey(request),
    }
}

/// Sets the scene in a project of the case's own.
pub fn prepare<'a>(method: &str, shop: &'a Backlog) -> Option<Case<'a>> {
    match method.split_once('.')? {
        ("Agents", member) => of_agents(member, shop),
        ("Jobs", member) => of_jobs(member, &shop.yog),
        ("Manager", member) => of_manager(member, shop),
        ("Policy", member) => of_policy(member, shop),
        ("Tasks", member) => of_tasks(member, shop),
        ("Workspaces", member) => of_workspaces(member, &shop.yog),
        _ => None,
    }
}

fn finished(yog: &Yog, goal: &str, options: Value) -> String {
    let agent = yog.start_with(goal, options);
    yog.finish(&agent);
    agent
}

fn hanging(yog: &Yog) -> String {
    let agent = yog.start("hang");
    yog.await_agent(&agent, json!({"state": "in-flight"}));
    agent
}

fn with_work_in_worktree(shop: &Backlog) -> String {
    finished(&shop.yog, "run: echo work > work", json!({"directory": shop.repo.dir(), "worktree": true}))
}

fn held(shop: &Backlog) -> String {
    let agent = shop.yog.start_in(&shop.repo, "run: git push # and hang");
    shop.yog.await_held(&agent);
    agent
}

fn count_rows(wanted: Value) -> usize {
    ops::matching(wanted).len()
}

fn worktrees(shop: &Backlog) -> usize {
    shop.repo.git(&["worktree", "list"]).lines().count() - 1
}

/// The agent is in a model call of its driver number `driver`, and was told "hang" so many times.
fn assert_hangs(yog: &Yog, agent: &str, driver: u32, times_told: usize) {
    yog.await_agent(agent, json!({"state": "in-flight", "unit": format!("yog-agent-{agent}-{driver}.service")}));
    let parts = yog.transcript(agent);
    assert_eq!(parts.items().iter().filter(|part| part["text"] == "hang").count(), times_told);
    yog.stop(agent);
}

/// Makes the project's gate wait, and returns what lets it go on and checks that the work is delivered once.
fn delivery(shop: &Backlog) -> impl FnOnce(&Value) + '_ {
    let gate = shop.repo.pause_in_hook("pre-commit");
    move |job| {
        gate.resume();
        assert_has(&shop.yog.await_exit(job.text("handle")), json!({"exit": 0}));
        assert_eq!(shop.repo.git(&["rev-list", "--count", "main", "--", "work"]), "1");
    }
}

fn of_agents<'a>(member: &str, shop: &'a Backlog) -> Option<Case<'a>> {
    let (yog, none) = (&shop.yog, json!({}));
    let done = || finished(yog, "say hello", json!({}));
    let in_worktree = json!({"directory": shop.repo.dir(), "worktree": true});
    let has_started = move |reply: &Value| {
        assert_eq!((worktrees(shop), shop.repo.git(&["branch", "--list", "yog/*"]).lines().count()), (1, 1));
        assert_hangs(yog, reply.text("handle"), 1, 1);
    };
    Some(match member {
        "Start" => case("agent.start", &["hang"], in_worktree, has_started).in_parts(),
        "Fork" => case("agent.fork", &[&done(), "hang"], in_worktree, has_started),
        "Message" => case("agent.message", &[&done(), "hang"], none, |own| assert_hangs(yog, own.text("handle"), 2, 1)),
        "Interrupt" => {
            let is_interrupted_once = |own: &Value| assert_hangs(yog, own.text("handle"), 2, 2);
            case("agent.interrupt", &[&hanging(yog), "hang"], none, is_interrupted_once)
        }
        "Stop" => case("agent.stop", &[&held(shop)], none, |own| {
            assert_has(own, json!({"state": "stopped", "stop_reason": "operator"}));
            assert_eq!(verdicts(own.text("handle"), "operator").column("verdict"), ["refuse"]);
        })
        .in_parts(),
        "Nudge" => {
            let agent = hanging(yog);
            yog.stop(&agent);
            case("agent.nudge", &[&agent], none, |own| assert_hangs(yog, own.text("handle"), 2, 1))
        }
        "Resume" => {
            let agent = hanging(yog);
            systemd::systemctl(&["stop", yog.get(&agent).text("unit")]).ok();
            yog.await_agent(&agent, json!({"state": "stopped"}));
            case("agent.resume", &[], none, move |reply| {
                assert_eq!(reply["resumed"], json!([agent]));
                assert_eq!(count_rows(json!({"verb": "agent.nudge", "agent": agent})), 1);
                assert_hangs(yog, &agent, 2, 1);
            })
        }
        "Scan" => {
            let agent = done();
            leave_mail(workspace("home").join("inbox").join(yog.get(&agent).text("id")), "hang");
            case("agent.scan", &["home"], none, move |reply| {
                assert_eq!(reply["woken"], json!([agent]));
                assert_hangs(yog, &agent, 2, 1);
            })
        }
        "Compact" => case("agent.compact", &[&hanging(yog)], json!({"focus": "the plan"}), |own| {
            let agent = own.text("handle");
            assert_eq!(super::texts(&format!("SELECT compact FROM agents WHERE handle = '{agent}'")), ["the plan"]);
            assert_hangs(yog, agent, 1, 1);
        }),
        "Retarget" => case("agent.retarget", &[&done()], json!({"role": "planner"}), |own| {
            yog.message(own.text("handle"), "plan it");
            assert!(yog.model.await_prompt("plan it").tool("edit").is_none());
            yog.finish(own.text("handle"));
        }),
        "SetWorkflow" => case("agent.set_workflow", &[&done()], json!({"config": "default"}), |own| {
            let marks =
                Cmd::new("git", &["for-each-ref", "refs/litany/workflow"]).dir(workspace("home").join("repo.git"));
            assert_contains(&marks.ok(), own.text("id"));
        }),
        "SwitchModel" => case("agent.switch_model", &[&done(), "scripted-3"], none, |own| {
            yog.message(own.text("handle"), "which model?");
            assert_eq!(yog.model.await_prompt("which model?").model, "scripted-3");
            yog.finish(own.text("handle"));
        }),
        "Undo" => {
            let agent = finished(yog, "run: echo work > work", json!({"directory": shop.repo.dir()}));
            case("agent.undo", &[&agent.clone()], none, move |_| {
                assert!(!shop.repo.has("work"));
                assert_eq!(yog.ask("Agents.Inbox", &[&agent]).items().len(), 1);
            })
            .in_parts()
        }
        "Merge" => case("agent.merge", &[&with_work_in_worktree(shop)], none, delivery(shop)),
        "Discard" => case("agent.discard", &[&with_work_in_worktree(shop)], none, |reply| {
            assert_eq!(worktrees(shop), 0);
            assert_eq!(shop.repo.git(&["show", &format!("{}:work", reply.text("saved"))]), "work");
        })
        .in_parts(),
        "Delete" => {
            let agent = done();
            case("agent.delete", &[&agent.clone()], none, move |_| {
                yog.bus.refused("NotFound", "Agents.Get", &[&agent], json!({}));
            })
            .in_parts()
        }
        "Flag" => {
            case("agent.flag", &[&done()], json!({"reason": "look"}), |own| assert_contains(own.text("why"), "look"))
        }
        "Seen" => {
            let agent = done();
            yog.ask("Agents.Flag", &[&agent]);
            case("agent.seen", &[&agent], none, |own| {
                assert_eq!(own["attention"], json!([]));
                let row = &ops::matching(json!({"verb": "agent.seen", "agent": own["handle"]}))[0];
                assert_contains(row.text("summary"), "flag");
            })
        }
        _ => return None,
    })
}

fn of_jobs<'a>(member: &str, yog: &'a Yog) -> Option<Case<'a>> {
    let on_terminal = || {
        let job = yog.launch("echo ready; read line; echo got $line", json!({"tty": true}));
        yog.await_screen(&job, "ready");
        job
    };
    let is_in_run = move |run: u32| {
        move |job: &Value| {
            let handle = job.text("handle");
            assert_has(
                &yog.job(handle),
                json!({"state": "running", "unit": format!("yog-job-{handle}-{run}.service")}),
            );
            yog.ask("Jobs.Kill", &[handle]);
        }
    };
    Some(match member {
        "Run" => case("job.run", &["sleep 600"], json!({"wait": 0}), is_in_run(1)).with_another_reply(),
        "Restart" => case("job.restart", &[&on_terminal()], json!({}), is_in_run(2)).in_parts(),
        // What is typed ends the job, so the repeat finds no host.
        "Send" => case("job.send", &[&on_terminal(), "this\n"], json!({}), |screen| {
            assert_eq!(screen.text("text").trim_end(), "ready\nthis\ngot this");
        }),
        "Resize" => case("job.resize", &[&on_terminal()], json!({"rows": 30}), |screen| assert_eq!(screen["rows"], 30)),
        "Attach" => case("job.attach", &[&on_terminal()], json!({}), |attached| {
            assert_contains(attached.text("snapshot"), "ready")
        })
        .with_another_reply(),
        "Kill" => case("job.kill", &[&on_terminal()], json!({}), |job| {
            assert_has(job, json!({"state": "exited", "reason": "killed"}));
            let row = &ops::matching(json!({"verb": "job.kill", "job": job["handle"]}))[0];
            assert_contains(row.text("summary"), "Killed job");
        }),
        _ => return None,
    })
}

fn of_manager<'a>(member: &str, shop: &'a Backlog) -> Option<Case<'a>> {
    let yog = &shop.yog;
    Some(match member {
        "Ack" => {
            yog.ask("Manager.Ack", &[]);
            yog.rest(&yog.start("fail"));
            await_true("the failure to count", || yog.ask("Manager.Status", &[])["failed_ops"] == 1);
            case("manager.ack", &[], json!({}), |reply| assert_eq!(reply["summary"], "Acknowledged 1 failed op"))
        }
        "Note" => case("manager.note", &["a finding"], json!({}), |_| {
            assert_eq!(super::texts("SELECT handle FROM notes").len(), 1);
        }),
        "Gc" => {
            finished(yog, "say hello", json!({"directory": shop.repo.dir(), "worktree": true}));
            case("manager.gc", &[], json!({"directory": shop.repo.dir(), "remove": true}), |reply| {
                assert_has(&reply["leftovers"][0], json!({"kind": "worktree", "removed": true}));
                assert_eq!(worktrees(shop), 0);
            })
        }
        "EnableMeaning" => case("meaning.enable", &[&embedding::folder()], json!({}), |_| {
            assert_eq!(data().join("embedding").read_dir().unwrap().count(), 1);
            yog.ask("Manager.DisableMeaning", &[]);
        }),
        "DisableMeaning" => {
            yog.ask("Manager.EnableMeaning", &[&embedding::folder()]);
            case("meaning.disable", &[], json!({}), |_| {
                assert_has(&yog.ask("Manager.Meaning", &[]), json!({"model": null}))
            })
        }
        // A repeat has no code, or a new one.
        "OpenWeb" => case("web.open", &[], json!({}), |reply| {
            assert_eq!(reply.text("url"), format!("http://127.0.0.1:{}/", reply["port"]));
            Cmd::new("curl", &["--fail", reply.text("url")]).ok();
        })
        .in_parts()
        .with_another_reply(),
        "CloseWeb" => {
            yog.ask("Manager.OpenWeb", &[]);
            case("web.close", &[], json!({}), |_| assert_eq!(systemd::units("yog-web*"), [""; 0]))
        }
        "Reload" => case("manager.reload", &[], json!({}), |reply| assert_contains(reply.text("summary"), "Reloaded")),
        _ => return None,
    })
}

fn of_policy<'a>(member: &str, shop: &'a Backlog) -> Option<Case<'a>> {
    let (yog, none) = (&shop.yog, json!({}));
    let done = || finished(yog, "say hello", json!({}));
    let rules = || yog.ask("Policy.Rules", &[]).to_string();
    let status = || yog.ask("Manager.Status", &[]);
    Some(match member {
        "Answer" => case("policy.answer", &[&held(shop), "refuse"], none, |own| {
            assert_hangs(yog, own.text("handle"), 2, 0);
            assert_eq!(verdicts(own.text("handle"), "operator").column("verdict"), ["refuse"]);
        }),
        "Forget" => {
            let agent = held(shop);
            yog.answer(&agent, "refuse", "project");
            assert_hangs(yog, &agent, 2, 0);
            case("policy.forget", &["git push"], none, move |_| assert_lacks(&rules(), shop.repo.dir()))
        }
        "Allow" => {
            shop.call("Policy.Allow", &["/var/tmp"], json!({}));
            let options = json!({"directory": shop.repo.dir(), "remove": true});
            case("policy.allow", &["/var/tmp"], options, move |_| assert_lacks(&rules(), "/var/tmp"))
        }
        "AllowMcp" => {
            shop.repo.write(".mcp.json", r#"{"mcpServers": {"kit": {"command": "kit"}}}"#);
            shop.call("Policy.AllowMcp", &[], json!({}));
            case("mcp.allow", &[], json!({"directory": shop.repo.dir(), "remove": true}), |_| {
                assert_eq!(shop.call("Policy.McpServers", &[], json!({}))[0]["allowed"], false);
            })
        }
        "SetMcpKey" => {
            yog.bus.call("Policy.SetMcpKey", &["TOKEN"], json!({"key": "a-token"}));
            case("mcp.key", &["TOKEN"], json!({"remove": true}), |_| assert!(!data().join("keys/mcp+TOKEN").exists()))
        }
        "Revoke" => case("policy.revoke", &[&done()], none, |own| assert_eq!(own["revoked"], true)),
        "Restore" => {
            let agent = done();
            yog.ask("Policy.Revoke", &[&agent]);
            case("policy.restore", &[&agent], none, |own| assert_ne!(own["revoked"], true))
        }
        "Arm" => case("monitor.arm", &[PROVIDER, MODEL], none, move |_| {
            assert!(status()["monitor"].is_string());
            yog.ask("Policy.Disarm", &[]);
        }),
        "Disarm" => {
            yog.ask("Policy.Arm", &[PROVIDER, MODEL]);
            case("monitor.disarm", &[], none, move |_| assert!(status()["monitor"].is_null()))
        }
        "SetPrice" => case("price.set", &[PROVIDER, MODEL], json!({"input": 1, "output": 2}), |_| {
            assert_contains(&yog.ask("Policy.Prices", &[]).to_string(), MODEL);
        }),
        "SetCeiling" => case("ceiling.set", &[], json!({"usd": 100}), move |_| {
            assert_eq!(status()["ceiling_usd"], 100.0);
            yog.bus.call("Policy.SetCeiling", &[], json!({"off": true}));
        }),
        "SetBudget" => {
            let agent = yog.start_with("run: true # and hang", json!({"budget_tokens": 1}));
            yog.await_signal(&agent, "budget");
            case("budget.set", &[&agent], json!({"tokens": 1_000_000}), |own| {
                assert_hangs(yog, own.text("handle"), 2, 0);
                assert_eq!(verdicts(own.text("handle"), "budget").column("verdict"), ["hold", "pass"]);
            })
        }
        _ => return None,
    })
}

fn of_tasks<'a>(member: &str, shop: &'a Backlog) -> Option<Case<'a>> {
    let (yog, here) = (&shop.yog, json!({"directory": shop.repo.dir()}));
    let here_with = |key: &str, value: Value| json!({"directory": shop.repo.dir(), key: value});
    let claimed_with_work = || {
        let id = shop.add("work");
        shop.claim(&id).write("work", "work");
        id
    };
    let fan = || {
        let id = shop.add("work");
        let task = shop.call("Tasks.Fan", &[&id], json!({"count": 2}));
        let agents = Vec::from_iter(task["agents"].items().iter().map(|agent| agent.as_str().unwrap().to_owned()));
        for agent in &agents {
            yog.finish(agent);
        }
        (id, agents)
    };
    Some(match member {
        "Create" => case("task.create", &["work"], here, |_| assert_eq!(shop.board().items().len(), 1)).in_parts(),
        "Update" => case("task.update", &[&shop.add("work")], here_with("note", "a note".into()), |task| {
            assert_eq!(task.text("body").matches("a note").count(), 1);
        })
        .in_parts(),
        "Import" => {
            shop.call("Tasks.Import", &["- work"], json!({}));
            case("task.import", &["- work\n  Details.\n- more\n- most"], here, |reply| {
                assert_eq!(reply["tasks"].column("outcome"), ["updated", "created", "created"]);
                assert_eq!(shop.board().items().len(), 3);
                assert_eq!(shop.task(reply["tasks"][0].text("id")).text("body").trim(), "Details.");
            })
            .in_parts()
        }
        "Reopen" => {
            let id = claimed_with_work();
            shop.cli(&["task", "close", &id]).ok();
            case("task.reopen", &[&id], here_with("note", "a note".into()), |task| {
                assert_eq!((task.text("column"), task.text("body").matches("a note").count()), ("ready", 1));
            })
        }
        "Claim" => case("task.claim", &[&shop.add("work")], here, |task| {
            assert_eq!((task.text("column"), worktrees(shop)), ("claimed", 1));
        }),
        "Unclaim" => case("task.unclaim", &[&claimed_with_work()], here, |task| {
            assert_eq!((task.text("column"), worktrees(shop)), ("ready", 0));
            assert_contains(&task["notices"].to_string(), "refs/yog/saved/");
        })
        .in_parts(),
        "Close" => case("task.close", &[&claimed_with_work()], here, delivery(shop)),
        "Deliver" => case("task.deliver", &[&fan().1[0]], json!({}), delivery(shop)),
        "Fan" => case("task.fan", &[&shop.add("hang")], here_with("count", 2.into()), |task| {
            assert_eq!((task["agents"].items().len(), worktrees(shop)), (2, 3));
            assert_eq!(count_rows(json!({"verb": "agent.start", "task": task["id"]})), 2);
            for agent in task["agents"].items() {
                assert_hangs(yog, agent.as_str().unwrap(), 1, 1);
            }
        })
        .in_parts(),
        "Retire" => case("task.retire", &[&fan().0], here, |task| {
            assert_eq!((task.text("column"), task["notices"].items().len(), worktrees(shop)), ("ready", 2, 0));
        })
        .in_parts(),
        "Share" => {
            shop.add("work");
            shop.repo.git(&["init", "--quiet", "--bare", "../backlog.git"]);
            case("task.share", &["../backlog.git"], here, |_| {
                assert_ne!(shop.repo.git(&["ls-remote", "../backlog.git"]), "")
            })
        }
        "StartFleet" => case("fleet.start", &[], here_with("cap", 1.into()), |_| {
            shop.call("Tasks.StopFleet", &[], json!({}));
        }),
        "StopFleet" => {
            shop.fleet(1, false);
            case("fleet.stop", &[], here, |_| assert_eq!(yog.ask("Tasks.Fleets", &[]), json!([])))
        }
        _ => return None,
    })
}

fn of_workspaces<'a>(member: &str, yog: &'a Yog) -> Option<Case<'a>> {
    let none = json!({});
    let url = json!({"url": yog.model.url(Protocol::OpenAi)});
    let lists = move |method: &'static str, word: &'static str, times: usize| {
        move |_: &Value| {
            let records = yog.ask(method, &[]);
            assert_eq!(
                records.items().iter().filter(|record| record.to_string().contains(word)).count(),
                times,
                "{records}"
            );
        }
    };
    Some(match member {
        "Create" => case("workspace.create", &["made"], none, lists("Workspaces.List", "made", 1)),
        "Delete" => {
            yog.ask("Workspaces.Create", &["doomed"]);
            finished(yog, "say hello", json!({"workspace": "doomed"}));
            case("workspace.delete", &["doomed"], json!({"agents": true}), move |reply| {
                assert_eq!(reply["summary"], "Deleted the workspace doomed, with 1 agent");
                assert_lacks(&Cmd::new("ls", &["-A"]).dir(data().join("workspaces")).ok(), ".deleted");
                lists("Agents.List", "doomed", 0)(reply);
            })
            .in_parts()
        }
        "AddProvider" => case("provider.add", &["added"], url, lists("Workspaces.Providers", "added", 1)),
        "RemoveProvider" => {
            yog.bus.call("Workspaces.AddProvider", &["removed"], url);
            case("provider.remove", &["removed"], none, lists("Workspaces.Providers", "removed", 0))
        }
        "SetModel" => case(
            "model.set",
            &[PROVIDER, "scripted-2"],
            json!({"role": "planner"}),
            lists("Workspaces.Roles", "scripted-2", 1),
        ),
        "WriteConfig" => {
            case("config.write", &["notes.md", "A note.\n"], none, lists("Workspaces.ReadConfig", "notes.md", 1))
        }
        "SettleProposal" => {
            let proposal = crate::workspaces::propose(1, "use make");
            case("proposal.settle", &[&proposal, "accept"], none, |_| {
                assert_eq!(cli(&["config", "read", "facts.md"]).ok(), "use make\n");
            })
        }
        _ => return None,
    })
}
