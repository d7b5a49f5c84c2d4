//! Each method's `a{sv}` options. Every action also takes `request_id`.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::agent::{State, StopReason};
use super::attention::Signal;
use super::checkpoint::Label;
use super::environment::Environment;
use super::error::{Result, error};
use super::handle::Handle;
use super::job::JobState;
use super::lookup::Matches;
use super::name::{AgentName, ConfigName, ContextName, EngineName, ProviderName, RoleName, WorkspaceName};
use super::policy::{Judge, Reach, Verdict};
use super::provider::{Auth, Effort, Key, Protocol};
use super::spend::{Grouping, Usd};
use super::task::Column;
use super::text::quoted;
use super::time::{Seconds, Usec};

macro_rules! options {
    ($($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $field:ident: $type:ty),* $(,)? })+) => {$(
        $(#[$meta])*
        #[derive(Debug, Clone, Default, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name { $($(#[$doc])* pub $field: $type),* }
    )+};
}

options! {
    /// The options of a method that has none.
    Plain {}

    /// The options of a method that works on one workspace, or on what all of them share.
    Scope { workspace: Option<WorkspaceName> }

    Start {
        workspace: Option<WorkspaceName>,
        directory: Option<PathBuf>,
        /// Whether the agent gets a worktree. By default it does only when another agent is running in the directory.
        worktree: Option<bool>,
        /// The branch, tag or commit that the agent's worktree starts from. With it, the agent always gets one.
        base: Option<String>,
        /// The task to claim, in whose worktree the agent works. The goal may then be empty.
        task: Option<String>,
        name: Option<AgentName>,
        /// What conducts the agent. The default is the project's, as `config.yaml` has it.
        engine: Option<EngineName>,
        role: Option<RoleName>,
        provider: Option<ProviderName>,
        model: Option<String>,
        environment: Option<Environment>,
        /// Variables to let through although they look secret.
        allow_env: Vec<String>,
        budget_usd: Option<Usd>,
        budget_tokens: Option<u64>,
        effort: Option<Effort>,
        /// Files to give the agent with its goal.
        attach: Vec<PathBuf>,
        /// Refuse its held calls and its questions, with a reason, in place of waiting for an answer.
        unattended: bool,
    }

    List {
        workspace: Option<WorkspaceName>,
        /// Only agents that work in, or were started from, this directory or one below it.
        directory: Option<PathBuf>,
        state: Option<State>,
        context: Option<ContextName>,
        limit: Option<u32>,
        after: Option<Handle>,
    }

    Fork {
        /// Go on from just before this model call, and not from the conversation's end.
        step: Option<u32>,
        /// Go on from just before this turn, with the files as they were then, in a directory of its own.
        turn: Option<u32>,
        directory: Option<PathBuf>,
        worktree: Option<bool>,
        name: Option<AgentName>,
        role: Option<RoleName>,
        model: Option<String>,
    }

    Diff {
        /// Only what the agent changed in this turn. Zero stands for its last.
        turn: Option<u32>,
        paths: Vec<String>,
        /// Where the caller is, for relative paths.
        directory: Option<PathBuf>,
        limit: Option<u32>,
        after: Option<String>,
    }

    Undo {
        /// The checkpoint to go back to. The default is the one before the last turn, or before the undo that came
        /// after it.
        to: Option<Label>,
        /// The paths to restore whole. Any other path is then left as it is.
        paths: Vec<String>,
        /// Where the caller is, for relative paths.
        directory: Option<PathBuf>,
    }

    Merge {
        /// Run the project's `pull_request` command in place of delivering.
        pull_request: bool,
        /// The branch to deliver to.
        into: Option<String>,
        title: Option<String>,
        /// A note for the delivered commit's message.
        note: Option<String>,
        force: bool,
        environment: Option<Environment>,
        allow_env: Vec<String>,
    }

    Discard { force: bool }

    /// With `alone`, Stop ends only the agent's own turn. Its children and its other jobs go on.
    Stop { alone: bool }

    Attention {
        workspace: Option<WorkspaceName>,
        context: Option<ContextName>,
        limit: Option<u32>,
        after: Option<String>,
    }

    /// The default for `since_usec` is 24 hours ago. Without `directory`, Report covers every project.
    Report {
        since_usec: Option<Usec>,
        directory: Option<PathBuf>,
        context: Option<ContextName>,
        /// The most agents and tasks in each list.
        per_list: Option<u32>,
    }

    /// Without `directory`, Gc covers every project.
    Gc { remove: bool, directory: Option<PathBuf> }

    Message {
        /// The question that this answers. If that is no longer held, the message is refused.
        call: Option<String>,
        /// Files to give the agent with the message.
        attach: Vec<PathBuf>,
    }

    Compact {
        /// What the summary must keep.
        focus: Option<String>,
    }

    /// `after` is the `cursor` of the batch before.
    History { after: Option<String> }

    Retarget { config: Option<ConfigName>, role: Option<RoleName> }

    /// Without `config`, the agent follows its own config's workflow again.
    SetWorkflow { config: Option<ConfigName> }

    Delete { children: bool }

    /// Without `reason`, Resume takes the agents that a reboot, a logout or `systemctl stop` ended.
    Resume { reason: Option<StopReason> }

    Flag { reason: Option<String> }

    /// Without `signal`, Seen acknowledges every signal that is raised.
    Seen { signal: Option<Signal> }

    /// The options of a list that can only be paged. `after` is the first key of the last record seen.
    Paging { limit: Option<u32>, after: Option<String> }

    /// The options of a list of what is in one workspace, or in all of them.
    Listing { workspace: Option<WorkspaceName>, limit: Option<u32>, after: Option<String> }

    /// Without `step`, the latest step is meant.
    Step { step: Option<u32> }

    Files { path: Option<String>, limit: Option<u32>, after: Option<String> }

    Search {
        agent: Option<String>,
        /// Only what belongs to a project in or below this directory, or to the one that holds it.
        directory: Option<PathBuf>,
        since_usec: Option<Usec>,
        until_usec: Option<Usec>,
        matches: Option<Matches>,
        limit: Option<u32>,
        after: Option<Handle>,
    }

    /// `environment` says how to reach the model hub.
    EnableMeaning { environment: Option<Environment> }

    /// With `new_secret`, every browser that has signed in is shut out.
    OpenWeb { new_secret: bool }

    /// Without `op`, Ack acknowledges every failed op.
    Ack { op: Option<Handle> }

    DeleteWorkspace {
        /// Delete the workspace although it has agents.
        agents: bool,
    }

    ReadConfig {
        workspace: Option<WorkspaceName>,
        config: Option<ConfigName>,
        path: Option<String>,
        limit: Option<u32>,
        after: Option<String>,
    }

    WriteConfig {
        workspace: Option<WorkspaceName>,
        /// A config that does not exist is made from `default`.
        config: Option<ConfigName>,
    }

    Run {
        /// Where the command runs. The default is the home directory.
        directory: Option<PathBuf>,
        environment: Option<Environment>,
        tty: bool,
        rows: Option<u32>,
        columns: Option<u32>,
        wait: Option<Seconds>,
    }

    Poll {
        wait: Option<Seconds>,
        /// Return only the output after this many bytes.
        since: Option<u64>,
        /// Stop waiting once there is this much output.
        until_bytes: Option<u64>,
    }

    Send {
        /// The keys to press after the text is typed.
        keys: Vec<String>,
        /// The longest to wait for the screen to settle.
        wait: Option<Seconds>,
    }

    Resize { rows: Option<u32>, columns: Option<u32> }

    Jobs {
        agent: Option<String>,
        state: Option<JobState>,
        context: Option<ContextName>,
        limit: Option<u32>,
        after: Option<Handle>,
    }

    Page {
        pattern: Option<String>,
        /// Where `read` begins, in bytes.
        offset: Option<u64>,
        /// Where `read` begins, from line 1.
        line: Option<u64>,
        lines: Option<u64>,
        bytes: Option<u64>,
    }

    Answer {
        scope: Option<Reach>,
        /// The call that the answer is for. If another one is held by now, the answer is refused.
        call: Option<String>,
        /// With a refusal, what the model is told.
        reason: Option<String>,
        /// Run this one command outside the sandbox, with the operator's own rights.
        unconfined: bool,
        /// The variables of that command. The default is the user manager's.
        environment: Option<Environment>,
    }

    Allow {
        /// Any directory of the project.
        directory: Option<PathBuf>,
        /// Close the path again.
        remove: bool,
    }

    /// With `command`, Rules returns the verdict that the command would get for `agent`, or else in `directory`.
    Rules {
        command: Option<String>,
        agent: Option<String>,
        directory: Option<PathBuf>,
        limit: Option<u32>,
        after: Option<String>,
    }

    Verdicts {
        agent: Option<String>,
        judge: Option<Judge>,
        verdict: Option<Verdict>,
        context: Option<ContextName>,
        limit: Option<u32>,
        after: Option<String>,
    }

    /// The cache rates are the input rate unless given.
    SetPrice {
        input: Option<Usd>,
        output: Option<Usd>,
        cache_read: Option<Usd>,
        cache_write: Option<Usd>,
        /// The rates are those of a prompt that is longer than this, and the usual ones stay.
        above_tokens: Option<u64>,
    }

    SetCeiling { usd: Option<Usd>, off: bool }

    /// What is not given stays as it is.
    SetBudget { usd: Option<Usd>, tokens: Option<u64>, off: bool }

    Spend {
        by: Option<Grouping>,
        /// Only the last so many days, today included.
        days: Option<u32>,
        context: Option<ContextName>,
        workspace: Option<WorkspaceName>,
        agent: Option<String>,
        limit: Option<u32>,
        after: Option<String>,
    }

    /// The options of a query on one task. Without `directory`, the project is the only one that has such a task.
    OfTask { directory: Option<PathBuf> }

    CreateTask {
        directory: Option<PathBuf>,
        body: Option<String>,
        priority: Option<i64>,
        tags: Vec<String>,
        parent: Option<String>,
        /// The parent then cannot close before this one, whose work goes to the parent's branch.
        subtask: bool,
        needs: Vec<String>,
        actor: Option<String>,
        environment: Option<Environment>,
    }

    UpdateTask {
        directory: Option<PathBuf>,
        title: Option<String>,
        body: Option<String>,
        priority: Option<i64>,
        no_priority: bool,
        tags: Vec<String>,
        remove_tags: Vec<String>,
        parent: Option<String>,
        no_parent: bool,
        needs: Vec<String>,
        remove_needs: Vec<String>,
        note: Option<String>,
        actor: Option<String>,
        environment: Option<Environment>,
    }

    ImportTasks {
        directory: Option<PathBuf>,
        /// Tags for every task of the list.
        tags: Vec<String>,
        /// Say what would change, and change nothing.
        dry_run: bool,
        actor: Option<String>,
        environment: Option<Environment>,
    }

    ReopenTask {
        directory: Option<PathBuf>,
        /// Why it is open again, which is added to its body.
        note: Option<String>,
        actor: Option<String>,
        environment: Option<Environment>,
    }

    ClaimTask { directory: Option<PathBuf>, actor: Option<String>, environment: Option<Environment> }

    UnclaimTask { directory: Option<PathBuf>, force: bool, actor: Option<String>, environment: Option<Environment> }

    CloseTask {
        directory: Option<PathBuf>,
        force: bool,
        /// A note for the delivered commit's message.
        note: Option<String>,
        actor: Option<String>,
        environment: Option<Environment>,
        allow_env: Vec<String>,
    }

    Fan {
        directory: Option<PathBuf>,
        /// The number of attempts. The default is one for each of `engines` or of `models`.
        count: Option<u32>,
        /// The engines, which the attempts take in turn.
        engines: Vec<EngineName>,
        /// The models, which the attempts take in turn.
        models: Vec<String>,
        workspace: Option<WorkspaceName>,
        budget_usd: Option<Usd>,
        environment: Option<Environment>,
        allow_env: Vec<String>,
    }

    /// Without `agent`, Retire takes every attempt that was not delivered.
    Retire { directory: Option<PathBuf>, agent: Option<String> }

    Share { directory: Option<PathBuf>, environment: Option<Environment> }

    StartFleet {
        directory: Option<PathBuf>,
        cap: Option<u32>,
        auto_close: bool,
        /// Start only the tasks that have one of these tags.
        tags: Vec<String>,
        /// The budget of all the fleet's agents together, from this call on.
        total_budget_usd: Option<Usd>,
        /// Stop the fleet once it has nothing left to do.
        until_empty: bool,
        /// Refuse its agents' held calls and questions, with a reason, in place of waiting for an answer.
        unattended: bool,
        /// How many agents may wait for the operator without taking up a slot.
        max_waiting: Option<u32>,
        engine: Option<EngineName>,
        workspace: Option<WorkspaceName>,
        model: Option<String>,
        budget_usd: Option<Usd>,
        environment: Option<Environment>,
        allow_env: Vec<String>,
    }

    /// Without `directory`, Board lists the tasks of every project.
    Board {
        directory: Option<PathBuf>,
        column: Option<Column>,
        /// The most tasks in each column of a project.
        per_column: Option<u32>,
        limit: Option<u32>,
        after: Option<String>,
    }

    TaskDiff {
        directory: Option<PathBuf>,
        /// One of several attempts.
        agent: Option<String>,
        paths: Vec<String>,
        limit: Option<u32>,
        after: Option<String>,
    }

    Transcript {
        /// Parts, or whole entries, to show uncut.
        expand: Vec<String>,
        full: bool,
        /// Only the last so many entries.
        last: Option<u32>,
        limit: Option<u32>,
        after: Option<String>,
    }

    Ops {
        agent: Option<String>,
        verb: Option<String>,
        context: Option<ContextName>,
        failed: bool,
        /// List only the failed ops that have not been acknowledged with Ack.
        unacked: bool,
        limit: Option<u32>,
        after: Option<String>,
    }

    /// Programs are looked for on the `PATH` of `environment`. The default is that of the project at `directory`.
    Engines { directory: Option<PathBuf>, environment: Option<Environment>, limit: Option<u32>, after: Option<String> }

    /// With `directory`, McpServers also lists the servers of that project, and those of its `.mcp.json`.
    McpServers { directory: Option<PathBuf>, limit: Option<u32>, after: Option<String> }

    AllowMcp {
        /// Any directory of the project.
        directory: Option<PathBuf>,
        /// The content that the caller has seen. If the file has another by now, the call is refused.
        digest: Option<String>,
        /// Take back every content that was allowed for the project.
        remove: bool,
    }

    SetMcpKey { key: Option<Key>, remove: bool }

    AddProvider {
        workspace: Option<WorkspaceName>,
        url: Option<String>,
        protocol: Option<Protocol>,
        key: Option<Key>,
        auth: Option<Auth>,
    }

    SetModel {
        workspace: Option<WorkspaceName>,
        role: Option<RoleName>,
        max_output_tokens: Option<u32>,
        effort: Option<Effort>,
        /// The model's window in tokens. Zero takes back an earlier one.
        window: Option<u32>,
    }
}

impl Paging {
    /// Returns the page of `items` that the caller asked for.
    pub fn apply<T>(&self, items: impl IntoIterator<Item = T>, key: impl Fn(&T) -> String) -> Result<Vec<T>> {
        let mut items = items.into_iter();
        if let Some(after) = &self.after {
            let missing =
                || error!(NotFound, "option `after`: {} is not in the list; start again without it", quoted(after));
            items.find(|item| key(item) == *after).ok_or_else(missing)?;
        }
        Ok(items.take(self.limit.map_or(usize::MAX, |limit| limit as usize)).collect())
    }
}

impl Listing {
    pub fn paging(&self) -> Paging {
        Paging { limit: self.limit, after: self.after.clone() }
    }
}
