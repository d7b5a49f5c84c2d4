//! The seccomp filters of the sandbox that needs no namespace.

use std::io;
use std::os::fd::{FromRawFd, OwnedFd};

use libc::{BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_int, c_long, sock_filter};

/// The kernel's number for this machine's own kind of system call. The filters know no other's numbers.
const ARCHITECTURE: Option<u32> = if cfg!(target_arch = "x86_64") {
    Some(0xc000_003e)
} else if cfg!(target_arch = "aarch64") {
    Some(0xc000_00b7)
} else {
    None
};
/// Calls of the x32 kind have this bit in their numbers.
const X32: u32 = 0x4000_0000;
/// Where the number, the architecture and the arguments are in `seccomp_data`.
const NUMBER_AT: u32 = 0;
const ARCHITECTURE_AT: u32 = 4;
const ARGUMENTS_AT: u32 = 16;

/// A system call, or only its uses in which one argument has certain bits.
#[derive(Clone, Copy)]
pub struct Call {
    number: c_long,
    argument: u32,
    mask: c_int,
    value: c_int,
}

impl Call {
    pub fn any(number: c_long) -> Self {
        Self::with_bits(number, 0, 0, 0)
    }

    fn with(number: c_long, argument: u32, value: c_int) -> Self {
        Self::with_bits(number, argument, !0, value)
    }

    pub fn with_bits(number: c_long, argument: u32, mask: c_int, value: c_int) -> Self {
        Self { number, argument, mask, value }
    }
}

/// Denies this thread, and all that it starts, the ways out that Landlock leaves open.
pub fn deny(has_network: bool) -> io::Result<()> {
    let fail = |errno: c_int| libc::SECCOMP_RET_ERRNO | errno as u32;
    let allow = libc::SECCOMP_RET_ALLOW;
    let internet = if has_network { allow } else { fail(libc::ENETUNREACH) };
    let rules = [
        (Call::with(libc::SYS_socket, 0, libc::AF_INET), internet),
        (Call::with(libc::SYS_socket, 0, libc::AF_INET6), internet),
        (Call::with(libc::SYS_socket, 0, libc::AF_NETLINK), allow),
        (Call::any(libc::SYS_socket), fail(libc::EAFNOSUPPORT)),
        // One of a pair of datagram sockets could still send to any other, such as the journal's.
        (Call::with_bits(libc::SYS_socketpair, 1, 0xf, libc::SOCK_STREAM), allow),
        (Call::with_bits(libc::SYS_socketpair, 1, 0xf, libc::SOCK_SEQPACKET), allow),
        (Call::any(libc::SYS_socketpair), fail(libc::EAFNOSUPPORT)),
        // io_uring can make sockets without a system call. Programs do without it when the kernel seems to lack it.
        (Call::any(libc::SYS_io_uring_setup), fail(libc::ENOSYS)),
        (Call::any(libc::SYS_io_uring_enter), fail(libc::ENOSYS)),
        (Call::any(libc::SYS_io_uring_register), fail(libc::ENOSYS)),
        // clone3 can put a child into another cgroup. Programs fall back to clone.
        (Call::any(libc::SYS_clone3), fail(libc::ENOSYS)),
        // This would signal every process of the user.
        (Call::with(libc::SYS_kill, 0, -1), fail(libc::EPERM)),
    ];
    install(&rules, 0).map(drop)
}

/// Denies this thread the ways to the network that Landlock's rules for TCP ports do not cover.
pub fn deny_all_but_tcp() -> io::Result<()> {
    let unreachable = libc::SECCOMP_RET_ERRNO | libc::ENETUNREACH as u32;
    let socket = |argument, mask, value| Call::with_bits(libc::SYS_socket, argument, mask, value);
    let fast_open = |number, flags| Call::with_bits(number, flags, libc::MSG_FASTOPEN, libc::MSG_FASTOPEN);
    let kinds = [
        (socket(0, !0, libc::AF_NETLINK), libc::SECCOMP_RET_ALLOW),
        (socket(1, 0xf, libc::SOCK_STREAM), libc::SECCOMP_RET_ALLOW),
        (Call::any(libc::SYS_socket), unreachable),
        // Such a send connects by itself.
        (fast_open(libc::SYS_sendto, 3), unreachable),
        (fast_open(libc::SYS_sendmsg, 2), unreachable),
        (fast_open(libc::SYS_sendmmsg, 3), unreachable),
    ];
    install(&kinds, 0)?;
    // A stream may also be of another protocol than TCP. Every filter of a thread has to allow a call.
    let protocols = [
        (socket(2, !0, 0), libc::SECCOMP_RET_ALLOW),
        (socket(2, !0, libc::IPPROTO_TCP), libc::SECCOMP_RET_ALLOW),
        (Call::any(libc::SYS_socket), unreachable),
    ];
    install(&protocols, 0).map(drop)
}

/// Has each of these calls wait for an answer on the descriptor that is returned.
pub fn pass_to_listener(calls: &[Call]) -> io::Result<OwnedFd> {
    let rules = Vec::from_iter(calls.iter().map(|call| (*call, libc::SECCOMP_RET_USER_NOTIF)));
    let listener =
        install(&rules, libc::SECCOMP_FILTER_FLAG_NEW_LISTENER | libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)?;
    // SAFETY: with that flag, the result is a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(listener) })
}

/// Installs a filter in which the first rule that matches gives its action. Any other call is allowed.
fn install(rules: &[(Call, u32)], flags: libc::c_ulong) -> io::Result<c_int> {
    let architecture = ARCHITECTURE.ok_or_else(|| io::Error::other("there is no seccomp filter for this processor"))?;
    let step = |code: u32, k: u32| sock_filter { code: code as u16, jt: 0, jf: 0, k };
    let load = |at| step(BPF_LD | BPF_W | BPF_ABS, at);
    let skip_unless = |test, k, steps| sock_filter { jf: steps, ..step(BPF_JMP | test, k) };
    let mut program = vec![
        load(ARCHITECTURE_AT),
        sock_filter { jt: 1, ..step(BPF_JMP | BPF_JEQ, architecture) },
        step(BPF_RET, libc::SECCOMP_RET_KILL_PROCESS),
        load(NUMBER_AT),
        skip_unless(BPF_JGE, X32, 1),
        step(BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32),
    ];
    for (Call { number, argument, mask, value }, action) in rules {
        program.extend([
            load(NUMBER_AT),
            skip_unless(BPF_JEQ, *number as u32, 4),
            // This is the argument's lower half, which is all that the kernel reads of an `int`.
            load(ARGUMENTS_AT + 8 * argument),
            step(BPF_ALU | BPF_AND, *mask as u32),
            skip_unless(BPF_JEQ, *value as u32, 1),
            step(BPF_RET, *action),
        ]);
    }
    program.push(step(BPF_RET, libc::SECCOMP_RET_ALLOW));
    let filter = libc::sock_fprog { len: program.len() as u16, filter: program.as_mut_ptr() };
    // SAFETY: the kernel copies the program, which lives until the call returns.
    match unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const filter) } {
        ..0 => Err(io::Error::last_os_error()),
        result => Ok(result as c_int),
    }
}
