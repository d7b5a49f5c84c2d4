//! A real sshd on loopback.

use std::net::{TcpListener, TcpStream};

use super::{Cmd, await_true, home, sh, write};

/// Starts an sshd that lets the session's user in by a new key, and returns its `USER@HOST:PORT`.
pub fn sshd() -> String {
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    sh(r#"mkdir -m 700 .ssh && cd .ssh && ssh-keygen -qt ed25519 -N '' -f id_ed25519 && ssh-keygen -qt ed25519 -N '' -f host &&
        cp id_ed25519.pub authorized_keys && echo "own $(cat host.pub)" > known_hosts"#)
    .ok();
    write(home().join(".ssh/config"), "HostKeyAlias own\nBatchMode yes\nKexAlgorithms curve25519-sha256\n");
    let (key, listen) = (home().join(".ssh/host"), format!("ListenAddress={address}"));
    let options = ["-De", "-f", "/dev/null", "-h", key.to_str().unwrap(), "-o", &listen, "-o", "PidFile=none"];
    let mut sshd = Cmd::new("/usr/sbin/sshd", &options).spawn();
    await_true("sshd to listen", || {
        assert!(sshd.is_running(), "sshd has ended");
        TcpStream::connect(address).is_ok()
    });
    format!("operator@{address}")
}
