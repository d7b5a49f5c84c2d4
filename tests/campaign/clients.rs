//! The operator's programs. Each asks again, with the same request id, until yog itself has answered.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::{Duration, Instant};

use fastrand::Rng;

use crate::Stage;
use crate::faults::Storm;
use crate::support::bus::Refusal;
use crate::support::*;

const CLIENTS: usize = 4;

/// A request that yog answered, with a result or with a refusal.
pub struct Answered {
    pub id: String,
    pub method: &'static str,
    pub args: Vec<String>,
    pub answer: Result<Value, Refusal>,
    tries: usize,
    took: Duration,
}

#[derive(Default)]
pub struct Book {
    pub requests: Vec<Answered>,
    /// What was written into the worktrees of tasks, which were then given back.
    pub drafts: Vec<String>,
}

impl Book {
    pub fn of(&self, method: &str) -> impl Iterator<Item = &Answered> {
        self.requests.iter().filter(move |request| request.method == method)
    }

    pub fn tally(&self) -> String {
        let count = |test: fn(&Answered) -> bool| self.requests.iter().filter(|request| test(request)).count();
        let (repeated, refused) = (count(|request| request.tries > 1), count(|request| request.answer.is_err()));
        let slowest = self.requests.iter().max_by_key(|request| request.took).unwrap();
        let mut text = format!(
            "{}, of which {repeated} had to be repeated and {refused} were refused. The slowest, a {}, took {:.1?}",
            self.requests.len(),
            slowest.method,
            slowest.took
        );
        // These come with or without faults.
        let is_usual = |refusal: &&Refusal| {
            ["nothing to stop", "already closed"].iter().any(|words| refusal.message.contains(words))
        };
        for request in &self.requests {
            let refusal = request.answer.as_ref().err().filter(|refusal| !is_usual(refusal));
            text.extend(refusal.map(|refusal| format!("\n    {}: {}", request.id, refusal.message)));
        }
        text
    }
}

#[derive(Clone, Copy)]
enum Errand {
    Start,
    Task,
    Other,
}

struct Client<'a> {
    stage: &'a Stage,
    book: &'a Mutex<Book>,
    bus: Option<Bus>,
}

/// The errands are spread over the storm.
pub fn work(stage: &Stage, storm: &Storm) -> Book {
    let (plan, book, next) = (&stage.plan, Mutex::default(), AtomicUsize::new(0));
    let mut errands = [vec![Errand::Task; plan.tasks], vec![Errand::Other; plan.actions]].concat();
    let mut rng = Rng::with_seed(plan.seed);
    rng.shuffle(&mut errands);
    // The agents start in the first quarter, so that all of them live through most of it.
    let early = errands.len() / 4;
    (0..plan.agents).for_each(|started| errands.insert(rng.usize(..=early + started), Errand::Start));
    errands.insert(0, Errand::Other);

    let serve = || {
        let mut client = Client { stage, book: &book, bus: None };
        loop {
            let number = next.fetch_add(1, SeqCst);
            let Some(errand) = errands.get(number) else { return };
            await_true("the storm to go on", || storm.server_kills() >= number * plan.server_kills / errands.len());
            let mut rng = Rng::with_seed(plan.seed << 32 | number as u64);
            std::thread::sleep(Duration::from_millis(rng.u64(..1000)));
            client.run(*errand, number, &mut rng);
        }
    };
    std::thread::scope(|threads| (0..CLIENTS).for_each(|_| drop(threads.spawn(serve))));
    book.into_inner().unwrap()
}

