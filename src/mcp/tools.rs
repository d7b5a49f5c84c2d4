//! The tools, each of which is one method of the bus.

use rmcp::model::ToolAnnotations;
use serde_json::{Value, json};

use self::Effect::{Acts, Reads, Runs, Unsafe};
use crate::model::record::{self, Map};

#[derive(Clone, Copy, PartialEq)]
pub enum Effect {
    Reads,
    Acts,
    /// The tool acts with the caller's environment.
    Runs,
    /// The tool loosens policy or deletes data.
    Unsafe,
}

pub struct Tool {
    pub name: &'static str,
    pub method: &'static str,
    pub effect: Effect,
    /// The names of the method's positional arguments, in order and separated by spaces.
    pub arguments: &'static str,
    options: &'static str,
    description: &'static str,
}

macro_rules! tools {
    ($($effect:ident $name:ident($arguments:literal; $options:literal) = $method:literal, $description:literal;)+) => {
        pub const TOOLS: &[Tool] = &[$(Tool {
            name: stringify!($name),
            method: $method,
            effect: $effect,
            arguments: $arguments,
            options: $options,
            description: $description,
        }),+];
    };
}

tools! {
    Runs start("goal"; "directory worktree task name engine model budget_usd workspace") = "Agents.start",
        "Start a coding agent, and get its record at once. It knows only its goal and the project's files. With `task`, it claims that task and the goal may be empty.";
    Reads wait("agent"; "seconds") = "Agents.get",
        "Wait until an agent, its children and its jobs are at rest. If `busy` is still true in the record, call again.";
    Acts message("agent text"; "") = "Agents.message", "Send an agent a message, which it reads after its current step. This wakes it.";
    Acts interrupt("agent text"; "") = "Agents.interrupt", "End what an agent is doing now, and send it a message.";
    Reads report(""; "directory") = "Manager.report",
        "What was delivered in the last 24 hours, what failed, what waits for the user, what was refused, and the cost.";
    Acts stop("agent"; "") = "Agents.stop", "Stop an agent, its descendants and their jobs.";
    Acts nudge("agent"; "") = "Agents.nudge", "Make a stopped agent go on, with no new message.";
    Acts seen("agent"; "") = "Agents.seen", "Take an agent off the user's attention queue until something new happens.";
    Acts revoke("agent"; "") = "Policy.revoke", "Make an agent ask the user for everything beyond reading.";
    Reads list_agents(""; "directory workspace limit after") = "Agents.list", "List agents, newest first.";
    Reads attention(""; "limit after") = "Agents.attention", "List the agents that need the user, most urgent first, with why.";
    Reads transcript("agent"; "expand limit after") = "Agents.transcript", "Read an agent's conversation, oldest part first. Long parts are cut unless named in `expand`.";
    Reads diff("agent"; "turn paths limit after") = "Agents.diff", "Show what an agent has changed, as a patch for each file.";
    Reads checkpoints("agent"; "limit after") = "Agents.checkpoints", "List the saved copies of an agent's directory, oldest first.";
    Acts undo("agent"; "to paths") = "Agents.undo", "Take back what an agent changed in its last turn. A second call takes the undo back.";
    Runs merge("agent"; "note") = "Agents.merge", "Run the gate on the work in an agent's worktree, and deliver it. Poll the job that you get.";
    Reads resolve("handle"; "") = "Manager.resolve", "Show the agent, job, task, op, blob or note that a handle names.";
    Reads search("text"; "agent directory since_usec until_usec limit after") = "Manager.search",
        "Search goals, transcripts, notes and tasks. Hits that lack a word come last, and are marked `partial`. Quote a phrase.";
    Acts note("text"; "") = "Manager.note", "Write a note, which is found again from every handle that it mentions.";
    Reads status(""; "") = "Manager.status", "Say how many agents run and need the user, and what was spent today.";
    Reads ops(""; "agent limit after") = "Manager.ops", "List the latest actions and how they ended, newest first.";
    Reads verdicts(""; "agent limit after") = "Policy.verdicts", "List the latest verdicts on tool calls, deliveries and budgets.";
    Reads spend(""; "by days agent") = "Policy.spend", "Show the tokens and dollars spent.";
    Runs run("command"; "directory wait tty") = "Jobs.run",
        "Run a bash command as the user, outside the sandbox. You get its result, or after `wait` seconds its handle while it goes on.";
    Reads poll("job"; "wait") = "Jobs.poll", "Get a job's result, or its output so far.";
    Reads screen("job"; "") = "Jobs.screen", "Get what the terminal of a tty job shows.";
    Acts send("job text"; "keys") = "Jobs.send", "Type text and then keys into a tty job, and get its screen.";
    Acts kill("job"; "") = "Jobs.kill", "End a job and every process that it started.";
    Reads list_jobs(""; "agent limit after") = "Jobs.list", "List jobs, newest first.";
    Reads page("handle operation"; "pattern offset line lines") = "Jobs.page", "Read a blob or a job's output, a page at a time.";
    Reads board(""; "directory column limit after") = "Tasks.board", "List a project's tasks, open ones first.";
    Reads get_task("task"; "directory") = "Tasks.get", "Show a task with its body and its agents.";
    Reads task_diff("task"; "directory agent limit after") = "Tasks.diff", "Show what a task's worktree would deliver.";
    Runs create_task("title"; "directory body priority tags needs parent") = "Tasks.create", "Add a task to a project's backlog.";
    Runs update_task("task"; "directory title body note priority tags needs") = "Tasks.update", "Change a task, or add a note to it.";
    Runs close_task("task"; "directory note") = "Tasks.close", "Run the repository's gate on a task's work, and deliver it. Poll the job that you get.";
    Runs start_fleet(""; "directory cap engine model budget_usd") = "Tasks.start_fleet", "Keep `cap` agents working through a project's ready tasks. Finished work waits for review.";
    Acts stop_fleet(""; "directory") = "Tasks.stop_fleet", "Have a project's fleet start no more agents.";
    Unsafe answer("agent verdict"; "call scope reason") = "Policy.answer", "Pass or refuse an agent's held call.";
    Unsafe allow("path"; "directory") = "Policy.allow", "Let a project's agents write one more path.";
    Unsafe restore("agent"; "") = "Policy.restore", "Undo a revoke.";
    Unsafe set_budget("agent"; "usd off") = "Policy.set_budget", "Change the budget of an agent's tree.";
    Unsafe set_ceiling(""; "usd off") = "Policy.set_ceiling", "Change what all agents may spend in a day.";
    Unsafe delete_agent("agent"; "children") = "Agents.delete", "Delete an agent's conversation.";
    Unsafe discard("agent"; "") = "Agents.discard", "Save the work in an agent's worktree to a ref, and remove the worktree.";
    Unsafe unclaim_task("task"; "directory force") = "Tasks.unclaim", "Put a task back, and remove its worktree.";
}

