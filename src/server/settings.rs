//! What the server does when `config.yaml` has changed.

use super::Server;
use crate::model::error::Result;
use crate::model::op::Verb;
use crate::verbs::policy::calls;

/// What the server last said is wrong with the file.
#[derive(Default)]
pub struct Announced(Option<String>);

impl Announced {
    /// Reads the file, which keeps a copy of a good one, and lets go on what the old settings held up.
    pub fn update(&mut self, server: &Server) {
        let trouble = server.cx.in_force().trouble();
        if trouble.is_none() {
            calls::wake_those_no_longer_held(&server.cx);
            server.fleets.wake();
            server.matters.wake();
        }
        if trouble != self.0 {
            self.0 = trouble;
            self.write_row(server).unwrap_or_else(|cause| log::warn!("{cause}"));
        }
    }

    /// The row tells the journal, and every client that listens.
    fn write_row(&self, Server { cx, .. }: &Server) -> Result<()> {
        let mut op = cx.new_op(Verb::Settings, "yog")?;
        op.summary =
            self.0.clone().unwrap_or_else(|| format!("{} is in force again", cx.paths.config_file().display()));
        op.exit = self.0.is_some().into();
        op.stderr = self.0.clone();
        // It needs no `yog ack`, since Status reports the fault for just as long as it lasts.
        cx.record_as_seen(op)
    }
}
