//! A workspace of finished conversations in litany's format, written without running any.
//!
//! It can be read but not driven: it has no real config, and its agents' folders are not git worktrees.
//! Conversation `n` is named `agent<n>`, and only its goal has the word `needle<n>x`.
//! Every tenth ends on a provider's error, and the rest end cleanly.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use fastrand::Rng;
use serde_json::{Value, json};

use super::{Cmd, data, write};

pub const STEPS: usize = 10;
/// What every conversation's text is made of.
pub const WORDS: [&str; 12] =
    ["lexer", "queue", "table", "stream", "mutex", "worker", "schema", "merge", "header", "crate", "retry", "signal"];
pub const HELD: &str = r#"{"tool_use_id":"call_1","tool":"bash","reason":"it would push"}"#;
const EPOCH: i64 = 1_750_000_000;
const CONFIG: &str = "refs/heads/config/default";

pub struct World {
    pub path: PathBuf,
    /// litany's id of each conversation, oldest first.
    pub ids: Vec<String>,
}

/// What one conversation has. Each reply but the last comes with a command.
struct Plot {
    goal: String,
    replies: Vec<String>,
    fails: bool,
}

impl Plot {
    fn usual(number: usize, rng: &mut Rng) -> Self {
        Self {
            goal: format!("Mend the {} needle{number}x", prose(rng, 6)),
            replies: (0..STEPS).map(|_| prose(rng, 60)).collect(),
            fails: number % 10 == 9,
        }
    }
}

impl World {
    /// Lays it where yog looks for the workspace `name`. It appears there whole.
    pub fn lay(name: &str, conversations: usize) -> Self {
        Self::lay_at(&data().join(name), conversations).move_in(name)
    }

    /// As [`Self::lay`], with conversations of only a goal and a reply. Their files are as old as they are.
    pub fn lay_exchanges(name: &str, exchanges: &[[impl AsRef<str>; 2]]) -> Self {
        let plot = |number: usize, _: &mut Rng| {
            let [goal, reply] = exchanges[number].each_ref().map(|text| text.as_ref().to_owned());
            Plot { goal, replies: vec![reply], fails: false }
        };
        let world = Self::lay_plots(&data().join(name), exchanges.len(), plot);
        Cmd::new("find", &["-exec", "touch", "--date", &format!("@{EPOCH}"), "{}", "+"]).dir(&world.path).ok();
        world.move_in(name)
    }

    pub fn lay_at(path: &Path, conversations: usize) -> Self {
        Self::lay_plots(path, conversations, Plot::usual)
    }

    /// Adds conversations to a real workspace. They have no folders of their own, as litany allows of those at rest.
    pub fn lay_beside(name: &str, numbers: Range<usize>) -> Self {
        let mut world = Self { path: data().join("workspaces").join(name), ids: Vec::new() };
        world.import(String::new(), numbers, Plot::usual);
        world.ids.iter().for_each(|id| std::fs::remove_dir_all(world.path.join("agents").join(id)).unwrap());
        world
    }

    fn move_in(self, name: &str) -> Self {
        let path = data().join("workspaces").join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::rename(&self.path, &path).unwrap();
        Self { path, ids: self.ids }
    }

    fn lay_plots(path: &Path, conversations: usize, plot: impl Fn(usize, &mut Rng) -> Plot) -> Self {
        let mut world = Self { path: path.to_owned(), ids: Vec::new() };
        std::fs::create_dir_all(world.git_dir()).unwrap();
        world.git(&["init", "--quiet", "--bare", "--initial-branch", "config/default"]);
        let roles = "roles:\n  worker:\n    provider: scripted\n    model: laid\n";
        let config = [("version", "1\n"), ("providers.yaml", roles)];
        world.import(commit(CONFIG, "config: init [config/default]", EPOCH, "", &config), 0..conversations, plot);
        world
    }