impl Client<'_> {
    fn run(&mut self, errand: Errand, number: usize, rng: &mut Rng) {
        let (project, text) = (self.stage.project.dir(), format!("Message {number}"));
        let (agent, earlier_task) =
            (self.earlier("Agents.Start", "handle", rng), self.earlier("Tasks.Create", "id", rng));
        let none = || json!({});
        let engine = |method| ["litany", programs::SCRIPTED][self.book.lock().unwrap().of(method).count() % 2];
        let (for_agent, for_fleet) = (engine("Agents.Start"), engine("Tasks.Create"));
        match (errand, agent, rng.u8(..20)) {
            (Errand::Start, ..) => {
                self.ask(number, "Agents.Start", &[&format!("Agent {number}")], json!({"engine": for_agent}))
            }
            (Errand::Task, _, luck) => {
                let needs = Vec::from_iter(earlier_task.filter(|_| luck < 7));
                let title = format!("Task {number}");
                let fleet = json!({"directory": project, "cap": 3, "auto_close": true, "engine": for_fleet});
                self.ask(number, "Tasks.StartFleet", &[], fleet);
                // A task cannot be made to wait for one that the fleet has closed by now.
                self.ask(number, "Tasks.Create", &[&title], json!({"directory": project, "needs": needs}))
                    .or_else(|| self.ask(usize::MAX - number, "Tasks.Create", &[&title], json!({"directory": project})))
            }
            (_, Some(agent), 0..11) => self.ask(number, "Agents.Message", &[&agent, &text], none()),
            (_, Some(agent), 11..13) => self.ask(number, "Agents.Interrupt", &[&agent, &text], none()),
            (_, Some(agent), 13) => self.ask(number, "Agents.Stop", &[&agent], none()),
            (_, _, 14) => self.ask(number, "Agents.Resume", &[], json!({"reason": "crash"})),
            (_, _, 15..17) => self.ask(number, "Jobs.Run", &[&format!("echo run-{number} >> runs; sleep 0.3")], none()),
            (_, _, 17) => self.ask(number, "Manager.Note", &[&format!("Note {number}")], none()),
            _ if number == 0 || rng.bool() => self.leave_a_draft(number),
            _ => self.ask(number, "Agents.Resume", &[], json!({"reason": "provider"})),
        };
    }

    /// Claims a task, writes in its worktree, and gives it back.
    fn leave_a_draft(&mut self, number: usize) -> Option<Value> {
        let here = || json!({"directory": self.stage.by_hand.dir()});
        let (create, claim, unclaim) = (here(), here(), here());
        let task = self.ask(number, "Tasks.Create", &[&format!("Draft {number}")], create)?;
        let claimed = self.ask(number, "Tasks.Claim", &[task.text("id")], claim)?;
        let draft = format!("draft-{number}-end");
        write(format!("{}/draft", claimed.text("worktree")), &draft);
        self.book.lock().unwrap().drafts.push(draft);
        self.ask(number, "Tasks.Unclaim", &[task.text("id")], unclaim)
    }

    /// A key of one of the results so far. Drafts are in another project, and do not count.
    fn earlier(&self, method: &str, key: &str, rng: &mut Rng) -> Option<String> {
        let book = self.book.lock().unwrap();
        let results = book.of(method).filter(|request| !request.args[0].starts_with("Draft"));
        rng.fork().choice(Vec::from_iter(
            results.filter_map(|request| Some(request.answer.as_ref().ok()?.text(key).to_owned())),
        ))
    }

    fn ask(&mut self, number: usize, method: &'static str, args: &[&str], mut options: Value) -> Option<Value> {
        let (id, began) = (format!("{number} {method}"), Instant::now());
        options["request_id"] = id.as_str().into();
        let mut tries = 0;
        let answer = loop {
            tries += 1;
            self.bus = self.bus.take().or_else(|| Bus::try_connect().ok());
            match self.bus.as_ref().map(|bus| bus.try_call(method, args, options.clone())) {
                Some(Err(slow)) if slow.message.contains("and goes on") => {}
                Some(Err(lost)) if lost.name.starts_with("org.freedesktop.") => self.bus = None,
                Some(answer) => break answer,
                None => {}
            }
            assert!(began.elapsed() < Duration::from_secs(600), "request {id} was never answered");
            std::thread::sleep(Duration::from_millis(50));
        };
        let (result, args) = (answer.clone().ok(), args.iter().map(|arg| (*arg).to_owned()).collect());
        self.book.lock().unwrap().requests.push(Answered { id, method, args, answer, tries, took: began.elapsed() });
        result
    }
}
