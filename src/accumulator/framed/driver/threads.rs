//! The driver on threads of its own.
//!
//! The thread that is woken for a batch sends it, so a batch costs one wake-up. There is always one more
//! thread than there are sends, to keep the time limits and take the next batch.

use std::fmt;
use std::io::Write;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};
use std::thread::{self, JoinHandle, Thread};
use std::time::{Duration, Instant};

use super::engine::{Cancelled, Engine, Pause, SendId};
use super::policy::Policy;
use super::request::{Ending, Reply, Request, catching};
use crate::accumulator::framed::batcher::Batcher;
use crate::accumulator::framed::framing::Framing;
use crate::accumulator::scratch::Refusal;
use crate::accumulator::{Accumulator, Drainer};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::sync::{self, Gauge, Mutex, wait};

/// The driver's result, and the threads that are about to end.
type End = (Result<()>, Vec<JoinHandle<()>>);

/// The threads that send a batcher's batches, from [`Drainer::spawn`].
///
/// Dropping it [closes](Self::close) it, and writes any failure to standard error. So keep it in `main`,
/// and what has been appended is sent before the program ends.
#[must_use = "dropping the driver closes the batcher"]
pub struct Driver(Option<Box<dyn FnOnce() -> Result<()> + Send + Sync>>);

impl Driver {
    /// Closes the batcher, and waits until each item has its result, for up to the policy's
    /// [`close_timeout`](Policy::close_timeout). If any item has ever failed, the error says how many are not
    /// written and how many may be.
    pub fn close(mut self) -> Result<()> {
        self.0.take().map_or(Ok(()), |close| close())
    }
}

impl Drop for Driver {
    fn drop(&mut self) {
        if let Some(Err(error)) = self.0.take().map(|close| close()) {
            // There is nowhere left to report that this has failed too.
            let _ = writeln!(std::io::stderr(), "batchwright: {error}");
        }
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Driver").finish_non_exhaustive()
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Drainer<Batcher<F, T, A>> {
    /// Sends every batch by `sink`, on threads that are started as they are needed: one more than there
    /// are sends at once.
    ///
    /// A stream has one send at a time, and its next batch goes on filling meanwhile. A send that runs out
    /// of time cannot be stopped: its items get their result, and its stream is sent nothing until it returns.
    ///
    /// ```
    /// # use std::io::Write;
    /// # use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply};
    /// # use batchwright::pool::BufferPool;
    /// let (batcher, drainer) = Batcher::new(Lines, Limits::default(), BufferPool::new(8 << 20));
    /// let driver = drainer.spawn(Policy::default(), |request| {
    ///     std::io::stdout().write_all(request.bytes())?;
    ///     Ok(Reply::Done(()))
    /// })?;
    /// batcher.try_append("events", "signed in")?;
    /// driver.close()?;
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    pub fn spawn(
        self,
        policy: Policy,
        sink: impl Fn(Request<F>) -> Result<Reply<T>, Refusal> + Send + Sync + 'static,
    ) -> Result<Driver> {
        let (core, (tell_end, end)) = (self.core().clone(), mpsc::channel());
        let sleepers = Arc::new(Sleepers {
            asleep: Mutex::new(Asleep::default()),
            wakes: Gauge::default(),
            yields_first: core.settings.linger.is_zero(),
        });
        let crew = Arc::new(Crew {
            pool: core.pool.clone(),
            longest_sleep: policy.send_timeout,
            waker: sleepers.clone().into(),
            sleepers,
            state: Mutex::new(State {
                engine: Some(Engine::new(self, policy)?),
                threads: Vec::new(),
                sending: 0,
                tell_end,
            }),
            sink,
        });
        crew.add_thread(&mut crew.state.lock())?;
        let end = Mutex::new(end);
        Ok(Driver(Some(Box::new(move || {
            core.close();
            if !wait::may_block() {
                return Err(wait::would_deadlock());
            }
            let died = |_| Error::new(ErrorKind::Abandoned, "the driver's threads have panicked");
            let (result, threads): End = end.lock().recv().map_err(died)?;
            // So that the sink has been dropped. They have nothing more to report.
            threads.into_iter().for_each(|thread| drop(thread.join()));
            result
        }))))
    }
}

struct Crew<F: Framing, T: Send + Sync + 'static, A: Accumulator, S> {
    state: Mutex<State<F, T, A>>,
    sleepers: Arc<Sleepers>,
    waker: Waker,
    /// So a thread that is asleep when a send begins is awake by that send's deadline.
    longest_sleep: Duration,
    pool: BufferPool,
    sink: S,
}

struct State<F: Framing, T: Send + Sync + 'static, A: Accumulator> {
    /// `None` once it has finished.
    engine: Option<Engine<F, T, A>>,
    /// Each with whether it is in a send.
    threads: Vec<(JoinHandle<()>, bool)>,
    sending: usize,
    tell_end: mpsc::Sender<End>,
}

