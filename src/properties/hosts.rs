//! The value of `--host`, which becomes an argument of ssh.

use super::{for_all, for_all_mutations};
use crate::bus::Host;

#[test]
fn a_host_reads_back_and_is_one_word_and_no_option() {
    for_all((r"([a-z]{1,8}@)?([a-z][a-z0-9.-]{0,20}|\[::[1-9a-f]\])", 1..=u16::MAX), |(login, port)| {
        assert_eq!(login.parse::<Host>().unwrap().to_string(), login);
        // The leading zero is dropped only if the port is read as a number.
        assert_eq!(format!("{login}:0{port}").parse::<Host>().unwrap().to_string(), format!("{login}:{port}"));
    });

    for_all_mutations(&["box", "me@box:2222", "me@[::1]:22", "me@::1", "[-oProxyCommand=x]"], |text| {
        if let Ok(host) = text.parse::<Host>() {
            let shown = host.to_string();
            assert!(!shown.starts_with('-') && !shown.contains(char::is_whitespace));
            assert_eq!(shown.parse::<Host>().unwrap().to_string(), shown);
        }
    });
}