/// An argument's JSON type and meaning, which are the same in every tool.
fn schema(name: &str) -> Value {
    let (kind, description) = match name {
        "after" => ("string", "Goes on with a list. Its last result gave the value."),
        "agent" => ("string", "An agent's handle or name."),
        "body" => ("string", "What is to be done, and how to tell that it is."),
        "budget_usd" | "usd" => ("number", "Dollars."),
        "by" => ("string", "day, workspace, agent, model or task."),
        "call" => ("string", "The id of the held call that you have read."),
        "cap" => ("integer", "How many agents may run at once."),
        "children" => ("boolean", "Its descendants too."),
        "column" => ("string", "ready, blocked, claimed, gated or closed."),
        "days" => ("integer", "Only the last so many days."),
        "directory" => (
            "string",
            "A folder of the project. Without it, the one that yog mcp was started in, or for list_agents and search any.",
        ),
        "engine" => ("string", "What conducts the agent: litany, claude, codex, gemini or opencode."),
        "expand" => ("array", "Parts to show uncut, such as 12.1."),
        "force" => ("boolean", "Although another has the claim."),
        "handle" | "job" => ("string", "Six characters, such as K7M2QX."),
        "paths" => ("array", "Only these files or folders, from the top of the project."),
        "to" => ("string", "Go back to before this turn, such as 3, or to a checkpoint, such as 3.1."),
        "turn" => ("integer", "Only what it changed in this turn. 0 is its last."),
        "keys" => ("array", "Such as Enter, Tab, Escape, Up or C-c."),
        "limit" => ("integer", "At most this many, up to 200. The default is 50."),
        "line" => ("integer", "For read, the first line, from 1."),
        "lines" => ("integer", "At most this many lines."),
        "model" => ("string", "MODEL or PROVIDER/MODEL. The default is the user's choice."),
        "needs" => ("array", "The ids of tasks that must be closed first."),
        "off" => ("boolean", "Remove the limit."),
        "offset" => ("integer", "For read, the first byte."),
        "operation" => ("string", "read, head, tail, grep or stat."),
        "parent" | "task" => ("string", "A task's id, such as bl-1a2b."),
        "pattern" => ("string", "For grep, a regular expression."),
        "priority" => ("integer", "The lowest goes first."),
        "reason" => ("string", "With a refusal, what the agent is told."),
        "scope" => ("string", "call, agent, project or workspace."),
        "seconds" => ("number", "The longest to wait, up to 50."),
        "since_usec" | "until_usec" => ("integer", "A Unix time in microseconds."),
        "tags" => ("array", "Single words."),
        "tty" => ("boolean", "Run it on a terminal, for screen and send."),
        "verdict" => ("string", "pass or refuse."),
        "wait" => ("number", "Seconds to wait for the end, up to 18."),
        "worktree" => ("boolean", "Give it a git branch and worktree of its own."),
        _ => return json!({ "type": "string" }),
    };
    let items = (kind == "array").then(|| json!({ "type": "string" }));
    record::to_value(&json!({ "type": kind, "description": description, "items": items }))
}