    /// Gives `git fast-import` the commits in `first`, and then those of the conversations.
    fn import(&mut self, first: String, numbers: Range<usize>, plot: impl Fn(usize, &mut Rng) -> Plot) {
        let mut git = Command::new("git");
        git.args(["fast-import", "--quiet"]).current_dir(self.git_dir()).stdin(Stdio::piped());
        let mut git = git.spawn().unwrap();
        let mut import = BufWriter::new(git.stdin.take().unwrap());
        import.write_all(first.as_bytes()).unwrap();
        // Seeded by the name, so that each run lays the same world, and two worlds share no id.
        let mut seed = DefaultHasher::new();
        self.path.file_name().hash(&mut seed);
        let mut rng = Rng::with_seed(seed.finish());
        for number in numbers {
            import.write_all(self.add_conversation(number, plot(number, &mut rng), &mut rng).as_bytes()).unwrap();
        }
        import.flush().unwrap();
        drop(import);
        assert!(git.wait().unwrap().success(), "git fast-import failed");
    }

    pub fn git_dir(&self) -> PathBuf {
        self.path.join("repo.git")
    }

    #[track_caller]
    pub fn git(&self, args: &[&str]) -> String {
        Cmd::new("git", args).dir(self.git_dir()).ok().trim_end().to_owned()
    }

    pub fn branch(&self, number: usize) -> String {
        format!("refs/heads/agents/{}", self.ids[number])
    }

    /// Commits one more reply on top of a conversation, and returns the commit. The branch stays where it is.
    pub fn prepare_reply(&self, number: usize, text: &str) -> String {
        let branch = self.branch(number);
        let entry = self.git(&["ls-tree", &branch, "messages/"]).lines().count() + 1;
        let (file, reply) = (format!("messages/{entry:03}-laid.json"), reply(&[text_block(text)]));
        let subject = format!("transcript {entry:03}: laid [{}]", self.ids[number]);
        let stream = commit("refs/prepared", &subject, EPOCH, &format!("from {branch}\n"), &[(&file, &reply)]);
        Cmd::new("git", &["fast-import", "--quiet", "--force"]).dir(self.git_dir()).stdin(stream).ok();
        self.git(&["rev-parse", "refs/prepared"])
    }

    /// Makes a conversation say one more thing.
    pub fn reply(&self, number: usize, text: &str) {
        self.git(&["update-ref", &self.branch(number), &self.prepare_reply(number, text)]);
    }

    /// Points one of litany's marks, such as `notify`, at the end of a conversation.
    pub fn mark(&self, kind: &str, number: usize) {
        self.git(&["update-ref", &format!("refs/litany/{kind}/{}", self.ids[number]), &self.branch(number)]);
    }

    pub fn inbox(&self, number: usize) -> PathBuf {
        self.path.join("inbox").join(&self.ids[number])
    }

