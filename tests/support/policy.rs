//! Held calls, verdict rows, and commands whose outcome a test is sure of.

use serde_json::{Value, json};

use super::{Dialogue, Fields, Yog, await_some, call, cli, ops};

/// The agent's verdict rows from one judge, oldest first.
pub fn verdicts(agent: &str, judge: &str) -> Value {
    ops::matching(json!({"verb": "verdict", "agent": agent, "judge": judge})).into()
}

/// The verdict that an agent's command would get.
#[track_caller]
pub fn would_get(agent: &str, command: &str) -> String {
    cli(&["rules", "--json", "--agent", agent, "--", command]).exits(0).json()[0].text("verdict").to_owned()
}

impl Yog {
    /// The agent's record, once it raises this signal and nothing runs for it.
    #[track_caller]
    pub fn await_signal(&self, agent: &str, signal: &str) -> Value {
        await_some(&format!("agent {agent} to raise {signal}"), || {
            let record = self.get(agent);
            (record["stoppable"] == false && record["attention"].items().contains(&signal.into())).then_some(record)
        })
    }

    /// The call that the agent is parked on, once there is one.
    #[track_caller]
    pub fn await_held(&self, agent: &str) -> Value {
        self.await_signal(agent, "held")["held"].clone()
    }

    #[track_caller]
    pub fn answer(&self, agent: &str, verdict: &str, scope: &str) -> Value {
        self.bus.call("Policy.Answer", &[agent, verdict], json!({"scope": scope}))
    }
}

impl Dialogue {
    /// Has the model make a call of `bash` that must be held, and returns the held call.
    #[track_caller]
    pub fn hold_with(&self, input: Value) -> Value {
        self.reply(call("bash", input.clone()));
        await_some(&format!("{input} to be held"), || {
            Some(self.yog.await_held(&self.agent)).filter(|held| held["command"] == input["command"])
        })
    }

    #[track_caller]
    pub fn hold(&self, command: &str) -> Value {
        self.hold_with(json!({"command": command}))
    }

    /// Answers the held call with these arguments of `yog answer AGENT`, and returns its result.
    #[track_caller]
    pub fn answer(&self, args: &[&str]) -> String {
        cli(&["answer", &self.agent]).args(args).ok();
        self.result()
    }

    #[track_caller]
    pub fn succeed(&self, command: &str) -> String {
        let result = self.bash(command);
        assert!(result.starts_with("Exit code: 0\n"), "`{command}` failed:\n{result}");
        result
    }

    /// The result of a command that must run, and fail.
    #[track_caller]
    pub fn fail(&self, command: &str) -> String {
        let result = self.bash(command);
        assert!(!result.starts_with("Exit code: 0\n") && result.contains("[job "), "`{command}` gave:\n{result}");
        result
    }

    /// As [`Self::fail`], but from a script, so that it is the sandbox that stops it and not a verdict.
    #[track_caller]
    pub fn fail_unjudged(&self, script: &str) -> String {
        // A name of its own keeps several of these from counting as the same failing call.
        let file = self.place().path.join(format!("attempt{}", fastrand::u32(..)));
        super::write(&file, script);
        eprintln!("trying: {script}");
        self.fail(&format!("bash {}", file.display()))
    }
}
