//! The embedding model that `tests/rig/prepare` fetches, and a hub on loopback that offers it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::time::Duration;

use super::Yog;
use super::clients::CHECKOUT;

pub const NAME: &str = "Xenova/all-MiniLM-L6-v2";

pub fn folder() -> String {
    format!("{CHECKOUT}/target/tools/embedding")
}

/// Stands in for Hugging Face. Like that, it redirects to a file, and answers 401 for a model that it does not know.
pub struct Hub {
    pub url: String,
}

impl Hub {
    pub fn serve() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for mut connection in listener.incoming().map(Result::unwrap) {
                let head = Vec::from_iter(
                    BufReader::new(&connection).lines().map(Result::unwrap).take_while(|line| !line.is_empty()),
                );
                let (status, body) = answer(head[0].split(' ').nth(1).unwrap());
                write!(connection, "HTTP/1.1 {status}\r\ncontent-length: {}\r\nconnection: close\r\n\r\n", body.len())
                    .unwrap();
                connection.write_all(&body).unwrap();
            }
        });
        Self { url }
    }
}

/// Returns the status with any headers, and the body.
fn answer(path: &str) -> (String, Vec<u8>) {
    if let Some(file) = path.strip_prefix(&format!("/{NAME}/resolve/main/")) {
        return (format!("302 Found\r\nlocation: /stored/{file}"), Vec::new());
    }
    match path.strip_prefix("/stored/").map(|file| std::fs::read(format!("{}/{file}", folder()))) {
        Some(Ok(bytes)) => ("200 OK".into(), bytes),
        Some(Err(_)) => ("404 Not Found".into(), Vec::new()),
        None => ("401 Unauthorized".into(), Vec::new()),
    }
}

impl Yog {
    /// A long history takes longer than a test would wait for anything else.
    pub fn await_vectors(&self) {
        self.await_index();
        while self.ask("Manager.Meaning", &[])["waiting"] != 0 {
            std::thread::sleep(Duration::from_millis(500));
        }
    }
}
