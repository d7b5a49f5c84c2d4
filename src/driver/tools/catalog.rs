//! yog's own tools, as models are told of them.

use litany::cmd::InjectedTool;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Tool {
    Bash,
    Job,
    Pager,
    Search,
    Resolve,
    Note,
    Ask,
    Task,
}

const TASK: &str = "\
Your task in the project's backlog.
- read: its text with all notes, or with `id` another task's.
- note: add `text` to it, for the reviewer and for whoever takes it next.
- create: file a follow-up task with a `title` and a `body`, for needed work that is outside yours. Whoever takes it \
knows nothing of your conversation.";

const ASK: &str = "\
Put a question to the operator, and wait for the answer, which comes as their next message. They may be away for \
hours, so ask only what you cannot find out or sensibly decide, and make the question clear without your \
conversation. Offer up to four `choices` where you can; they may still answer otherwise.";

const BASH: &str = "\
Run a bash command in your working directory, as a job with a six-character handle.

You get the result if the command ends within `wait` seconds (3 unless you say), and otherwise the handle and the \
output so far. The job then goes on; nothing times it out. Its result comes to you as a message when it ends, and \
wakes you, so you can do other work or end your turn. If you need the result before you can go on, as for a build or \
a test run, pass a `wait` of up to 600.

Write the plain command. Long output is kept whole and shown as its first and last lines, with a handle for \
read_tool_output, so do not pipe into head, tail or tee. Do not use timeout, nohup or &: every job already runs in \
the background, and whatever it leaves behind ends with it. To read a file, use read_file, which shows more at once.

Each call is a new shell with no input, and standard error is part of the output. For a REPL, an editor, a program \
that asks questions, or a server that is to stay up, set `tty` and use the job tool.

Commands usually run in a sandbox that can write only your directory, /tmp and build caches. One that publishes or \
destroys, such as git push or git reset --hard, waits for the operator.";

const JOB: &str = "\
Act on a job that bash started.

- poll: its result if it has ended, or else its output so far. With `wait`, waits up to that many seconds for the \
end. There is no need to poll in a loop: a result that you have not read is sent to you.
- screen: what its terminal shows now (tty jobs).
- send: type `text`, then press `keys`, and get the screen once it has settled (tty jobs). A newline in `text` is \
Enter. The program keeps its state between calls.
- kill: end it, with every process that it started.
- restart: run the same command again, under the same handle.
- list: your running jobs; takes no `job`.";

const PAGER: &str = "\
Read output that was folded, or a job's output so far. What this returns is never folded again.

`address` is the handle in the marker, such as K7M2QX, or K7M2QX@16384 to go on from that byte. Prefer grep when you \
know what to look for: it gives line numbers, which read takes as `line`.";

const SEARCH: &str = "\
Search the goals and conversations of all agents, and all notes, for earlier work on a subject. Every word must \
match; put a phrase in double quotes. Each hit has a handle for resolve. This does not search the project's files.";

const RESOLVE: &str = "Show what a six-character handle names (an agent, a job, a blob of output, an op or a note), with the notes that mention it.";

const NOTE: &str = "\
Write a short note for the operator and for later agents: a finding, a decision, a dead end. It cannot be changed \
afterwards. It is found by search, and from every handle that it mentions, so name the jobs and agents concerned.";

impl Tool {
    pub const ALL: [Self; 8] =
        [Self::Bash, Self::Job, Self::Pager, Self::Search, Self::Resolve, Self::Note, Self::Ask, Self::Task];

    pub fn name(self) -> &'static str {
        match self {
            Self::Bash => "bash",
            Self::Job => "job",
            // It takes the place of litany's pager, so that a model has only one.
            Self::Pager => "read_tool_output",
            Self::Search => "search",
            Self::Resolve => "resolve",
            Self::Note => "note",
            Self::Ask => "ask",
            Self::Task => "task",
        }
    }

    /// A role has this tool if it is granted any of these of litany's.
    pub fn grants(self) -> &'static [&'static str] {
        match self {
            Self::Bash | Self::Job => &["bash"],
            Self::Pager => &["read_tool_output", "bash", "read_file", "search_history"],
            Self::Search | Self::Resolve => &["search_history"],
            Self::Note => &["remember"],
            Self::Task => &["bash", "remember"],
            Self::Ask => &["message", "load_skill"],
        }
    }

    pub fn declaration(self) -> InjectedTool {
        let typed = |kind: &str, description: &str| json!({ "type": kind, "description": description });
        let (description, required, properties): (_, &[&str], Value) = match self {
            Self::Bash => (
                BASH,
                &["command"],
                json!({
                    "command": typed("string", "The command, which may have several lines."),
                    "wait": typed("number", "Seconds to wait for the result, from 0 to 600. Default 3."),
                    "tty": typed("boolean", "Run it on a terminal that you can look at and type into."),
                }),
            ),
            Self::Job => (
                JOB,
                &["action"],
                json!({
                    "action": { "type": "string", "enum": ["poll", "screen", "send", "kill", "restart", "list"] },
                    "job": typed("string", "The job's handle."),
                    "wait": typed("number", "For poll, seconds to wait for the end, up to 600."),
                    "text": typed("string", "For send, the text to type."),
                    "keys": { "type": "array", "items": { "type": "string" },
                              "description": "For send: Enter, Tab, Escape, Backspace, Up, Down, Left, Right, PageUp, PageDown, F1, C-c, C-d, M-x and the like." },
                }),
            ),
            Self::Pager => (
                PAGER,
                &["address"],
                json!({
                    "address": typed("string", "A handle, or HANDLE@BYTE."),
                    "operation": { "type": "string", "enum": ["read", "head", "tail", "grep", "stat"], "description": "Default read, or grep if there is a pattern." },
                    "pattern": typed("string", "For grep, a regular expression. (?i) ignores case."),
                    "line": typed("integer", "For read, the first line, from 1."),
                    "lines": typed("integer", "How many lines at most."),
                }),
            ),
            Self::Search => (SEARCH, &["text"], json!({ "text": typed("string", "The words to look for.") })),
            Self::Resolve => (RESOLVE, &["handle"], json!({ "handle": typed("string", "Such as K7M2QX.") })),
            Self::Ask => (
                ASK,
                &["question"],
                json!({
                    "question": typed("string", "One question."),
                    "choices": { "type": "array", "items": { "type": "string" }, "maxItems": 4, "description": "Short answers to pick from." },
                }),
            ),
            Self::Task => (
                TASK,
                &["action"],
                json!({
                    "action": { "type": "string", "enum": ["read", "note", "create"] },
                    "id": typed("string", "For read, another task's id."),
                    "text": typed("string", "For note."),
                    "title": typed("string", "For create, one line."),
                    "body": typed("string", "For create, what is to be done and how to tell that it is."),
                }),
            ),
            Self::Note => (NOTE, &["text"], json!({ "text": typed("string", "The note.") })),
        };
        let input_schema = json!({ "type": "object", "properties": properties, "required": required });
        InjectedTool { name: self.name().into(), input_schema, description: Some(description.into()) }
    }
}