    /// Writes its files, and returns its commits for `git fast-import`.
    fn add_conversation(&mut self, number: usize, Plot { goal, replies, fails }: Plot, rng: &mut Rng) -> String {
        let began = EPOCH + 60 * number as i64;
        let moment = jiff::Timestamp::from_second(began).unwrap();
        let id = format!("{}-{:08x}", moment.strftime("%Y%m%dT%H%M%SZ"), rng.u32(..));

        let mut entries = vec![("user", "md", format!("---\nfrom: user\ndeposited_at: {moment}\n---\n{goal}"))];
        for (said, step) in replies.iter().zip(1..) {
            let folder = self.path.join(format!("steps/{id}/{step:03}"));
            write(folder.join("request.json"), r#"{"model":"laid"}"#);
            if step == replies.len() && fails {
                let error = json!({"type": "error", "kind": {"provider": {"status": 500}}, "message": "overloaded"});
                write(folder.join("response.json"), format!("{error}\n{{\"type\":\"end\"}}\n"));
                break;
            }
            let meta =
                json!({"provider": "scripted", "started_at": moment.to_string(), "ended_at": moment.to_string()});
            write(folder.join("response.json"), events(said));
            write(folder.join("meta.json"), meta.to_string());
            if step == replies.len() {
                entries.push(("laid", "json", reply(&[text_block(said)])));
                break;
            }
            let call = format!("call_{step}");
            let asked = json!({"type": "tool_use", "id": call, "name": "bash", "input": {"command": "make check"}});
            let output = [text_block(&format!("Exit code: 0\n{}", prose(rng, 150)))];
            let result = json!([{"type": "tool_result", "tool_use_id": call, "content": output, "is_error": false}]);
            entries.extend([("laid", "json", reply(&[text_block(said), asked])), ("tool", "json", result.to_string())]);
        }

        let (branch, worktree) = (format!("refs/heads/agents/{id}"), self.path.join("agents").join(&id));
        let mut stream = String::new();
        let mut record = |subject: &str, at: i64, parent: &str, files: &[(&str, &str)]| {
            files.iter().for_each(|(file, text)| write(worktree.join(file), text));
            stream += &commit(&branch, &format!("{subject} [{id}]"), at, parent, files);
        };
        let (name, parent) = (format!("agent{number}\n"), format!("from {CONFIG}\ndeleteall\n"));
        record("dispatch: worker", began, &parent, &[("goal.md", &goal), ("name", &name)]);
        for ((from, extension, text), entry) in entries.iter().zip(1..) {
            let file = format!("messages/{entry:03}-{from}.{extension}");
            record(&format!("transcript {entry:03}: {from}"), began + entry, "", &[(&file, text)]);
        }
        std::fs::create_dir_all(self.path.join("inbox").join(&id)).unwrap();
        self.ids.push(id);
        stream
    }
}

/// Sets the mark that litany leaves on an agent whose tool call is held.
pub fn hold(workspace: &Path, id: &str, mark: &str) {
    let git = |args: &[&str]| Cmd::new("git", args).dir(workspace.join("repo.git"));
    let blob = git(&["hash-object", "-w", "--stdin"]).stdin(mark).ok();
    git(&["update-ref", &format!("refs/litany/held/{id}"), blob.trim()]).ok();
}

fn prose(rng: &mut Rng, words: usize) -> String {
    (0..words).map(|_| WORDS[rng.usize(..WORDS.len())]).collect::<Vec<_>>().join(" ")
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn reply(blocks: &[Value]) -> String {
    json!({"content": blocks, "usage": {"input_tokens": 1000, "input_total_tokens": 1000, "output_tokens": 100}})
        .to_string()
}

/// A `response.json` that streams the text word by word.
fn events(text: &str) -> String {
    let delta = |word| format!(r#"{{"type":"content_delta","index":0,"delta":{{"text_delta":"{word} "}}}}"#);
    let deltas = text.split(' ').map(delta).collect::<Vec<_>>().join("\n");
    let lines = [
        r#"{"type":"message_start","v":1,"id":"m","model":"laid","role":"assistant"}"#,
        r#"{"type":"content_start","index":0,"kind":{"text":{}}}"#,
        &deltas,
        r#"{"type":"content_stop","index":0}"#,
        r#"{"type":"finish","reason":"stop"}"#,
        r#"{"type":"usage","input_tokens":1000,"input_total_tokens":1000,"output_tokens":100}"#,
        r#"{"type":"end"}"#,
    ];
    lines.join("\n") + "\n"
}

/// One commit for `git fast-import`. `parent` is its `from` line, if it does not follow the branch's last.
fn commit(branch: &str, subject: &str, at: i64, parent: &str, files: &[(&str, &str)]) -> String {
    let data = |text: &str| format!("data {}\n{text}\n", text.len());
    let files: String = files.iter().map(|(path, text)| format!("M 644 inline {path}\n{}", data(text))).collect();
    format!("commit {branch}\ncommitter yog <yog@example.org> {at} +0000\n{}{parent}{files}\n", data(subject))
}
