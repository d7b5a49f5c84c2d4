//! The subcommands for verdicts, the sandbox, the monitor and spending.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Subcommand, ValueEnum};

use super::input::InContext;
use super::out::{Out, lines};
use super::{input, render};
use crate::bus::Client;
use crate::model::agent::Agent;
use crate::model::error::Result;
use crate::model::name::WorkspaceName;
use crate::model::options::{self, Paging, Plain};
use crate::model::policy::{Judge, Reach, Verdict};
use crate::model::spend::{Budget, Grouping, Usd};

#[derive(Clone, Copy, ValueEnum)]
pub enum Answer {
    Pass,
    Refuse,
}

/// Dollars, or `off`.
#[derive(Clone, Copy)]
pub struct Amount(Option<Usd>);

fn amount(text: &str) -> Result<Amount, &'static str> {
    if text.eq_ignore_ascii_case("off") { Ok(Amount(None)) } else { text.parse().map(Some).map(Amount) }
}

#[derive(Subcommand)]
pub enum Command {
    /// Pass or refuse an agent's held call
    Answer {
        agent: String,
        #[arg(ignore_case = true)]
        verdict: Answer,
        /// With a refusal, what the model is told
        reason: Option<String>,
        /// Run this command outside the sandbox, with all your rights, keys and variables; the model sees its output
        #[arg(long)]
        unconfined: bool,
        /// Beyond this call, answer every call of its kind, such as `git push`
        #[arg(long, default_value = "call")]
        scope: Reach,
        /// Only if this is still the call that is held
        #[arg(long, value_name = "ID")]
        call: Option<String>,
    },
    /// Withdraw an answer that was given with a scope
    Forget {
        /// Its id as `yog rules` shows it, or a kind such as "git push"
        answer: String,
    },
    /// Let this project's agents write one more path
    Allow {
        path: PathBuf,
        /// For the project that DIR is in
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
        directory: PathBuf,
        /// Close the path again
        #[arg(long)]
        remove: bool,
    },
    /// Make an agent and its descendants ask for everything beyond reading
    Revoke { agent: String },
    /// Undo a revoke
    Restore { agent: String },
    /// Show the rules in force, or what a command would get and why
    Rules {
        /// Judge the command as this agent's
        #[arg(long)]
        agent: Option<String>,
        /// Judge the command as run in DIR
        #[arg(short = 'C', long, value_name = "DIR", default_value = ".", hide_default_value = true)]
        directory: PathBuf,
        #[arg(trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Show the latest verdicts
    Verdicts {
        /// Only those on this agent
        #[arg(long)]
        agent: Option<String>,
        /// Only those of this judge
        #[arg(long)]
        judge: Option<Judge>,
        /// Only those that say this
        #[arg(long)]
        verdict: Option<Verdict>,
        #[command(flatten)]
        within: InContext,
        /// At most this many [default: 50]
        #[arg(short = 'n', long, value_name = "N")]
        limit: Option<u32>,
    },
    /// Have a cheap model compare each agent's new work with its goal
    #[command(subcommand)]
    Monitor(Monitor),
    /// Show tokens and dollars spent
    Spend {
        #[arg(long, default_value = "day")]
        by: Grouping,
        /// Only the last N days, today included
        #[arg(long, value_name = "N")]
        days: Option<u32>,
        /// Only in this workspace
        #[arg(short, long)]
        workspace: Option<WorkspaceName>,
        /// Only this agent's tree
        #[arg(long)]
        agent: Option<String>,
        #[command(flatten)]
        within: InContext,
    },
    /// Set a model's price, in dollars per million tokens; without arguments, show the prices
    Price {
        #[arg(requires = "output")]
        provider: Option<String>,
        model: Option<String>,
        input: Option<Usd>,
        output: Option<Usd>,
        /// For input that is read from the provider's cache [default: INPUT]
        #[arg(long, value_name = "USD", requires = "output")]
        cache_read: Option<Usd>,
        /// For input that is written to it [default: INPUT]
        #[arg(long, value_name = "USD", requires = "output")]
        cache_write: Option<Usd>,
        /// Set the price of a prompt that is longer than this, and keep that of shorter ones
        #[arg(long, value_name = "TOKENS", requires = "output")]
        above: Option<u64>,
    },
    /// Limit what all agents together spend in a day
    Ceiling {
        #[arg(value_name = "USD|off", value_parser = amount)]
        usd: Amount,
    },
    /// Change the budget of an agent's tree
    Budget {
        agent: String,
        #[arg(value_name = "USD|off", value_parser = amount, required_unless_present = "tokens")]
        usd: Option<Amount>,
        /// Limit its input and output tokens together
        #[arg(long, value_name = "N")]
        tokens: Option<u64>,
    },
}

#[derive(Subcommand)]
pub enum Monitor {
    /// Check work from now on with this model
    Arm { provider: String, model: String },
    /// Stop checking
    Disarm,
}

impl Command {
    pub fn run(self, client: &Client, out: Out) -> Result<ExitCode> {
        let policy = client.policy();
        let print_agent = |what: &str, agent: Agent| out.result(&agent, |agent| render::acted(what, agent));
        Ok(match self {
            Self::Answer { agent, verdict, reason, unconfined, scope, call } => {
                let (word, what) = if matches!(verdict, Answer::Pass) {
                    ("pass", if unconfined { "Passed, unconfined, the call of" } else { "Passed the call of" })
                } else {
                    ("refuse", "Refused the call of")
                };
                let reason = reason.as_deref().map(input::text).transpose()?;
                let environment = unconfined.then(|| client.environment()).transpose()?;
                let options = options::Answer { scope: Some(scope), call, reason, unconfined, environment };
                let answered = print_agent(what, policy.answer(&agent, word, options)?);
                if scope != Reach::Call && !out.json {
                    super::out::notice(format_args!(
                        "calls of that kind get the same in this {scope}; `yog rules` lists such answers"
                    ));
                }
                answered
            }
            Self::Forget { answer } => out.done(&policy.forget(&answer, Plain {})?),
            Self::Allow { path, directory, remove } => {
                let options = options::Allow { directory: Some(client.path(&directory)?), remove };
                out.done(&policy.allow(&client.path(&path)?.to_string_lossy(), options)?)
            }
            Self::Revoke { agent } => print_agent("Revoked the rights of", policy.revoke(&agent, Plain {})?),
            Self::Restore { agent } => print_agent("Restored the rights of", policy.restore(&agent, Plain {})?),
            Self::Rules { agent, directory, command } => {
                let command = (!command.is_empty()).then(|| input::command(&command)).transpose()?;
                out.list(
                    policy.rules(options::Rules {
                        command,
                        agent,
                        directory: Some(client.path(&directory)?),
                        limit: None,
                        after: None,
                    })?,
                    render::rules,
                )
            }
            Self::Verdicts { agent, judge, verdict, within: InContext { context }, limit } => out.list(
                policy.verdicts(options::Verdicts { agent, judge, verdict, context, limit, after: None })?,
                render::verdicts,
            ),
            Self::Monitor(Monitor::Arm { provider, model }) => out
                .result(&policy.arm(&provider, &model, Plain {})?, |_| {
                    lines([format!("The monitor checks work from now on, with {model} on {provider}")])
                }),
            Self::Monitor(Monitor::Disarm) => out.done(&policy.disarm(Plain {})?),
            Self::Spend { by, days, workspace, agent, within: InContext { context } } => out.list(
                policy.spend(options::Spend {
                    by: Some(by),
                    days,
                    workspace,
                    agent,
                    context,
                    limit: None,
                    after: None,
                })?,
                |rows| render::spend(by, rows),
            ),
            Self::Price {
                provider: Some(provider),
                model: Some(model),
                input,
                output,
                cache_read,
                cache_write,
                above,
            } => {
                let priced = policy.set_price(
                    &provider,
                    &model,
                    options::SetPrice { input, output, cache_read, cache_write, above_tokens: above },
                )?;
                out.result(&priced, |priced| render::prices(std::slice::from_ref(priced)))
            }
            Self::Price { .. } => out.list(policy.prices(Paging::default())?, render::prices),
            Self::Ceiling { usd: Amount(usd) } => {
                out.done(&policy.set_ceiling(options::SetCeiling { usd, off: usd.is_none() })?)
            }
            Self::Budget { agent, usd, tokens } => {
                let options = options::SetBudget {
                    usd: usd.and_then(|amount| amount.0),
                    tokens,
                    off: matches!(usd, Some(Amount(None))),
                };
                out.result(&policy.set_budget(&agent, options)?, |agent| {
                    let budget = Budget { usd: agent.budget_usd, tokens: agent.budget_tokens };
                    lines([format!("The tree of agent {} has {budget}", agent.handle)])
                })
            }
        })
    }
}
