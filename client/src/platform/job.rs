//! Job control, for a program that has taken over the terminal.

pub use self::os::{Signals, suspend};

/// What the system asks of us.
pub enum Request {
    Quit,
    /// Ctrl-C, while the terminal is not in raw mode.
    Interrupt,
    #[cfg(unix)]
    Suspend,
    /// We were stopped, and the shell may have reset the terminal meanwhile.
    #[cfg(unix)]
    Continue,
}

#[cfg(unix)]
mod os {
    use std::io;

    use rustix::process::{self, Signal};
    use tokio::signal::unix::{self, SignalKind};

    use super::Request;

    pub struct Signals([unix::Signal; 5]);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            let all = [Signal::TERM, Signal::HUP, Signal::INT, Signal::TSTP, Signal::CONT];
            let [a, b, c, d, e] =
                all.map(|signal| unix::signal(SignalKind::from_raw(signal.as_raw())));
            Ok(Self([a?, b?, c?, d?, e?]))
        }

        /// Cancel-safe.
        pub async fn next(&mut self) -> Request {
            let [terminate, hang_up, interrupt, stop, resume] = &mut self.0;
            tokio::select! {
                _ = terminate.recv() => Request::Quit,
                _ = hang_up.recv() => Request::Quit,
                _ = interrupt.recv() => Request::Interrupt,
                _ = stop.recv() => Request::Suspend,
                _ = resume.recv() => Request::Continue,
            }
        }
    }

    /// Stops our job, and returns when the shell continues it. The session leader's own group has
    /// no shell above it to do that, so it is never stopped. True when a `Continue` will follow.
    pub fn suspend() -> bool {
        process::getsid(None).is_ok_and(|session| session != process::getpgrp())
            && process::kill_current_process_group(Signal::STOP).is_ok()
    }
}

#[cfg(windows)]
mod os {
    use std::io;

    use tokio::signal::windows::{CtrlBreak, CtrlC, CtrlClose, ctrl_break, ctrl_c, ctrl_close};

    use super::Request;

    pub struct Signals(CtrlBreak, CtrlClose, CtrlC);

    impl Signals {
        pub fn listen() -> io::Result<Self> {
            Ok(Self(ctrl_break()?, ctrl_close()?, ctrl_c()?))
        }

        /// Cancel-safe.
        pub async fn next(&mut self) -> Request {
            tokio::select! {
                _ = self.0.recv() => Request::Quit,
                _ = self.1.recv() => Request::Quit,
                _ = self.2.recv() => Request::Interrupt,
            }
        }
    }

    /// Windows has no job control.
    pub fn suspend() -> bool {
        false
    }
}
