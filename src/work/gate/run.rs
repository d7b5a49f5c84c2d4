//! The command of a gate job. It reports on standard output.

use std::fs::File;
use std::io;
use std::path::Path;
use std::process::ExitCode;

use serde::de::DeserializeOwned;

use super::{Outcome, Report, Running};
use crate::config::process::random;
use crate::context::Context;
use crate::model::delivery::{Checked, Delivery, Findings, RefusalKind};
use crate::model::error::{Doing, Result, bail, error};
use crate::model::handle::Handle;
use crate::store::{authorship, jobs, private};
use crate::substrate::git::{Checkout, branch_ref};
use crate::work::code_remote::CodeRemote;
use crate::work::confined::{Confined, Step};

/// How often the work is checked again, if its target keeps moving.
const MOST_ROUNDS: u32 = 5;

struct Gate<'a> {
    confined: Confined<'a>,
    job: Handle,
    delivery: &'a Delivery,
    /// The variables that make the commit the operator's.
    identity: Vec<(String, String)>,
    report: Report,
}

pub fn run(cx: &Context, job: Handle) -> Result<ExitCode> {
    let entry = cx.db.read(|db| jobs::get(db, job))?;
    let delivery = entry.order.delivery().ok_or_else(|| error!(InvalidArgs, "job {job} is not a gate"))?;
    let environment = private::kept_environment(&cx.paths.job_file(job, "environment"))
        .ok_or_else(|| error!(Failed, "the gate's variables are gone; run `{}` again", delivery.command_to_repeat()))?;
    let mut identity = Vec::from_iter(environment.0.clone());
    identity.retain(|(name, _)| name.starts_with("GIT_AUTHOR_") || name.starts_with("GIT_COMMITTER_"));
    let confined = Confined::new(cx, &delivery.project, environment);
    let mut gate = Gate { confined, job, delivery, identity, report: Report::default() };

    let outcome = gate.deliver()?;
    let status = if let Outcome::Refused(refusal) = &outcome { refusal.kind as u8 } else { 0 };
    gate.report.outcome = Some(outcome);
    gate.report.save(cx, job)?;
    Ok(status.into())
}

impl Gate<'_> {
    fn deliver(&mut self) -> Result<Outcome> {
        let Delivery { project, worktree, branch, target, pull_request, .. } = self.delivery;
        let main = Checkout::at(project)?;
        let repository = File::open(main.common_folder()).doing("open the repository")?;
        if repository.try_lock().is_err() {
            println!("Waiting for another delivery");
            repository.lock().doing("lock the repository")?;
        }
        if !worktree.exists() {
            return self.nothing();
        }
        let remote = CodeRemote::of(self.confined.cx, project).filter(|_| pull_request.is_none());
        for _ in 0..MOST_ROUNDS {
            if let Some(remote) = &remote {
                remote.catch_up(target)?.require_level()?;
            }
            let holder = main.holder_of(target);
            let step = Step::Check { delivery: self.delivery.clone().into(), holder: holder.clone() };
            let (findings, checked): (Findings, Result<Checked>) = self.step(Running::Checks, worktree, step)?;
            self.report.findings = findings;
            self.report.save(self.confined.cx, self.job)?;
            match checked? {
                Checked::Refused(refusal) => return Ok(Outcome::Refused(refusal)),
                Checked::Nothing => return self.nothing(),
                Checked::AlreadyThere => {
                    let tree = |branch: &str| main.tree_of(&branch_ref(branch));
                    if let Some(holder) = holder.filter(|_| tree(target) == tree(branch)) {
                        let step = Step::CatchUp { base: "HEAD^".into(), commit: "HEAD".into() };
                        self.step::<()>(Running::Squash, &holder, step)?;
                    }
                    println!("{target} has the work already");
                    return Ok(Outcome::AlreadyThere);
                }
                Checked::Passed { .. } if pull_request.is_some() => return Ok(Outcome::ReadyForPullRequest),
                Checked::Passed { base, tree } => {
                    if let Some(commit) = self.squash(&main, remote.as_ref(), base, &tree)? {
                        println!("Delivered to {target} as {commit:.10}");
                        return Ok(Outcome::Delivered { commit });
                    }
                }
            }
        }
        bail!(Failed, "{target} moved {MOST_ROUNDS} times during the delivery; try again")
    }

    /// Returns the outcome for a worktree that has no work to deliver.
    fn nothing(&self) -> Result<Outcome> {
        let Delivery { automatic, pull_request, worktree, branch, .. } = self.delivery;
        if *automatic {
            return Ok(Outcome::Refused(RefusalKind::Empty.because("the agent's turn changed nothing")));
        }
        if pull_request.is_some() && worktree.exists() {
            bail!(Refused, "{branch} has no change to make a pull request of");
        }
        println!("There was nothing to deliver");
        Ok(Outcome::Nothing)
    }

    /// Puts one commit of `tree` on the target. Returns `None` if the target is no longer at `base`.
    ///
    /// The `remote` gets the commit first, since that is where two machines' deliveries meet.
    fn squash(
        &mut self,
        main: &Checkout,
        remote: Option<&CodeRemote<'_>>,
        base: String,
        tree: &str,
    ) -> Result<Option<String>> {
        let (branch, identity) = (self.delivery.target.clone(), &self.identity);
        let commit = main.commit(tree, &base, &self.report.findings.message, identity)?;
        self.report.squash = Some(commit.clone());
        if self.delivery.automatic {
            self.confined.cx.db.write(|db| authorship::add_commits(db, std::slice::from_ref(&commit)))?;
        }
        let _fetches = remote.map(CodeRemote::lock).transpose()?;
        if let Some(remote) = remote {
            if !remote.push(&branch, &commit)? {
                return Ok(None);
            }
            println!("Pushed {branch}");
        }
        let moved = match main.holder_of(&branch) {
            Some(top) => self.step(Running::Squash, &top, Step::Advance { branch, base, commit: commit.clone() })?,
            None => main.move_branch(&branch, &base, &commit)?,
        };
        Ok(moved.then_some(commit))
    }

    /// Runs a step in its sandbox. The report names it first, so that the exit hook can end it if this job is killed.
    fn step<T: DeserializeOwned>(&mut self, running: fn(Handle) -> Running, top: &Path, step: Step) -> Result<T> {
        let id = Handle::draw(random);
        self.report.step = Some(running(id));
        self.report.save(self.confined.cx, self.job)?;
        let result = self.confined.run_as(id, top, step, &mut Unbuffered);
        self.report.step = None;
        result
    }
}

/// Standard output, on which a line of dots shows as it grows.
struct Unbuffered;

impl io::Write for Unbuffered {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(rustix::io::write(io::stdout(), bytes)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
