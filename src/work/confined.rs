//! Steps that need a repository's own filters or hooks. Each runs in the sandbox, in a unit of its own.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::process::{self, random};
use crate::config::waits;
use crate::context::{Context, units};
use crate::job::host::confine;
use crate::job::protocol::Enclosure;
use crate::job::sandbox::{Walls, Work};
use crate::job::{confines, sandbox};
use crate::model::delivery::{Delivery, Findings};
use crate::model::environment::Environment;
use crate::model::error::{Doing, Result, bail};
use crate::model::facts::Registration;
use crate::model::handle::Handle;
use crate::store::private;
use crate::substrate::file_in_memory;
use crate::substrate::git::confined::{self, checks, fill, land, products};
use crate::substrate::git::{Access, remove_folder};
use crate::systemd::sandbox::TURN_OFF;
use crate::systemd::{Service, names};

/// How long a filter or a hook may hold a step up.
const TIME_LIMIT: Duration = Duration::from_secs(15 * 60);

/// A step. Each works on one work tree, which is all that it can write.
#[derive(Serialize, Deserialize)]
pub enum Step {
    CheckOut,
    Copy { paths: Vec<PathBuf> },
    Clean { files: Vec<OsString> },
    Check { delivery: Box<Delivery>, holder: Option<PathBuf> },
    Advance { branch: String, base: String, commit: String },
    CatchUp { base: String, commit: String },
    TakeChecksBack,
}

impl Step {
    fn purpose(&self) -> &'static str {
        match self {
            Self::CheckOut => "check the worktree out",
            Self::Copy { .. } => "copy files into the worktree",
            Self::Clean { .. } => "run git's filters",
            Self::Check { .. } => "run the checks",
            Self::Advance { .. } | Self::CatchUp { .. } => "update the checkout",
            Self::TakeChecksBack => "put the worktree's files back",
        }
    }
}

#[derive(Serialize, Deserialize)]
struct Brief {
    step: Step,
    project: PathBuf,
    top: PathBuf,
    environment: Environment,
    enclosure: Option<Enclosure>,
}

/// A project, with the variables that its filters and hooks get.
pub struct Confined<'a> {
    pub cx: &'a Context,
    pub project: PathBuf,
    environment: Environment,
}

impl<'a> Confined<'a> {
    /// `environment` must have had its secrets withheld already.
    pub fn new(cx: &'a Context, project: &Path, environment: Environment) -> Self {
        Self { cx, project: project.to_owned(), environment }
    }

    pub fn of_agent(cx: &'a Context, agent: &Registration, project: &Path) -> Result<Self> {
        Ok(Self::new(cx, project, cx.environment_of(agent)?))
    }

    /// Uses the variables that the operator last gave for the project, or else this process's.
    pub fn of_project(cx: &'a Context, project: &Path) -> Self {
        let kept = private::kept_environment(&cx.paths.project_file(project, "environment"));
        let mut environment = kept.unwrap_or_else(|| process::environment().without_git());
        cx.withhold_secrets(&mut environment, Vec::new());
        Self::new(cx, project, environment)
    }

    /// The access with which the work tree at `top` is read from outside the sandbox.
    pub fn access<'s>(&'s self, top: &'s Path) -> Access<'s> {
        let clean =
            |files: &[PathBuf]| self.run(top, Step::Clean { files: files.iter().map(OsString::from).collect() });
        Access { hidden: confines::hidden_paths(self.cx, Some(&self.project)), clean: Box::new(clean) }
    }

    /// Runs a step on the work tree at `top`, and returns its result once all its processes have gone.
    pub fn run<T: DeserializeOwned>(&self, top: &Path, step: Step) -> Result<T> {
        self.run_as(Handle::draw(random), top, step, &mut io::sink())
    }

