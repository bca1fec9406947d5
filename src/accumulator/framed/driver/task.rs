//! The driver as a future. All of its sends run inside it, so it spawns nothing.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::time::Instant;

use super::engine::{Cancelled, Engine, Pause, SendId};
use super::policy::Policy;
use super::request::{Ending, Reply, Request, catching};
use crate::accumulator::framed::batcher::Batcher;
use crate::accumulator::framed::framing::Framing;
use crate::accumulator::scratch::Refusal;
use crate::accumulator::{Accumulator, Drainer};
use crate::error::Result;
use crate::pool::BufferPool;
use crate::sync::Mutex;

/// It lets other tasks run after this many steps, even if the sink is always ready.
const STEPS_PER_POLL: usize = 128;

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator> Drainer<Batcher<F, T, A>> {
    /// Sends every batch by `sink`, until the batcher is [closed](Batcher::close) and each item has its
    /// result. It fails if any item has. The pool's [`Timer`](crate::pool::Timer) is its clock.
    ///
    /// A stream has one send at a time, and its next batch goes on filling meanwhile. A send that runs out
    /// of time is dropped. Dropping this future closes the batcher, and fails what is left.
    ///
    /// ```
    /// # use batchwright::accumulator::framed::{Batcher, Limits, Lines, Policy, Reply};
    /// # use batchwright::pool::BufferPool;
    /// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
    /// # async fn post(_: &str, _: &[u8]) -> std::io::Result<u16> { Ok(200) }
    /// let (batcher, drainer) = Batcher::new(Lines, Limits::default(), BufferPool::new(8 << 20));
    /// let driver = tokio::spawn(drainer.run(Policy::default(), |request| async move {
    ///     Ok(match post(request.stream(), request.bytes()).await? {
    ///         200 => Reply::Done(()),
    ///         413 => Reply::TooLarge,
    ///         status => Reply::Retry(format!("status {status}")),
    ///     })
    /// }));
    /// batcher.try_append("tenant-1", "signed in")?;
    /// batcher.close();
    /// driver.await??;
    /// # Ok(()) }
    /// ```
    pub async fn run<S>(self, policy: Policy, mut sink: impl FnMut(Request<F>) -> S) -> Result<()>
    where
        S: Future<Output = Result<Reply<T>, Refusal>>,
    {
        let wakeups = Arc::new(Wakeups(Mutex::new(Woken::default())));
        let mut task = Task {
            pool: self.core().pool.clone(),
            lanes: Vec::new(),
            free_lanes: Vec::new(),
            woken_lanes: Vec::new(),
            alarms: Vec::new(),
            waker: wakeups.clone().into(),
            wakeups,
            engine: Engine::new(self, policy)?,
        };
        std::future::poll_fn(|cx| task.poll(cx, &mut sink)).await
    }
}

struct Task<F: Framing, T: Send + Sync + 'static, A: Accumulator, S> {
    pool: BufferPool,
    /// Before the engine, so that no send goes on once its items have been failed.
    lanes: Vec<Lane<S>>,
    free_lanes: Vec<usize>,
    woken_lanes: Vec<usize>,
    /// Those asked of the timer and still to come, latest first.
    alarms: Vec<Instant>,
    wakeups: Arc<Wakeups>,
    /// For the drainer and the timer. It stays the same whoever polls.
    waker: Waker,
    engine: Engine<F, T, A>,
}

/// The place of one send, which the next one uses again.
struct Lane<S> {
    id: SendId,
    send: Pin<Box<Option<S>>>,
    waker: Waker,
}

struct Wakeups(Mutex<Woken>);

#[derive(Default)]
struct Woken {
    task: Option<Waker>,
    lanes: Vec<usize>,
}

struct LaneWaker(Arc<Wakeups>, usize);

impl Wakeups {
    fn wake_task(&self, lane: Option<usize>) {
        let mut woken = self.0.lock();
        woken.lanes.extend(lane);
        let task = woken.task.take();
        drop(woken);
        task.into_iter().for_each(Waker::wake);
    }
}

impl Wake for Wakeups {
    fn wake(self: Arc<Self>) {
        self.wake_task(None);
    }
}

impl Wake for LaneWaker {
    fn wake(self: Arc<Self>) {
        self.0.wake_task(Some(self.1));
    }
}

impl<F: Framing, T: Send + Sync + 'static, A: Accumulator, S> Task<F, T, A, S>
where
    S: Future<Output = Result<Reply<T>, Refusal>>,
{
    fn poll(
        &mut self,
        cx: &Context<'_>,
        sink: &mut impl FnMut(Request<F>) -> S,
    ) -> Poll<Result<()>> {
        // Any wake-up from here on has the task polled again.
        let task = cx.waker().clone();
        let mut woken = self.wakeups.0.lock();
        let _dropped_after_the_lock = woken.task.replace(task);
        std::mem::swap(&mut woken.lanes, &mut self.woken_lanes);
        drop(woken);
        for at in 0..self.woken_lanes.len() {
            self.poll_lane(self.woken_lanes[at]);
        }
        self.woken_lanes.clear();
        for _ in 0..STEPS_PER_POLL {
            let now = self.pool.now();
            self.engine.give_up_overdue(now, |id| {
                let at = self.lanes.iter().position(|lane| lane.id == id);
                self.free_lanes
                    .extend(at.inspect(|at| self.lanes[*at].clear()));
                Cancelled::Stopped
            });
            if let Some((id, request)) = self.engine.begin_send(now) {
                match catching(|| sink(request)) {
                    Some(send) => self.start(id, send),
                    None => _ = self.engine.end_send(id, Ending::Panicked, now),
                }
                continue;
            }
            match self.engine.pause(&self.waker, now) {
                Pause::None => {}
                Pause::Finished(result) => return Poll::Ready(result),
                Pause::Until(deadline) => {
                    self.set_alarm(deadline, now)?;
                    return Poll::Pending;
                }
            }
        }
        cx.waker().wake_by_ref();
        Poll::Pending
    }

    fn start(&mut self, id: SendId, send: S) {
        let at = self.free_lanes.pop().unwrap_or_else(|| {
            let waker = Arc::new(LaneWaker(self.wakeups.clone(), self.lanes.len())).into();
            self.lanes.push(Lane {
                id,
                send: Box::pin(None),
                waker,
            });
            self.lanes.len() - 1
        });
        self.lanes[at].id = id;
        self.lanes[at].send.set(Some(send));
        self.poll_lane(at);
    }

    fn poll_lane(&mut self, at: usize) {
        let lane = &mut self.lanes[at];
        let Some(send) = lane.send.as_mut().as_pin_mut() else {
            return;
        };
        let polled = catching(|| {
            send.poll(&mut Context::from_waker(&lane.waker))
                .map(Ending::of)
        });
        if let Poll::Ready(ending) = polled.unwrap_or(Poll::Ready(Ending::Panicked)) {
            lane.clear();
            self.free_lanes.push(at);
            self.engine.end_send(lane.id, ending, self.pool.now());
        }
    }

    /// An alarm cannot be taken back, so it asks for one only if none comes as soon.
    fn set_alarm(&mut self, deadline: Option<Instant>, now: Instant) -> Result<()> {
        while self.alarms.pop_if(|at| *at <= now).is_some() {}
        if let Some(at) = deadline.filter(|at| self.alarms.last().is_none_or(|next| at < next)) {
            self.pool.wake_at(at, self.waker.clone())?;
            self.alarms.push(at);
        }
        Ok(())
    }
}

impl<S> Lane<S> {
    fn clear(&mut self) {
        catching(|| self.send.set(None));
    }
}
