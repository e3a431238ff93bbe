//! Finds out whether a whole GPU is idle, streams that treadle has never seen included.
//!
//! Another thread waits on a [`Probe`], and the GPU counts as idle if that wait is short. A probe
//! serves once, and is loaded like any code. So a few are loaded ahead, whenever other code is, and
//! the pause between them grows as they run out.

use std::sync::mpsc::{Receiver, Sender, TryRecvError, channel};
use std::time::{Duration, Instant};

use treadle_driver::Probe;

use super::workers::{self, Job};

const STOCK: usize = 10;
/// Each probe that is used up multiplies the pause by this, from a microsecond: the last waits 2 minutes.
const BACK_OFF: u64 = 8;

#[derive(Default)]
pub(super) struct Probes {
    unused: Vec<Probe>,
    thread: Option<Sender<Job>>,
    /// The answer that came too late, and when the next probe may start.
    overdue: Option<(Receiver<Answer>, Instant)>,
}

enum Answer {
    Idle,
    /// The thread did not run in time, and so gives the probe back.
    NotTried(Probe),
}

impl Probes {
    pub fn missing(&self) -> usize {
        STOCK.saturating_sub(self.unused.len())
    }

    /// Adds probes that have just been loaded, which ends any pause.
    pub fn add(&mut self, probes: Vec<Probe>) {
        self.unused.extend(probes);
        if let Some((_, next)) = &mut self.overdue {
            *next = Instant::now();
        }
    }

    pub fn is_ready(&mut self) -> bool {
        if let Some((answer, next)) = &self.overdue {
            if Instant::now() < *next {
                return false;
            }
            match answer.try_recv() {
                Err(TryRecvError::Empty) => return false,
                Ok(Answer::NotTried(probe)) => self.unused.push(probe),
                _ => {}
            }
            self.overdue = None;
        }
        !self.unused.is_empty()
    }

    /// Whether all that is queued on the GPU ends within `patience`.
    pub fn finds_idle(&mut self, patience: Duration) -> bool {
        let Some(probe) = self.unused.pop() else { return false };
        let ((sender, answer), deadline) = (channel(), Instant::now() + patience);
        let job = move || {
            if Instant::now() > deadline {
                drop(sender.send(Answer::NotTried(probe)));
            } else if probe.wait().is_ok() {
                drop(sender.send(Answer::Idle));
            }
        };
        drop(self.thread.get_or_insert_with(workers::dedicated).send(Box::new(job)));
        match answer.recv_timeout(patience) {
            Ok(Answer::Idle) => return true,
            Ok(Answer::NotTried(probe)) => self.unused.push(probe),
            Err(_) => {
                let pause = Duration::from_micros(BACK_OFF.pow(self.missing() as u32));
                self.overdue = Some((answer, deadline + pause));
            }
        }
        false
    }
}
