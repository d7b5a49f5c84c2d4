//! The model's tools: what each is, who has it, and how a call is judged and run.

mod agents;
mod files;
mod lookup;
mod mcp;
pub mod own;
mod shell;
mod skill;
mod subfolders;
mod table;
mod task;
pub mod together;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

pub use self::files::serve_confined;
pub use self::shell::LONGEST_WAIT;
use self::table::{TOOLS, Tool};
use crate::context::Context;
use crate::conversation::{Conversation, EngineTools};
use crate::job::{confines, fold, mcp as servers};
use crate::model::block::Block;
use crate::model::error::{Result, bail, error};
use crate::model::facts::Registration;
use crate::model::job::AWAIT_JOBS;
use crate::model::mcp::{Declaration, server_of};
use crate::model::name::RoleName;
use crate::model::op::Verb;
use crate::model::policy::Site;
use crate::model::policy::circles::Outcome;
use crate::model::policy::{Act, Class, Confinement, JudgedCall, ToolVerdict};
use crate::model::window::Window;
use crate::registry::find;
use crate::store;
use crate::substrate::program::Engine;
use crate::verbs::action::{Action, Caller};
use crate::verbs::policy::calls::{self, ToolCall};
use crate::work::checkpoints;

/// The roles that litany uses for its own upkeep. The `dispatch` tool does not offer them.
const UPKEEP_ROLES: [&str; 3] = ["compactor", "reviewer", "titler"];

/// One tool call, with the agent that makes it.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub cx: &'a Context,
    pub agent: &'a Registration,
    pub id: &'a str,
    pub name: &'a str,
    pub input: &'a Value,
    /// Where the agent is, unless that directory is gone or it was never given one.
    pub directory: Option<&'a Path>,
    pub stop: &'a AtomicBool,
    /// The longest that the call may wait for a job.
    pub longest_wait: Duration,
    /// Where its command runs. Only its verdict changes that.
    pub confinement: Confinement,
}

/// A tool's result. A status other than zero tells the model that the call failed.
pub struct Answer {
    pub blocks: Block,
    pub status: i32,
}

impl From<Block> for Answer {
    fn from(blocks: Block) -> Self {
        Self { blocks, status: 0 }
    }
}

/// The arguments of a tool, and what it does with them.
trait Input: DeserializeOwned + JsonSchema {
    fn run(self, call: &Call<'_>) -> Result<Answer>;

    /// What the call would do, where its tool's class does not say it all.
    fn acts(self, _: &Context, _: &Site) -> Option<Vec<Act>> {
        None
    }
}

fn parse<T: DeserializeOwned>(input: &Value) -> Result<T> {
    serde_path_to_error::deserialize(input)
        .map_err(|wrong| error!(InvalidArgs, "not run: the arguments are wrong: {wrong}"))
}

/// The tools that an agent has now.
struct Granted {
    tools: Vec<&'static Tool>,
    /// The roles that its children can play.
    roles: Vec<RoleName>,
}

impl Granted {
    fn to(cx: &Context, agent: &Registration) -> Result<Self> {
        let mut granted = match agent.program() {
            Some(program) => {
                let own = Engine::named(&cx.config(), &program.engine)?.file_tools(program.payment);
                Self { tools: TOOLS.iter().filter(|tool| tool.is_for_program(own)).collect(), roles: Vec::new() }
            }
            None => Self::by_role(cx, agent)?,
        };
        granted.tools.retain(|tool| tool.name != task::NAME || agent.assignment.is_some());
        Ok(granted)
    }

    fn by_role(cx: &Context, agent: &Registration) -> Result<Self> {
        let known = cx.db.read(|db| store::agents::role_origin(db, agent.handle))?;
        let resolved = Conversation::required(&cx.paths, agent)?.role(known.as_ref())?;
        if let Some(origin) = &resolved.to_keep {
            cx.db.write(|db| store::agents::set_role_origin(db, agent.handle, origin))?;
        }
        let list = resolved.roles.iter().find(|role| role.role == resolved.role).map_or(&[][..], |role| &role.tools);
        let tools = TOOLS.iter().filter(|tool| tool.is_granted_by(list)).collect();
        let roles = resolved.roles.into_iter().map(|role| role.role);
        Ok(Self { tools, roles: roles.filter(|role| !UPKEEP_ROLES.contains(&role.as_str())).collect() })
    }

    /// A server's tool may do anything, so only an agent that can run commands gets those.
    fn has_servers(&self) -> bool {
        self.tools.iter().any(|tool| tool.name == "bash")
    }