impl Tool {
    fn names(&self) -> impl Iterator<Item = &'static str> {
        self.arguments.split_whitespace().chain(self.options.split_whitespace())
    }

    pub fn takes(&self, name: &str) -> bool {
        self.names().any(|own| own == name)
    }

    /// For a tool that lists records, the key whose value is passed as `after` to get the next page.
    pub fn paging_key(&self) -> &'static str {
        match self.name {
            "transcript" => "part",
            "checkpoints" => "checkpoint",
            "diff" | "task_diff" => "path",
            "ops" | "verdicts" => "id",
            _ => "handle",
        }
    }

    pub fn declaration(&self) -> rmcp::model::Tool {
        let properties = Map::from_iter(self.names().map(|name| (name.to_owned(), schema(name))));
        let mut required = Vec::from_iter(self.arguments.split_whitespace());
        if self.takes("cap") {
            required.push("cap");
        }
        let input =
            json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
        let is_harmful = self.effect == Unsafe || ["run", "send"].contains(&self.name);
        let hints = ToolAnnotations::new().read_only(self.effect == Reads).destructive(is_harmful);
        rmcp::model::Tool::new(self.name, self.description, record::to_map(&input)).with_annotations(hints)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::checkpoint::{Checkpoint, Label, Occasion};
    use crate::model::time::Usec;

    #[test]
    fn a_list_of_checkpoints_goes_on_after_the_name_of_the_last() {
        let last = Checkpoint {
            checkpoint: Label { turn: 3, within: 1 },
            turn: 3,
            occasion: Occasion::AtRest,
            about: None,
            created_usec: Usec(0),
            duration_usec: 0,
            files: 0,
            bytes: 0,
            changed_files: 0,
            skipped: Vec::new(),
            skipped_paths: 0,
        };
        let tool = TOOLS.iter().find(|tool| tool.name == "checkpoints").unwrap();
        assert_eq!(record::to_value(&last)[tool.paging_key()], "3.1");
    }
}
