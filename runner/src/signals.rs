//! The signals that cancel a run.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

pub struct Cancellation {
    /// Zero until a signal has come.
    signal: Arc<AtomicUsize>,
}

impl Cancellation {
    /// Catches TERM, INT and, except under `nohup`, HUP.
    pub fn catch() -> io::Result<Self> {
        let mut signals = vec![SIGTERM, SIGINT];
        if !is_ignored(SIGHUP) {
            signals.push(SIGHUP);
        }
        let caught = Arc::<AtomicUsize>::default();
        for signal in signals {
            signal_hook::flag::register_usize(signal, caught.clone(), signal as usize)?;
        }
        Ok(Self { signal: caught })
    }

    /// The signal that has cancelled the run, if one has.
    pub fn signal(&self) -> Option<i32> {
        Some(self.signal.load(Ordering::SeqCst) as i32).filter(|signal| *signal != 0)
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: this only reads the action, into a zeroed C struct.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action.sa_sigaction == libc::SIG_IGN
    }
}

pub fn signal_name(signal: i32) -> String {
    signal_hook::low_level::signal_name(signal).map_or(format!("signal {signal}"), Into::into)
}