    fn run_of(&self, name: &str) -> Option<fn(&Call<'_>) -> Result<Answer>> {
        match server_of(name) {
            Some(_) => self.has_servers().then_some(mcp::run),
            None => self.tools.iter().find(|tool| tool.name == name).map(|tool| tool.run),
        }
    }
}

/// Declares the tools that an agent has now: yog's own, and then those of the user's MCP servers.
pub fn declarations(cx: &Context, agent: &Registration, stop: &AtomicBool) -> Result<Vec<Declaration>> {
    let granted = Granted::to(cx, agent)?;
    let mut declarations = Vec::from_iter(granted.tools.iter().map(|tool| tool.declaration()));
    for role in declarations.iter_mut().filter_map(|declared| declared.schema.pointer_mut("/properties/role")) {
        role["enum"] = serde_json::json!(granted.roles);
    }
    if granted.has_servers() {
        declarations.extend(servers::tools(cx, agent, &|| stop.load(Ordering::SeqCst))?);
    }
    Ok(declarations)
}

pub fn judge(cx: &Context, agent: &Registration, call: &ToolCall<'_>) -> Result<JudgedCall> {
    calls::judge(cx, agent, call, |site| acts(cx, call, site))
}

fn acts(cx: &Context, call: &ToolCall<'_>, site: &Site) -> Vec<Act> {
    match Tool::named(call.name) {
        Some(tool) => (tool.acts)(cx, tool, call.input, site).unwrap_or_else(|| {
            // A command whose arguments are wrong does not run, so there is nothing to hold.
            vec![Act::tool(tool.name, if tool.class == Class::Unknown { Class::Read } else { tool.class })]
        }),
        None if server_of(call.name).is_some() => vec![Act::tool(call.name, Class::Mcp)],
        None => vec![Act::tool(call.name, Class::Unknown)],
    }
}

/// Takes a checkpoint before a call that may delete a file, or put another version in its place.
fn save_what_it_discards(cx: &Context, agent: &Registration, judged: &JudgedCall) -> Result<()> {
    if !judged.acts.iter().any(Act::discards_files) {
        return Ok(());
    }
    checkpoints::before_command(cx, agent, &judged.shown)
        .map_err(|cause| error!(Failed, "not run: it may discard files, and they cannot be saved first: {cause}"))
}

/// How a call's tool ended, and how long it took.
struct Ran {
    answer: Result<Answer>,
    time: Duration,
}

impl Call<'_> {
    pub fn asked(&self) -> ToolCall<'_> {
        ToolCall { id: self.id, name: self.name, input: self.input }
    }

    /// Runs the call, if the agent has the tool and the call's verdict lets it.
    pub fn answer(&self, judged: &JudgedCall) -> Result<Answer> {
        self.conclude(self.run(judged, &Granted::to(self.cx, self.agent)?)?)
    }

    fn run(&self, judged: &JudgedCall, granted: &Granted) -> Result<Ran> {
        let Self { cx, agent, name, .. } = *self;
        if judged.verdict != ToolVerdict::Pass {
            bail!(Refused, "{}", judged.not_run());
        }
        self.require_not_stopped()?;
        let Some(run) = granted.run_of(name) else {
            bail!(Refused, "not run: you have no tool named {name}");
        };
        // Leave to run unconfined is spent first, so that not even a crash lets it serve twice.
        let is_unconfined = judged.confinement == Confinement::Unconfined;
        if is_unconfined {
            cx.db.write(|db| store::policy::forget_call(db, agent.handle))?;
        }
        let saved = save_what_it_discards(cx, agent, judged);
        let began = Instant::now();
        let answer = saved.and_then(|()| run(&Call { confinement: judged.confinement, ..*self }));
        if is_unconfined {
            // The job has taken the operator's variables, unless it could not start.
            store::private::take_environment(&cx.paths.lent_environment(agent.handle));
        }
        Ok(Ran { answer, time: began.elapsed() })
    }

    /// Notes the call among the turn's, by which a circle is known, and fits its answer to the window.
    fn conclude(&self, Ran { answer, time }: Ran) -> Result<Answer> {
        let Self { cx, agent, name, .. } = *self;
        let outcome = match &answer {
            Ok(Answer { blocks, status: 0 }) => Outcome::of_success(&blocks.output(), time),
            _ => Outcome::Failed,
        };
        let digest = self.asked().digest();
        cx.db.write(|db| {
            store::policy::forget_call(db, agent.handle)?;
            if name == AWAIT_JOBS { Ok(()) } else { store::turns::add_call(db, agent.handle, digest, outcome) }
        })?;
        let Answer { blocks, status } = answer?;
        Ok(Answer { blocks: fold::block(&cx.paths, &cx.db, blocks, self.window()?.result_bytes())?, status })
    }

    pub fn require_not_stopped(&self) -> Result<()> {
        if self.is_stopped() {
            bail!(Refused, "not run: the agent was stopped");
        }
        Ok(())
    }

    fn is_stopped(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    /// The model's window as it is now. The one in `agent` may be older than the model call that found its size.
    fn window(&self) -> Result<Window> {
        Ok(find::by_handle(self.cx, self.agent.handle)?.window())
    }

    /// Where the call's command or file tool runs.
    fn directory(&self) -> Result<PathBuf> {
        match (self.directory, &self.agent.setup) {
            (Some(directory), _) => Ok(directory.to_owned()),
            (None, Some(setup)) => {
                let started = setup.place.directory.display();
                bail!(Failed, "not run: your working directory is gone; you started in {started}")
            }
            (None, None) => Ok(confines::of_agent(self.cx, self.agent)?.directory),
        }
    }

    /// Performs one of the operator's actions in the agent's name, and records its op.
    fn perform<const N: usize, O: Serialize + DeserializeOwned, T: Serialize + DeserializeOwned>(
        &self,
        verb: Verb,
        args: [&str; N],
        options: O,
        action: Action<N, O, T>,
    ) -> Result<T> {
        let client = format!("agent {}", self.agent.handle);
        Caller::named(&client, self.agent.context()).call(self.cx, verb, action, args, options)
    }

    /// The engine's own tools, for the part of a call that only it can do.
    fn engine(&self) -> Result<EngineTools<'_>> {
        let conversation = Conversation::required(&self.cx.paths, self.agent)?;
        Ok(EngineTools { conversation, call: self.id, directory: self.directory })
    }
}
