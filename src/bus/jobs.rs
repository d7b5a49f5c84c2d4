//! `org.yog.Yog1.Jobs`

use std::os::unix::net::UnixStream;

use zbus::message::Header;
use zbus::object_server::SignalEmitter;
use zbus::{Connection, OwnedFd};

use super::dispatch;
use super::incoming::Options;
use super::wire::Record;
use crate::model::error::{Doing, Error, bail};
use crate::model::job::{Attachment, DETACH_AFTER, Job, JobScreen};
use crate::model::op::Verb;
use crate::model::options::{self, Plain};
use crate::model::page::Page;
use crate::verbs::jobs::{read, run, terminal};

super::interface! {
    "org.yog.Yog1.Jobs";
    actions {
        send(job, text; options::Send) -> JobScreen = JobSend, terminal::send;
        resize(job; options::Resize) -> JobScreen = JobResize, terminal::resize;
        kill(job; Plain) -> Job = JobKill, run::kill;
        restart(job; Plain) -> Job = JobRestart, run::restart;
    }
    queries {
        get(job; Plain) -> Job = read::get;
        poll(job; options::Poll) -> Job = read::poll;
        screen(job; Plain) -> JobScreen = terminal::screen;
        page(handle, operation; options::Page) -> Page = read::page;
    }
    lists {
        list(; options::Jobs) -> Job = read::list;
    }

    /// An action that starts the job, and then a Poll of it.
    #[zbus(out_args("result"))]
    async fn run(&self, #[zbus(header)] header: Header<'_>, #[zbus(connection)] bus: &Connection, command: String, options: Options) -> Result<Record, Error> {
        let started = dispatch::action(&self.0, bus, &header, Verb::JobRun, [command], options.clone(), run::run).await?;
        let wait = options.0?.remove("wait").unwrap_or(DETACH_AFTER.as_secs().into());
        let job = dispatch::query(&self.0, &header, [handle_in(&started)], Options(Ok([("wait".into(), wait)].into_iter().collect())), read::poll).await?;
        Ok(Record::of(&job))
    }

    #[zbus(out_args("fd", "result"))]
    async fn attach(&self, #[zbus(header)] header: Header<'_>, #[zbus(connection)] bus: &Connection, job: String, options: Options) -> Result<(OwnedFd, Record), Error> {
        let job = dispatch::action(&self.0, bus, &header, Verb::JobAttach, [job], options, terminal::attach).await?;
        let (stream, attachment) = dispatch::query(&self.0, &header, [handle_in(&job)], Options(Ok(Default::default())), terminal::connect).await?;
        Ok((std::os::fd::OwnedFd::from(stream).into(), Record::of(&attachment)))
    }

    #[zbus(signal)]
    pub(super) async fn changed(emitter: &SignalEmitter<'_>, job: Record) -> zbus::Result<()>;
}

fn handle_in(job: &Record) -> String {
    job.0.get("handle").and_then(|handle| handle.as_str()).unwrap_or_default().to_owned()
}

impl Proxy<'_> {
    const INTERFACE: &'static str = "org.yog.Yog1.Jobs";

    pub fn run(&self, command: &str, options: options::Run) -> Result<Job, Error> {
        self.0.call(Self::INTERFACE, "run", &(command, self.0.with_request_id(&options)))
    }

    pub fn attach(&self, job: &str) -> Result<(UnixStream, Attachment), Error> {
        if let Some(host) = self.0.host() {
            bail!(
                NotEnabled,
                "ssh cannot carry a job's descriptor; use `yog job screen` and `send`, or `ssh -t` to {host} and attach there"
            );
        }
        let reply = self.0.reply(Self::INTERFACE, "attach", &(job, self.0.with_request_id(&Plain {})))?;
        let (fd, record): (OwnedFd, Record) = reply.body().deserialize().doing("read yog's reply")?;
        Ok((std::os::fd::OwnedFd::from(fd).into(), serde_json::from_value(record.0.into()).doing("read yog's reply")?))
    }
}