enum Step<F> {
    Send(SendId, Request<F>),
    Sleep(Option<Instant>),
    End,
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator, S> Crew<F, T, A, S>
where
    S: Fn(Request<F>) -> Result<Reply<T>, Refusal> + Send + Sync + 'static,
{
    fn add_thread(self: &Arc<Self>, state: &mut State<F, T, A>) -> Result<()> {
        let (crew, index) = (self.clone(), state.threads.len());
        let builder = thread::Builder::new().name("batchwright-sink".into());
        let thread = builder.spawn(move || crew.work(index)).map_err(|cause| {
            let message = format!("cannot start a thread for the sink: {cause}");
            Error::new(ErrorKind::Abandoned, message).with_source(cause)
        })?;
        state.threads.push((thread, false));
        Ok(())
    }

    fn work(self: Arc<Self>, index: usize) {
        let mut ended = None;
        loop {
            let mut state = self.state.lock();
            if let Some((id, stream, ending)) = ended.take() {
                state.set_sending(index, false);
                if let (Some(engine), now) = (&mut state.engine, self.pool.now())
                    && !engine.end_send(id, ending, now)
                {
                    engine.note_return(&stream, now);
                }
            }
            let step = self.next_step(&mut state, index);
            drop(state);
            match step {
                Step::Send(id, request) => {
                    let stream = request.stream.clone();
                    let ending = catching(|| Ending::of((self.sink)(request)));
                    ended = Some((id, stream, ending.unwrap_or(Ending::Panicked)));
                }
                Step::Sleep(until) => self.sleepers.sleep(until, &self.pool),
                Step::End => return self.sleepers.wake_one(),
            }
        }
    }

    fn next_step(self: &Arc<Self>, state: &mut State<F, T, A>, index: usize) -> Step<F> {
        loop {
            let (Some(engine), now) = (&mut state.engine, self.pool.now()) else {
                return Step::End;
            };
            engine.give_up_overdue(now, |_| Cancelled::Hanging);
            if let Some((id, request)) = engine.begin_send(now) {
                // Taking a batch is news to the drainer, which the first look uses up.
                let pause = match engine.pause(&self.waker, now) {
                    Pause::None => engine.pause(&self.waker, now),
                    pause => pause,
                };
                self.hand_over(state, index, pause);
                return Step::Send(id, request);
            }
            match engine.pause(&self.waker, now) {
                Pause::None => {}
                Pause::Until(deadline) => {
                    let deadlines = [deadline, now.checked_add(self.longest_sleep)];
                    return Step::Sleep(deadlines.into_iter().flatten().min());
                }
                Pause::Finished(result) => state.finish(result),
            }
        }
    }

    /// Leaves another thread to do what `pause` says, while this one sends.
    fn hand_over(self: &Arc<Self>, state: &mut State<F, T, A>, index: usize, pause: Pause) {
        state.set_sending(index, true);
        if state.sending == state.threads.len() {
            // Without it, this thread carries on after its send, and tries again at the next.
            let _ = self.add_thread(state);
            return;
        }
        match pause {
            Pause::Until(None) => {}
            Pause::Until(Some(deadline)) => self.sleepers.wake_one_unless_due_by(deadline),
            Pause::None | Pause::Finished(_) => self.sleepers.wake_one(),
        }
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> State<F, T, A> {
    fn set_sending(&mut self, index: usize, is_sending: bool) {
        if let Some(thread) = self.threads.get_mut(index) {
            thread.1 = is_sending;
            self.sending = if is_sending {
                self.sending + 1
            } else {
                self.sending - 1
            };
        }
    }

    fn finish(&mut self, result: Result<()>) {
        self.engine = None;
        let not_hung = self.threads.drain(..).filter(|(_, is_sending)| !is_sending);
        // The handle may have been leaked, or closed in a callback.
        let _ = (self.tell_end).send((result, not_hung.map(|(thread, _)| thread).collect()));
    }
}

struct Sleepers {
    asleep: Mutex<Asleep>,
    /// Only a hint that parking would not sleep.
    wakes: Gauge,
    /// With no linger somebody waits for each batch, and the next may follow at once.
    yields_first: bool,
}

#[derive(Default)]
struct Asleep {
    /// Each with when it wakes by itself. The last to sleep is woken first, as its caches are warm.
    threads: Vec<(Thread, Option<Instant>)>,
    /// A wake-up found nobody, so the next thread must not sleep.
    is_wake_owed: bool,
}

impl Sleepers {
    fn sleep(&self, until: Option<Instant>, clock: &BufferPool) {
        let (own, mut asleep) = (thread::current(), self.asleep.lock());
        if std::mem::take(&mut asleep.is_wake_owed) {
            return;
        }
        asleep.threads.push((own.clone(), until));
        let wakes = self.wakes.get();
        drop(asleep);
        if self.yields_first {
            sync::yield_for(|| (self.wakes.get() != wakes).then_some(()));
        }
        match until {
            Some(at) => thread::park_timeout(at.saturating_duration_since(clock.now())),
            None => thread::park(),
        }
        (self.asleep.lock().threads).retain(|(thread, _)| thread.id() != own.id());
    }

    fn wake_one(&self) {
        let mut asleep = self.asleep.lock();
        let last = asleep.threads.pop();
        asleep.is_wake_owed |= last.is_none();
        drop(asleep);
        last.inspect(|(thread, _)| thread.unpark());
        self.wakes.add(1);
    }

    fn wake_one_unless_due_by(&self, deadline: Instant) {
        let is_due = |(_, until): &(_, Option<Instant>)| until.is_some_and(|at| at <= deadline);
        if !self.asleep.lock().threads.iter().any(is_due) {
            self.wake_one();
        }
    }
}

impl Wake for Sleepers {
    fn wake(self: Arc<Self>) {
        self.wake_one();
    }
}
