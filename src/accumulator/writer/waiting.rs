//! The one wait: for an append's turn, and then perhaps for memory. Threads and futures poll it
//! alike, for an accumulator's writers and for the producer.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use super::view::{Offer, View};
use crate::accumulator::batch::{Attempt, Events};
use crate::accumulator::designs::{InputOf, Queue};
use crate::accumulator::topics::table;
use crate::accumulator::topics::waitlist::{Caller, OnRefusal, Place};
use crate::error::{Error, Result};
use crate::pool::{Take, Ticking};
use crate::sync::timer::Deadline;
use crate::sync::wait::Wait;
use crate::time::Now;

/// How an append waits, and until when.
pub(crate) struct Limit {
    pub wait: Wait,
    /// A future's is by its pool's clock.
    pub deadline: Option<Instant>,
    /// For a future, which may not be polled in time to act on its own failure.
    pub on_refusal: Option<OnRefusal>,
}

/// It holds no writer, so any of the topic's writers can carry it on. Dropping it ends the wait.
pub(crate) struct Waiting {
    partition: u32,
    /// Before the place, so that the pool has forgotten us by the time that the next is called.
    buffer: Option<Take>,
    place: Place,
    timekeeper: Timekeeper,
    events: Events,
}

enum Timekeeper {
    Thread(Option<Deadline>),
    Pool { _ticking: Ticking },
}

impl Waiting {
    /// `waker` is woken when its turn comes.
    pub(crate) fn begin<Q: Queue>(
        view: &View<Q>,
        partition: u32,
        limit: Limit,
        waker: &Waker,
    ) -> Result<Self> {
        let Limit {
            wait,
            deadline,
            on_refusal,
        } = limit;
        let (caller, timekeeper) = if wait == Wait::Async {
            let _ticking = view.core.pool.keep_ticking()?;
            (
                Caller::Future {
                    deadline,
                    on_refusal,
                },
                Timekeeper::Pool { _ticking },
            )
        } else {
            (
                Caller::Thread,
                Timekeeper::Thread(deadline.map(Deadline::new)),
            )
        };
        let id = &view.partition(partition).id;
        let place = Place::new(&view.core.waitlists, id, caller, waker.clone());
        if view.core.stream_limits.is_some() {
            // Its own lingering batch may be what fills its quota.
            view.core
                .announce(view.partition(partition), crate::sync::signal::SEALED);
        }
        Ok(Self {
            partition,
            buffer: None,
            place,
            timekeeper,
            events: Events::NONE,
        })
    }

    /// Whether the view is of the topic that it waits in, and that still has its partition.
    pub(crate) fn is_in<Q: Queue>(&self, view: &mut View<Q>) -> bool {
        view.reach(self.partition).is_ok() && self.place.is_for(&view.partition(self.partition).id)
    }

    pub fn partition(&self) -> u32 {
        self.partition
    }

    pub fn why_turned_away(&self) -> Option<Error> {
        self.place.why_turned_away()
    }

    /// Once this is ready, it must be dropped.
    pub(crate) fn poll<Q: Queue>(
        &mut self,
        view: &mut View<Q>,
        cx: &Context<'_>,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Poll<Result<Attempt>> {
        let polled = self.poll_append(view, cx, input, now);
        if let (Poll::Pending, Timekeeper::Thread(Some(deadline))) = (&polled, &mut self.timekeeper)
        {
            ready!(deadline.poll(cx.waker()))?;
            return Poll::Ready(Err(self.place.why_out_of_time()));
        }
        polled
    }

    fn poll_append<Q: Queue>(
        &mut self,
        view: &mut View<Q>,
        cx: &Context<'_>,
        input: InputOf<'_, Q>,
        now: &Now,
    ) -> Poll<Result<Attempt>> {
        ready!(self.place.poll_turn(cx.waker()))?;
        let (partition, run) = (self.partition, view.admit(input, now)?);
        view.reach(partition)?;
        if !self.is_in(view) {
            // The topic was retired and added again meanwhile.
            return Poll::Ready(Err(table::unknown_topic(&view.topic.name)));
        }
        let need = match view.join(partition, &run, &mut self.events) {
            Ok(place) => {
                return Poll::Ready(Ok(Attempt {
                    place,
                    events: self.events,
                }));
            }
            Err(need) => need,
        };
        let pool = view.partition(partition).pool();
        let buffer = (self.buffer)
            .get_or_insert_with(|| pool.take_sized(view.buffer_size(partition, &run, need)));
        let Poll::Ready(buffer) =
            Pin::new(buffer).poll(&mut Context::from_waker(&self.place.waker()))
        else {
            self.place.sleep(cx.waker());
            return Poll::Pending;
        };
        let offer = Offer {
            buffer: buffer?,
            is_last: true,
            may_wait: true,
        };
        let placed = view.open(partition, offer, (&run, now), &mut self.events)?;
        let place = placed.ok().expect("a last offer is always used");
        Poll::Ready(Ok(Attempt {
            place,
            events: self.events,
        }))
    }
}