    /// `id` names the step's unit and its `/tmp`. What the step prints goes to `shown`.
    pub fn run_as<T: DeserializeOwned>(&self, id: Handle, top: &Path, step: Step, shown: &mut dyn Write) -> Result<T> {
        let cx = self.cx;
        let unit = names::step(id);
        let what = step.purpose();
        let confines = confines::of_directory(cx, top, Some(&self.project))?;
        let tmp = cx.paths.tmp(id);
        let mut environment = self.environment.clone().for_commands().unattended();
        let work =
            if matches!(step, Step::Advance { .. } | Step::CatchUp { .. }) { Work::Delivery } else { Work::Untrusted };
        let Walls { unit: sandbox, host: enclosure } =
            confines::walls(cx, &confines, work, tmp.clone(), &mut environment)?;
        // The checks have no time limit, because they run as a job that the operator can see and kill.
        let time_limit = if matches!(step, Step::Check { .. }) { None } else { Some(TIME_LIMIT) };
        let brief = Brief { step, project: self.project.clone(), top: top.to_owned(), environment, enclosure };

        // The step reads its brief from this file, and puts its result in its place.
        let mut file = file_in_memory(&serde_json::to_vec(&brief).doing(what)?).doing(what)?;
        let (mut output, writer) = io::pipe().doing(what)?;
        let stdio = [file.try_clone().doing(what)?.into(), writer.try_clone().doing(what)?.into(), writer.into()];
        let started = cx.systemd.start(&Service {
            limits: Some(confines::guards(cx, &confines).limits.job()),
            time_limit,
            stdio: Some(stdio),
            sandbox,
            ..units::service(cx, unit.clone(), format!("yog step: {what}"), &["step"])
        });
        // systemd has the pipe open for as long as it has the unit.
        let ended = waits::on(format_args!("{unit}, to {what}"), || io::copy(&mut output, shown));
        sandbox::restore_links(&confines);
        remove_folder(&tmp);
        ended.doing(what)?;

        let mut text = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut text)).doing(what)?;
        match (serde_json::from_slice::<Result<T>>(&text), started) {
            (Ok(result), _) => result,
            (Err(_), Err(cause)) => bail!(Failed, "cannot {what}: {cause}; {TURN_OFF}"),
            (Err(_), Ok(())) => bail!(
                Failed,
                "cannot {what}: {unit} ended with no result, as it does when it is killed, runs too long or \
                 passes limits.job.memory; see `journalctl --user -u {unit}`"
            ),
        }
    }
}

/// Ends a step that the process which started it has left behind, and removes its `/tmp`.
pub(super) fn stop_step(cx: &Context, id: Handle) -> Result<()> {
    cx.systemd.stop(&[names::step(id)])?;
    remove_folder(&cx.paths.tmp(id));
    Ok(())
}

/// The main process of a step's unit.
pub fn serve() -> Result<ExitCode> {
    let what = "take the step's brief";
    let file = File::from(io::stdin().as_fd().try_clone_to_owned().doing(what)?);
    let brief: Brief = serde_json::from_reader(io::BufReader::new(&file)).doing(what)?;
    rustix::stdio::dup2_stdin(File::open("/dev/null").doing(what)?).doing(what)?;
    file.set_len(0).doing(what)?;
    let result = serde_json::to_vec(&perform(brief)).doing("give the step's result")?;
    file.write_all_at(&result, 0).doing("give the step's result")?;
    Ok(ExitCode::SUCCESS)
}

fn perform(Brief { step, project, top, environment, enclosure }: Brief) -> Result<Value> {
    // SAFETY: there is no other thread yet.
    unsafe {
        for (name, _) in std::env::vars_os() {
            std::env::remove_var(name);
        }
        for (name, value) in &environment.0 {
            std::env::set_var(name, value);
        }
    }
    confine::run(enclosure.as_ref(), || perform_confined(step, project, top))
}

fn perform_confined(step: Step, project: PathBuf, top: PathBuf) -> Result<Value> {
    let value = match step {
        Step::CheckOut => serde_json::to_value(fill::check_out(&project, &top)?),
        Step::Copy { paths } => serde_json::to_value(fill::copy(&project, &paths, &top)?),
        Step::Clean { files } => {
            serde_json::to_value(confined::clean(&top, &Vec::from_iter(files.into_iter().map(PathBuf::from)))?)
        }
        Step::Check { delivery, holder } => {
            let mut findings = Findings::default();
            let checked = checks::run(&delivery, holder.as_deref(), &mut findings);
            serde_json::to_value((findings, checked))
        }
        Step::Advance { branch, base, commit } => serde_json::to_value(land::advance(&top, &branch, &base, &commit)?),
        Step::CatchUp { base, commit } => serde_json::to_value(land::catch_up(&top, &base, &commit)?),
        Step::TakeChecksBack => serde_json::to_value(products::take_back(&top)?),
    };
    value.doing("give the step's result")
}
