//! What the dashboard knows, and how signals and replies change it.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::mpsc::Sender;
use std::time::Instant;

use ratatui::crossterm::event::Event;
use strum::{Display, VariantArray};

use super::detail::Detail;
use super::keys::Prompt;
use super::rows::{self, Key, Row};
use crate::bus::Client;
use crate::bus::signals::{News, bus_is_gone};
use crate::model::agent::Agent;
use crate::model::error::{Result, error};
use crate::model::handle::Handle;
use crate::model::health::{Load, Overview};
use crate::model::job::Job;
use crate::model::options::{self, Paging, Plain};
use crate::model::record::{self, Map};
use crate::model::task::Task;

/// How many jobs and verdicts are kept.
const LATEST: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Display, VariantArray)]
pub enum Tab {
    Agents,
    Board,
    Jobs,
    Verdicts,
}

pub enum Input {
    News(News),
    Terminal(Event),
    Reply(Box<dyn FnOnce(&mut App) + Send>),
    Quit,
}

/// The latest CPU and memory readings of an agent's tree.
pub struct Reading {
    read_at: Instant,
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
    /// The latest jobs, newest first.
    pub jobs: Vec<Job>,
    /// The latest verdicts, newest first.
    pub verdicts: VecDeque<Map>,
    pub readings: HashMap<Handle, Reading>,
    pub overview: Overview,
    pub tab: Tab,
    pub rows: Vec<Row>,
    /// The selected record of each tab. It is kept by key, so that the selection follows a record that moves.
    pub selected: BTreeMap<Tab, Key>,
    pub first_row: usize,
    /// The words that a row must have.
    pub filter: String,
    /// Whether the keys are shown in place of the list.
    pub wants_help: bool,
    pub detail: Detail,
    pub prompt: Option<Prompt>,
    /// A goal or message that was refused. The next prompt starts with it.
    pub draft: String,
    pub drawn_call: Option<DrawnCall>,
    /// The outcome of the latest action, which the footer shows.
    pub remark: Option<Result<String>>,
    /// Whether the server is running.
    pub is_up: bool,
    rows_are_stale: bool,
    overview_is_stale: bool,
    /// The signals that came while a snapshot was being read. They may be newer than it, so they are applied after it.
    held_back: Option<Vec<News>>,
}

/// All that the dashboard shows, as it is read at the start and whenever the server comes back.
struct Snapshot {
    agents: Vec<Agent>,
    tasks: Vec<Task>,
    jobs: Vec<Job>,
    verdicts: Vec<Map>,
    overview: Overview,
}

fn read_snapshot(client: &Client) -> Result<Snapshot> {
    let limit = Some(LATEST as u32);
    Ok(Snapshot {
        agents: client.agents().list(Default::default())?,
        tasks: client.tasks().board(Default::default())?,
        jobs: client.jobs().list(options::Jobs { limit, ..Default::default() })?,
        verdicts: client.policy().verdicts(options::Verdicts { limit, ..Default::default() })?,
        overview: client.manager().status(Plain {})?,
    })
}

impl App {
    pub fn new(client: Client, inputs: Sender<Input>, selected: Option<&str>, directory: PathBuf) -> Result<Self> {
        let chosen = selected.map(|agent| client.agents().get(agent, Plain {})).transpose()?;
        let snapshot = read_snapshot(&client)?;
        let mut app = Self {
            client,
            inputs,
            directory,
            agents: HashMap::new(),
            tasks: HashMap::new(),
            jobs: Vec::new(),
            verdicts: VecDeque::new(),
            readings: HashMap::new(),
            overview: snapshot.overview.clone(),
            tab: Tab::Agents,
            rows: Vec::new(),
            selected: chosen.map(|agent| (Tab::Agents, agent.handle)).into_iter().collect(),
            first_row: 0,
            filter: String::new(),
            wants_help: false,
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
        app.replace(snapshot);
        app.tick();
        Ok(app)
    }

    fn replace(&mut self, Snapshot { agents, tasks, jobs, verdicts, overview }: Snapshot) {
        self.agents = agents.into_iter().map(|agent| (agent.handle, agent)).collect();
        self.tasks = tasks.into_iter().map(|task| (task.handle, task)).collect();
        self.jobs = jobs;
        self.verdicts = verdicts.into();
        self.overview = overview;
        self.rows_are_stale = true;
        self.detail.is_stale = true;
    }

    /// Makes a call on another thread, and has `apply` take its result on this one.
    pub fn ask<T: Send + 'static>(
        &self,
        call: impl FnOnce(&Client) -> Result<T> + Send + 'static,
        apply: impl FnOnce(&mut Self, Result<T>) + Send + 'static,
    ) {
        let client = self.client.clone();
        let inputs = self.inputs.clone();
        std::thread::spawn(move || {
            let result = call(&client);
            inputs.send(Input::Reply(Box::new(move |app| apply(app, result)))).unwrap_or_default();
        });
    }

    pub fn on_input(&mut self, input: Input) -> Result<ControlFlow<()>> {
        match input {
            Input::Quit => return Ok(ControlFlow::Break(())),
            Input::Terminal(event) => return Ok(self.press(event)),
            Input::News(News::BusGone) => return Err(bus_is_gone()),
            Input::News(news) => self.on_news(news),
            Input::Reply(apply) => apply(self),
        }
        Ok(ControlFlow::Continue(()))
    }

