//! How long a newcomer waits, given how the last workers from its host have fared.
//!
//! A worker that is started again has a new process id and port, so only its host can be recognised.

use std::{collections::HashMap, time::Duration};

use super::{Time, worker::Admission};

/// The second strike in a row costs this fraction of a timeout, and each further one doubles it. The first is free.
const FIRST_WAIT_DIVISOR: u32 = 10;
const LONGEST_WAIT_TIMEOUTS: u32 = 30;
/// After a hang the wait starts at the time that the team lost to it, and doubles up to this many times that.
const LONGEST_WAIT_HANGS: u32 = 16;
/// A host's strikes are forgotten this long after its wait is over.
const MEMORY_TIMEOUTS: u32 = 60;

pub struct Backoff {
    timeout: Duration,
    by_host: HashMap<String, Strikes>,
}

/// The workers from one host that were lost soon after their admission, one after another.
struct Strikes {
    count: u32,
    wait: Duration,
    forgotten_at: Time,
    last_generation: u64,
}

/// A worker that did not leave by its own wish.
pub struct LostWorker<'a> {
    pub host: &'a str,
    pub admission: Admission,
    /// Whether it worked for long enough to have been worth admitting.
    pub has_served_long: bool,
    /// How long it held the team up, if it hung.
    pub hang: Duration,
}

impl Backoff {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, by_host: HashMap::new() }
    }

    /// Counts a loss in `generation`. Workers that were admitted together and are lost together count as one.
    pub fn strike(&mut self, lost: LostWorker<'_>, generation: u64, now: Time) {
        self.by_host.retain(|_, strikes| now < strikes.forgotten_at);
        let count = match self.by_host.get(lost.host) {
            Some(strikes) if lost.admission.generation <= strikes.last_generation => return,
            Some(strikes) if !lost.has_served_long => strikes.count.saturating_add(1),
            _ => 1,
        };
        let mut wait = Duration::ZERO;
        if let Some(doublings) = count.checked_sub(2) {
            let factor = 2_u32.saturating_pow(doublings);
            let after_any_loss = (self.timeout / FIRST_WAIT_DIVISOR).saturating_mul(factor);
            let after_hang = lost.hang * factor.min(LONGEST_WAIT_HANGS);
            wait = after_any_loss.min(LONGEST_WAIT_TIMEOUTS * self.timeout).max(after_hang);
        }
        let forgotten_at = now + wait + MEMORY_TIMEOUTS * self.timeout;
        self.by_host
            .insert(lost.host.into(), Strikes { count, wait, forgotten_at, last_generation: generation });
    }

    /// How long a worker from `host` must have been a spare before it is admitted.
    pub fn wait(&self, host: &str, now: Time) -> Duration {
        let strikes = self.by_host.get(host).filter(|strikes| now < strikes.forgotten_at);
        strikes.map_or(Duration::ZERO, |strikes| strikes.wait)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Strikes a worker of the host "node", and returns the seconds that the next must wait.
    fn lose(backoff: &mut Backoff, admitted_in: u64, lost_in: u64, has_served_long: bool) -> u64 {
        let admission = Admission { time: Time::ZERO, generation: admitted_in };
        backoff.strike(
            LostWorker { host: "node", admission, has_served_long, hang: Duration::ZERO },
            lost_in,
            Time::ZERO,
        );
        backoff.wait("node", Time::ZERO).as_secs()
    }

    #[test]
    fn each_early_loss_doubles_the_wait_of_that_host_alone() {
        let mut backoff = Backoff::new(Duration::from_secs(10));
        let waits: Vec<_> =
            (1..=12).map(|generation| lose(&mut backoff, generation, generation, false)).collect();
        assert_eq!(waits, [0, 1, 2, 4, 8, 16, 32, 64, 128, 256, 300, 300]);
        assert_eq!(backoff.wait("another", Time::ZERO), Duration::ZERO);
        assert_eq!(backoff.wait("node", Duration::from_secs(900)), Duration::ZERO);
        assert_eq!(lose(&mut backoff, 13, 13, true), 0);
    }

    #[test]
    fn the_workers_of_a_lost_node_count_once() {
        let mut backoff = Backoff::new(Duration::from_secs(10));
        for lost_in in 1..=8 {
            assert_eq!(lose(&mut backoff, 1, lost_in, false), 0);
        }
    }
}
