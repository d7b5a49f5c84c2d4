//! The connections that are attached to a job.

use std::collections::VecDeque;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};

/// The most output that may wait for all clients together. Past it the slowest is cut off, so the job is never held up.
const MOST_BACKLOG: usize = 8 << 20;

struct Client {
    stream: UnixStream,
    backlog: VecDeque<u8>,
    /// Whether the client may still send input. One that has closed its own side may still be reading.
    sends_input: bool,
}

#[derive(Default)]
pub struct Clients(Vec<Client>);

impl Clients {
    pub fn add(&mut self, stream: UnixStream, first: &[u8]) {
        if stream.set_nonblocking(true).is_ok() {
            self.0.push(Client { stream, backlog: first.to_vec().into(), sends_input: true });
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn poll_fds(&self, accept_typing: bool) -> impl Iterator<Item = PollFd<'_>> {
        self.0.iter().map(move |client| {
            let mut flags = PollFlags::empty();
            flags.set(PollFlags::IN, client.sends_input && accept_typing);
            flags.set(PollFlags::OUT, !client.backlog.is_empty());
            PollFd::new(&client.stream, flags)
        })
    }

    pub fn send(&mut self, bytes: &[u8]) {
        while self.0.iter().map(|client| client.backlog.len() + bytes.len()).sum::<usize>() > MOST_BACKLOG {
            self.0.sort_by_key(|client| client.backlog.len());
            self.0.pop();
        }
        for client in &mut self.0 {
            client.backlog.extend(bytes);
        }
    }

    /// Writes what each client can take, adds what they typed to `typed`, and drops those that have gone.
    pub fn serve(&mut self, mut typed: Option<&mut VecDeque<u8>>) {
        self.0.retain_mut(|client| {
            let mut buffer = [0; 4096];
            if let Some(typed) = typed.as_mut().filter(|_| client.sends_input) {
                match client.stream.read(&mut buffer) {
                    Ok(length @ 1..) => typed.extend(&buffer[..length]),
                    Err(later) if later.kind() == ErrorKind::WouldBlock => {}
                    _ => client.sends_input = false,
                }
            }
            // Even a write of nothing fails once the other end is closed.
            match client.stream.write(client.backlog.as_slices().0) {
                Ok(written) => {
                    client.backlog.drain(..written);
                    true
                }
                Err(later) => later.kind() == ErrorKind::WouldBlock,
            }
        });
    }

    /// Gives each client up to a second at a time to take its backlog, and closes the connections.
    pub fn finish(self) {
        for Client { mut stream, mut backlog, .. } in self.0 {
            if stream.set_nonblocking(false).is_ok() && stream.set_write_timeout(Some(Duration::from_secs(1))).is_ok() {
                let _ = stream.write_all(backlog.make_contiguous());
            }
        }
    }
}
