//! The MCP server that a program starts for yog's tools. It only joins its standard input and output to the driver.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpStream};
use std::process::ExitCode;

use super::door::TOOLS_PATH;
use crate::config::process;
use crate::model::error::{Doing, Result, error};
use crate::substrate::program::DRIVER_VARIABLE;

pub fn relay() -> Result<ExitCode> {
    let address = process::variable(DRIVER_VARIABLE).unwrap_or_default();
    let (port, token) = address
        .split_once(' ')
        .and_then(|(port, token)| Some((port.parse::<u16>().ok()?, token)))
        .ok_or_else(|| error!(InvalidArgs, "{DRIVER_VARIABLE} is not set, so there is no driver to reach"))?;
    let join = || -> io::Result<()> {
        let mut driver = TcpStream::connect((Ipv4Addr::LOCALHOST, port))?;
        driver.set_nodelay(true)?;
        driver.write_all(format!("POST {TOOLS_PATH} HTTP/1.1\r\nauthorization: Bearer {token}\r\n\r\n").as_bytes())?;
        let mut to_driver = driver.try_clone()?;
        std::thread::spawn(move || {
            let _ = copy_plainly(&mut io::stdin(), &mut to_driver);
            to_driver.shutdown(Shutdown::Both)
        });
        copy_plainly(&mut driver, &mut io::stdout())
    };
    join().doing("reach the driver").map(|()| ExitCode::SUCCESS)
}

/// `io::copy` would splice, which holds a pipe's lock while it waits, and so blocks whoever uses its other end.
fn copy_plainly(from: &mut impl Read, to: &mut impl Write) -> io::Result<()> {
    let mut buffer = [0; 16 << 10];
    while let bytes @ 1.. = from.read(&mut buffer)? {
        to.write_all(&buffer[..bytes])?;
        to.flush()?;
    }
    Ok(())
}
