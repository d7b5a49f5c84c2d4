//! What the dashboard knows, and how signals and replies change it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::Instant;

use ratatui::crossterm::event::Event;
use strum::{Display, VariantArray, VariantNames};

use super::detail::Detail;
use super::keys::Prompt;
use super::rows::{self, Key, Row};
use crate::bus::Client;
use crate::bus::signals::News;
use crate::model::agent::Agent;
use crate::model::error::{Result, bail, error};
use crate::model::handle::Handle;
use crate::model::health::{Load, Overview};
use crate::model::job::Job;
use crate::model::options::{self, Paging, Plain};
use crate::model::record::Map;
use crate::model::task::Task;
use crate::model::word::impl_word;

/// How many jobs and verdicts are kept.
const LATEST: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray, VariantNames)]
pub enum Tab {
    Agents,
    Board,
    Jobs,
    Verdicts,
}
impl_word!(Tab);

pub enum Input {
    News(News),
    Terminal(Event),
    Reply(Box<dyn FnOnce(&mut App) + Send>),
    Quit,
}

/// A tree's latest readings.
pub struct Meter {
    read: Instant,
    cpu_usec: Option<u64>,
    pub cores: Option<f64>,
    pub memory: Option<u64>,
}

/// The held call that is on the screen, which is the only one that a key may answer.
#[derive(Clone)]
pub struct DrawnCall {
    pub agent: Handle,
    pub call: String,
    pub is_whole: bool,
}

pub struct App {
    pub client: Client,
    inputs: Sender<Input>,
    /// Where new agents start.
    pub directory: PathBuf,
    pub agents: HashMap<Handle, Agent>,
    pub tasks: HashMap<Handle, Task>,
    /// Both newest first.
    pub jobs: Vec<Job>,
    pub verdicts: VecDeque<Map>,
    pub meters: HashMap<Handle, Meter>,
    pub overview: Overview,
    pub tab: Tab,
    pub rows: Vec<Row>,
    /// The selection follows its record, and not its place in the list.
    pub selected: BTreeMap<Tab, Key>,
    pub first_row: usize,
    pub detail: Detail,
    pub prompt: Option<Prompt>,
    /// A goal or message that was refused. The next prompt starts with it.
    pub draft: String,
    pub drawn_call: Option<DrawnCall>,
    pub remark: Option<Result<String>>,
    pub is_up: bool,
    rows_are_stale: bool,
    overview_is_stale: bool,
    /// The signals that came while everything was being read, and may be newer than that.
    held_back: Option<Vec<News>>,
}

struct Everything(Vec<Agent>, Vec<Task>, Vec<Job>, Vec<Map>, Overview);

fn everything(client: &Client) -> Result<Everything> {
    let limit = Some(LATEST as u32);
    Ok(Everything(
        client.agents().list(Default::default())?,
        client.tasks().board(Default::default())?,
        client.jobs().list(options::Jobs { limit, ..Default::default() })?,
        client.policy().verdicts(options::Verdicts { limit, ..Default::default() })?,
        client.manager().status(Plain {})?,
    ))
}

impl App {
    pub fn new(client: Client, inputs: Sender<Input>, selected: Option<&str>, directory: PathBuf) -> Result<Self> {
        let chosen = selected.map(|agent| client.agents().get(agent, Plain {})).transpose()?;
        let all = everything(&client)?;
        let mut app = Self {
            client,
            inputs,
            directory,
            agents: HashMap::new(),
            tasks: HashMap::new(),
            jobs: Vec::new(),
            verdicts: VecDeque::new(),
            meters: HashMap::new(),
            overview: all.4.clone(),
            tab: Tab::Agents,
            rows: Vec::new(),
            selected: chosen.map(|agent| (Tab::Agents, agent.handle)).into_iter().collect(),
            first_row: 0,
            detail: Detail::default(),
            prompt: None,
            draft: String::new(),
            drawn_call: None,
            remark: None,
            is_up: true,
            rows_are_stale: true,
            overview_is_stale: false,
            held_back: None,
        };
        app.replace(all);
        app.tick();
        Ok(app)
    }

    fn replace(&mut self, Everything(agents, tasks, jobs, verdicts, overview): Everything) {
        self.agents = agents.into_iter().map(|agent| (agent.handle, agent)).collect();
        self.tasks = tasks.into_iter().map(|task| (task.handle, task)).collect();
        (self.jobs, self.verdicts, self.overview) = (jobs, verdicts.into(), overview);
        (self.rows_are_stale, self.detail.is_stale) = (true, true);
    }

