//! The connections that are attached to a job.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

/// What all clients together may have yet to take. Past it the slowest is cut off, and the job is never held up.
const MOST_BACKLOG: usize = 8 << 20;

struct Client {
    stream: UnixStream,
    backlog: VecDeque<u8>,
    /// A client that has closed its own side may still be reading.
    types: bool,
}

#[derive(Default)]
pub struct Clients(Vec<Client>);

impl Clients {
    pub fn add(&mut self, stream: UnixStream, first: &[u8]) {
        if stream.set_nonblocking(true).is_ok() {
            self.0.push(Client { stream, backlog: first.to_vec().into(), types: true });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn poll_fds(&self, accept_typing: bool) -> impl Iterator<Item = PollFd<'_>> {
        self.0.iter().map(move |client| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, client.types && accept_typing);
            flags.set(PollFlags::OUT, !client.backlog.is_empty());
            PollFd::new(&client.stream, flags)
        })
    }

    pub fn send(&mut self, bytes: &[u8]) {
        while self.0.iter().map(|client| client.backlog.len() + bytes.len()).sum::<usize>() > MOST_BACKLOG {
            self.0.sort_by_key(|client| client.backlog.len());
            self.0.pop();
        }
        self.0.iter_mut().for_each(|client| client.backlog.extend(bytes));
    }

    /// Writes what each client can take, adds what they typed to `typed`, and drops those that have gone.
    pub fn serve(&mut self, mut typed: Option<&mut VecDeque<u8>>) {
        self.0.retain_mut(|client| {
            let mut buffer = [0; 4096];
            if let Some(typed) = typed.as_mut().filter(|_| client.types) {
                match client.stream.read(&mut buffer) {
                    Ok(length @ 1..) => typed.extend(&buffer[..length]),
                    Err(later) if later.kind() == ErrorKind::WouldBlock => {}
                    _ => client.types = false,
                }
            }
            // Even a write of nothing fails once the other end is closed.
            match client.stream.write(client.backlog.as_slices().0) {
                Ok(written) => client.backlog.drain(..written).len() == written,
                Err(later) => later.kind() == ErrorKind::WouldBlock,
            }
        });
    }

    /// Gives each client a last chance to take what it lacks.
    pub fn finish(self) {
        for Client { mut stream, mut backlog, .. } in self.0 {
            let patient =
                stream.set_nonblocking(false).and_then(|()| stream.set_write_timeout(Some(Duration::from_secs(1))));
            let _ = patient.and_then(|()| stream.write_all(backlog.make_contiguous()));
        }
    }
}
