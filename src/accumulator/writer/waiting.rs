//! An append that waits: for its turn, and then perhaps for memory. Blocking and async appends
//! both poll this.

use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use super::view::{Offer, View};
use crate::accumulator::batch::{Attempt, Events};
use crate::accumulator::designs::{InputOf, Queue};
use crate::accumulator::topics::table;
use crate::accumulator::topics::waitlist::{Patience, Place};
use crate::error::Result;
use crate::pool::Take;
use crate::time::Now;

/// It holds no writer, so any of the topic's writers can carry it on. Dropping it ends the wait.
pub(crate) struct Waiting {
    partition: u32,
    /// Before the place, so that the pool has forgotten us by the time that the next is called.
    buffer: Option<Take>,
    place: Place,
    events: Events,
}

impl Waiting {
    pub(crate) fn begin<Q: Queue>(
        view: &View<Q>,
        partition: u32,
        patience: Patience,
        waker: Waker,
    ) -> Self {
        let id = &view.partition(partition).id;
        Self {
            partition,
            buffer: None,
            place: Place::new(&view.core.waitlists, id, patience, waker),
            events: Events::NONE,
        }
    }

    /// Whether the view is of the topic that it waits in, and that still has its partition.
    pub(crate) fn is_in<Q: Queue>(&self, view: &mut View<Q>) -> bool {
        view.reach(self.partition).is_ok() && self.place.is_for(&view.partition(self.partition).id)
    }

    pub fn partition(&self) -> u32 {
        self.partition
    }

    /// Once this is ready, it must be dropped.
    pub(crate) fn poll<Q: Queue>(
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
            Pin::new(buffer).poll(&mut Context::from_waker(&self.place.caller()))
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