    /// Makes a call on another thread, and has `apply` take its result on this one.
    pub fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Client) -> Result<T> + Send + 'static,
        apply: impl FnOnce(&mut Self, Result<T>) + Send + 'static,
    ) {
        let (client, inputs) = (self.client.clone(), self.inputs.clone());
        std::thread::spawn(move || {
            let result = call(&client);
            inputs.send(Input::Reply(Box::new(move |app| apply(app, result)))).unwrap_or_default();
        });
    }

    pub fn take(&mut self, input: Input) -> Result<ControlFlow<()>> {
        match input {
            Input::Quit => return Ok(ControlFlow::Break(())),
            Input::Terminal(event) => return Ok(self.press(event)),
            Input::News(News::BusGone) => bail!(Failed, "the connection to yog's bus is lost; the agents go on"),
            Input::News(news) => self.hear(news),
            Input::Reply(apply) => apply(self),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn hear(&mut self, news: News) {
        if let Some(held_back) = &mut self.held_back {
            return held_back.push(news);
        }
        let mut about = None;
        match news {
            News::Output(agent) => return self.detail.is_stale |= self.detail.is_about(agent),
            News::Op => return self.overview_is_stale = true,
            News::Agent(agent) => {
                (about, self.overview_is_stale) = (Some(agent.handle), true);
                self.agents.insert(agent.handle, *agent);
            }
            News::AgentGone(agent) => drop(self.agents.remove(&agent)),
            News::Task(task) => {
                about = Some(task.handle);
                self.tasks.insert(task.handle, *task);
            }
            News::Job(job) => {
                about = Some(job.handle);
                self.job(*job);
            }
            News::Verdict(row) if self.verdicts.iter().all(|known| known.get("id") != row.get("id")) => {
                self.verdicts.push_front(row);
                self.verdicts.truncate(LATEST);
            }
            News::Verdict(_) | News::BusGone => {}
            News::ServerDown => (self.is_up, self.meters) = (false, HashMap::new()),
            News::ServerUp => {
                (self.is_up, self.held_back) = (true, Some(Vec::new()));
                self.ask(everything, |app, all| {
                    all.map(|all| app.replace(all)).unwrap_or_else(|cause| app.remark = Some(Err(cause)));
                    app.held_back.take().into_iter().flatten().for_each(|news| app.hear(news));
                });
            }
        }
        self.detail.is_stale |= about.is_some_and(|handle| self.detail.is_about(handle));
        self.rows_are_stale = true;
    }

    fn job(&mut self, job: Job) {
        // The operator may have left the gate's tab, and still wants to know.
        if let (Some(task), Some(_)) = (&job.task, job.exit) {
            let passed = || Ok(job.notices.first().cloned().unwrap_or_else(|| format!("Closed {task}")));
            self.remark = Some(job.failure.as_ref().map_or_else(passed, |failure| Err(error!(Refused, "{failure}"))));
        }
        match self.jobs.iter_mut().find(|known| known.handle == job.handle) {
            Some(known) => *known = job,
            None => self.jobs.insert(0, job),
        }
        self.jobs.truncate(LATEST);
    }

    /// Its signal may come after the reply, and is then the newer.
    pub fn select_started(&mut self, agent: Agent) {
        self.selected.insert(Tab::Agents, agent.handle);
        self.agents.entry(agent.handle).or_insert(agent);
        self.rows_are_stale = true;
    }

    pub fn show(&mut self, tab: Tab) {
        (self.tab, self.rows_are_stale, self.first_row, self.detail.wants_diff) = (tab, true, 0, false);
        self.refresh();
    }

    /// Brings the list and the detail up to what is known, before a frame.
    pub fn refresh(&mut self) {
        if std::mem::take(&mut self.rows_are_stale) {
            self.rows = rows::list(self);
        }
        if self.place().is_none() {
            self.select(0);
        }
        self.load_detail();
    }

    pub fn place(&self) -> Option<usize> {
        let selected = self.selected.get(&self.tab)?;
        self.rows.iter().position(|row| row.key == *selected)
    }

    pub fn select(&mut self, place: usize) {
        match self.rows.get(place).or(self.rows.last()) {
            Some(row) => self.selected.insert(self.tab, row.key),
            None => self.selected.remove(&self.tab),
        };
    }

    /// No signal carries these. While the server is down nothing is asked, since that would start it.
    pub fn tick(&mut self) {
        if !self.is_up {
            return;
        }
        if std::mem::take(&mut self.overview_is_stale) {
            self.ask(
                |client| client.manager().status(Plain {}),
                |app, overview| overview.into_iter().for_each(|now| app.overview = now),
            );
        }
        self.detail.is_stale |= self.jobs.iter().any(|job| job.exit.is_none() && self.detail.is_about(job.handle));
        if self.agents.values().any(|agent| agent.busy) {
            self.ask(
                |client| client.agents().usage(Paging::default()),
                |app, loads| app.measure(loads.unwrap_or_default()),
            );
        } else {
            self.meters.clear();
        }
    }

    fn measure(&mut self, loads: Vec<Load>) {
        let meter = |Load { agent, cpu_usec, memory }: Load| {
            let rate = |before: &Meter| {
                Some(cpu_usec?.checked_sub(before.cpu_usec?)? as f64 / before.read.elapsed().as_micros().max(1) as f64)
            };
            (agent, Meter { read: Instant::now(), cpu_usec, cores: self.meters.get(&agent).and_then(rate), memory })
        };
        self.meters = loads.into_iter().map(meter).collect();
    }

    /// The agent that the selection is, or concerns.
    pub fn agent(&self) -> Option<&Agent> {
        let selected = *self.selected.get(&self.tab)?;
        let handle = match self.tab {
            Tab::Agents => selected,
            Tab::Board => self.tasks.get(&selected)?.attempts.iter().rfind(|attempt| !attempt.released)?.agent,
            Tab::Jobs => self.jobs.iter().find(|job| job.handle == selected)?.agent?,
            Tab::Verdicts => self.verdict(selected)?.get("agent")?.as_str()?.parse().ok()?,
        };
        self.agents.get(&handle)
    }

    pub fn task(&self) -> Option<&Task> {
        self.tasks.get(self.selected.get(&self.tab).filter(|_| self.tab == Tab::Board)?)
    }

    pub fn verdict(&self, id: Handle) -> Option<&Map> {
        self.verdicts.iter().find(|row| row.get("id").is_some_and(|own| own == id.as_str()))
    }
}
