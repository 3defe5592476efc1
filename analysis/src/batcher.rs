//! One pass of a network for the inputs of several threads.

use std::{
    mem,
    sync::{
        Condvar, Mutex, MutexGuard, PoisonError,
        mpsc::{self, Sender, TryRecvError},
    },
};

use anyhow::Result;
use chessprint_telemetry::metrics;

/// Runs one pass at a time, on all the inputs that came while the last was running. Nobody waits for a batch to fill,
/// so a lone caller loses nothing. It must not be called from rayon's threads, which a pass needs.
pub struct Batcher<Input, Output> {
    state: Mutex<State<Input, Output>>,
    pass_ended: Condvar,
}

/// A network has failed, which is no fault of any one input.
#[derive(Clone, Debug, thiserror::Error)]
#[error("the network has failed: {0}")]
pub struct PassFailed(String);

struct State<Input, Output> {
    /// Those of all the waiting callers, back to back.
    inputs: Vec<Input>,
    callers: Vec<Caller<Output>>,
    is_running: bool,
}

struct Caller<Output> {
    input_count: usize,
    reply: Sender<Result<Vec<Output>, PassFailed>>,
}

impl<Input, Output> Default for Batcher<Input, Output> {
    fn default() -> Self {
        let state = State { inputs: Vec::new(), callers: Vec::new(), is_running: false };
        Self { state: state.into(), pass_ended: Condvar::new() }
    }
}

impl<Input, Output> Batcher<Input, Output> {
    /// An output for each input. Every caller must give the same `pass`, since any of them may run it for all.
    pub fn run(
        &self,
        inputs: Vec<Input>,
        pass: impl Fn(&[Input]) -> Result<Vec<Output>>,
    ) -> Result<Vec<Output>> {
        let (reply, outputs) = mpsc::channel();
        let mut state = self.state();
        state.callers.push(Caller { input_count: inputs.len(), reply });
        state.inputs.extend(inputs);
        loop {
            match outputs.try_recv() {
                Ok(outputs) => return Ok(outputs?),
                Err(TryRecvError::Disconnected) => return Err(PassFailed("it panicked".into()).into()),
                Err(TryRecvError::Empty) if state.is_running => {
                    state = self.pass_ended.wait(state).unwrap_or_else(PoisonError::into_inner);
                }
                Err(TryRecvError::Empty) => {
                    self.run_for_all(state, &pass);
                    state = self.state();
                }
            }
        }
    }

    fn run_for_all(
        &self,
        mut state: MutexGuard<'_, State<Input, Output>>,
        pass: impl Fn(&[Input]) -> Result<Vec<Output>>,
    ) {
        // It is dropped last, so that those whom it wakes find their replies.
        let _running = Running(self);
        state.is_running = true;
        let inputs = mem::take(&mut state.inputs);
        let callers = mem::take(&mut state.callers);
        drop(state);

        metrics::API_PASSES_TOTAL.inc();
        let mut outputs = pass(&inputs).map(Vec::into_iter).map_err(|error| PassFailed(format!("{error:#}")));
        for Caller { input_count, reply } in callers {
            let own = match &mut outputs {
                Ok(outputs) => Ok(outputs.take(input_count).collect()),
                Err(failure) => Err(failure.clone()),
            };
            let _ = reply.send(own);
        }
    }

    fn state(&self) -> MutexGuard<'_, State<Input, Output>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Ends a pass, even one that panics.
struct Running<'a, Input, Output>(&'a Batcher<Input, Output>);

impl<Input, Output> Drop for Running<'_, Input, Output> {
    fn drop(&mut self) {
        self.0.state().is_running = false;
        self.0.pass_ended.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    #[test]
    fn those_who_come_during_a_pass_share_the_next() {
        let batcher = Batcher::<u32, u32>::default();
        let sizes = Mutex::new(Vec::new());
        let double = |inputs: &[u32]| {
            sizes.lock().unwrap().push(inputs.len());
            while inputs == [0] && batcher.state().callers.len() < 3 {
                thread::yield_now();
            }
            Ok(inputs.iter().map(|input| 2 * input).collect())
        };
        thread::scope(|scope| {
            scope.spawn(|| assert_eq!(batcher.run(vec![0], double).unwrap(), [0]));
            while !batcher.state().is_running {
                thread::yield_now();
            }
            scope.spawn(|| assert_eq!(batcher.run(vec![1, 2], double).unwrap(), [2, 4]));
            scope.spawn(|| assert_eq!(batcher.run(vec![3], double).unwrap(), [6]));
            scope.spawn(|| assert_eq!(batcher.run(vec![4, 5], double).unwrap(), [8, 10]));
        });
        assert_eq!(*sizes.lock().unwrap(), [1, 5]);
    }

    #[test]
    fn it_outlasts_a_pass_that_fails_or_panics() {
        let batcher = Batcher::<u32, u32>::default();
        assert!(batcher.run(vec![1], |_| anyhow::bail!("no memory")).unwrap_err().is::<PassFailed>());
        thread::scope(|scope| assert!(scope.spawn(|| batcher.run(vec![1], |_| panic!())).join().is_err()));
        assert_eq!(batcher.run(vec![1], |inputs| Ok(inputs.into())).unwrap(), [1]);
    }
}