    fn on_news(&mut self, news: News) {
        if let Some(held_back) = &mut self.held_back {
            held_back.push(news);
            return;
        }
        let mut about = None;
        match news {
            News::Output(agent) => {
                self.detail.is_stale |= self.detail.is_about(agent);
                return;
            }
            News::Op => {
                self.overview_is_stale = true;
                return;
            }
            News::Agent(agent) => {
                about = Some(agent.handle);
                self.overview_is_stale = true;
                self.agents.insert(agent.handle, *agent);
            }
            News::AgentGone(agent) => {
                self.agents.remove(&agent);
            }
            News::Task(task) => {
                about = Some(task.handle);
                self.tasks.insert(task.handle, *task);
            }
            News::Job(job) => {
                about = Some(job.handle);
                self.update_job(*job);
            }
            News::Verdict(row) if self.verdicts.iter().all(|known| known.get("id") != row.get("id")) => {
                self.verdicts.push_front(row);
                self.verdicts.truncate(LATEST);
            }
            News::Verdict(_) | News::BusGone => {}
            News::ServerDown => {
                self.is_up = false;
                self.readings.clear();
            }
            News::ServerUp => {
                self.is_up = true;
                self.held_back = Some(Vec::new());
                self.ask(read_snapshot, |app, snapshot| {
                    match snapshot {
                        Ok(snapshot) => app.replace(snapshot),
                        Err(cause) => app.remark = Some(Err(cause)),
                    }
                    for news in app.held_back.take().unwrap_or_default() {
                        app.on_news(news);
                    }
                });
            }
        }
        self.detail.is_stale |= about.is_some_and(|handle| self.detail.is_about(handle));
        self.rows_are_stale = true;
    }

    fn update_job(&mut self, job: Job) {
        // A gate's result goes into the footer, because the operator may have left its tab.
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

    /// Selects an agent that the operator has just started. If a signal has brought its record already, that one is
    /// kept, since it may be newer.
    pub fn select_started(&mut self, agent: Agent) {
        self.selected.insert(Tab::Agents, agent.handle);
        self.agents.entry(agent.handle).or_insert(agent);
        self.rows_are_stale = true;
    }

    pub fn set_filter(&mut self, words: &str) {
        self.filter = words.trim().to_owned();
        self.rows_are_stale = true;
        self.refresh();
    }

    pub fn show(&mut self, tab: Tab) {
        self.tab = tab;
        self.filter.clear();
        self.rows_are_stale = true;
        self.first_row = 0;
        self.detail.wants_diff = false;
        self.refresh();
    }

    /// Brings the list and the detail pane up to date before a frame is drawn.
    pub fn refresh(&mut self) {
        if std::mem::take(&mut self.rows_are_stale) {
            self.rows = rows::list(self);
        }
        if self.place().is_none() {
            self.select(0);
        }
        self.load_detail();
    }

    /// The index of the selected row.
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

    /// Asks for what no signal carries: the overview, a running job's output, and the CPU and memory readings. Nothing
    /// is asked while the server is down, since that would start it.
    pub fn tick(&mut self) {
        if !self.is_up {
            return;
        }
        if std::mem::take(&mut self.overview_is_stale) {
            self.ask(
                |client| client.manager().status(Plain {}),
                |app, overview| {
                    if let Ok(overview) = overview {
                        app.overview = overview;
                    }
                },
            );
        }
        self.detail.is_stale |= self.jobs.iter().any(|job| job.exit.is_none() && self.detail.is_about(job.handle));
        if self.agents.values().any(|agent| agent.busy) {
            self.ask(
                |client| client.agents().usage(Paging::default()),
                |app, loads| app.measure(loads.unwrap_or_default()),
            );
        } else {
            self.readings.clear();
        }
    }

    fn measure(&mut self, loads: Vec<Load>) {
        let reading = |Load { agent, cpu_usec, memory }: Load| {
            let rate = |before: &Reading| {
                Some(
                    cpu_usec?.checked_sub(before.cpu_usec?)? as f64
                        / before.read_at.elapsed().as_micros().max(1) as f64,
                )
            };
            (
                agent,
                Reading { read_at: Instant::now(), cpu_usec, cores: self.readings.get(&agent).and_then(rate), memory },
            )
        };
        self.readings = loads.into_iter().map(reading).collect();
    }

    /// The selected agent, or the agent of the selected task, job or verdict.
    pub fn agent(&self) -> Option<&Agent> {
        let selected = *self.selected.get(&self.tab)?;
        let handle = match self.tab {
            Tab::Agents => selected,
            Tab::Board => self.tasks.get(&selected)?.live_attempts().next_back()?.agent,
            Tab::Jobs => self.jobs.iter().find(|job| job.handle == selected)?.agent?,
            Tab::Verdicts => record::text(self.verdict(selected)?, "agent").parse().ok()?,
        };
        self.agents.get(&handle)
    }

    pub fn task(&self) -> Option<&Task> {
        self.tasks.get(self.selected.get(&self.tab).filter(|_| self.tab == Tab::Board)?)
    }

    pub fn verdict(&self, id: Handle) -> Option<&Map> {
        self.verdicts.iter().find(|row| record::text(row, "id") == id.as_str())
    }
}
