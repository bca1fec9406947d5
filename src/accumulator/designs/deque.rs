//! A partition's batches, for the designs that keep them under a lock.
#![forbid(unsafe_code)]

use std::collections::VecDeque;

use crate::accumulator::batch::{
    Attempt, Events, Front, Hold, LastBatch, Need, NotTaken, Opening, OwnedBatch, SealReason, Span,
    Taken, Use,
};
use crate::accumulator::format::{Format, Run};

/// In this order, all that an append writes shares one cache line with a lock that follows it.
#[repr(C)]
pub struct Deque<F> {
    sealed: VecDeque<Taken<F>>,
    ever_opened: u64,
    /// Records in every batch before the open one.
    ever_sealed_records: u64,
    open: Option<Taken<F>>,
}

impl<F: Format> Deque<F> {
    pub fn new() -> Self {
        Self {
            sealed: VecDeque::new(),
            ever_opened: 0,
            ever_sealed_records: 0,
            open: None,
        }
    }

    /// Appends if `last` is the open batch, and that has room.
    #[inline(always)]
    pub fn join_cached(&mut self, last: &Hold, run: &F::Run<'_>) -> Attempt {
        let Some(open) = self.open.as_mut().filter(|open| open.hold.is(last)) else {
            return Attempt::default();
        };
        let index = open.batch.count();
        let count = open.batch.append(run);
        let is_last = open.batch.is_at_max_count();
        if is_last {
            self.seal(Some(SealReason::Count));
        }
        Attempt {
            place: Span { index, count },
            events: Events::SEALED.only_if(is_last),
        }
    }

    #[inline]
    pub fn join(
        &mut self,
        last: &mut LastBatch<F>,
        run: &F::Run<'_>,
        events: &mut Events,
    ) -> Result<Span, Need> {
        let open = self.open.as_ref().ok_or(Need::NewBatch)?;
        // Once a batch, not once a record: the reference count is a contended cache line too.
        if !last.hold().is_some_and(|hold| hold.is(&open.hold)) {
            last.move_to_locked(open.hold.clone());
        }
        self.join_open(last.hold().expect("it was just given one"), run, events)
    }

    #[inline(never)]
    fn join_open(
        &mut self,
        open: &Hold,
        run: &F::Run<'_>,
        events: &mut Events,
    ) -> Result<Span, Need> {
        let attempt = self.join_cached(open, run);
        *events |= attempt.events;
        let Some(open) = self.open.as_ref().filter(|_| !attempt.has_appended()) else {
            return Ok(attempt.place);
        };
        Err(open.batch.growth_for(run).map_or_else(
            |reason| {
                self.seal(Some(reason));
                *events |= Events::SEALED;
                Need::NewBatch
            },
            Need::Growth,
        ))
    }

    #[inline]
    pub fn open(
        &mut self,
        last: &mut LastBatch<F>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
        events: &mut Events,
    ) -> Result<Span, Need> {
        // The lock was released to get the buffer, so another writer may have made room.
        let need = match self.join(last, run, events) {
            Ok(place) => return Ok(place),
            Err(need) => need,
        };
        match (opening.use_for(need)?, &mut self.open) {
            (Use::Grow, Some(open)) => {
                opening.buffer = Some(open.batch.grow(opening.take_buffer(), run.bounds()));
                *events |= Events::GREW;
            }
            (_, open) => {
                if open.is_some() {
                    self.seal(Some(SealReason::Memory));
                    *events |= Events::SEALED;
                }
                let opened = opening.admit()?;
                let [hold, openers] = Hold::pair(opening.partition, self.ever_opened);
                let batch = OwnedBatch::new(opening.take_buffer(), opening.max_len, run.bounds());
                self.open = Some(Taken {
                    opened,
                    reason: None,
                    hold,
                    batch,
                });
                self.ever_opened += 1;
                last.move_to_locked(openers);
                *events |= Events::OPENED;
            }
        }
        let batch = &mut self
            .open
            .as_mut()
            .expect("it has just been given room")
            .batch;
        let (index, count) = (batch.count(), batch.append(run));
        if let Some(reason) = batch.fullness() {
            self.seal(Some(reason));
            *events |= Events::SEALED;
        }
        Ok(Span { index, count })
    }

    #[cold]
    fn seal(&mut self, reason: Option<SealReason>) {
        let sealed = self.take_open().map(|open| Taken { reason, ..open });
        self.sealed.extend(sealed);
    }

    #[inline(always)]
    fn take_open(&mut self) -> Option<Taken<F>> {
        (self.open.take()).inspect(|open| self.ever_sealed_records += u64::from(open.batch.count()))
    }

    pub fn appended(&self) -> u64 {
        let in_open = (self.open.as_ref()).map_or(0, |open| open.batch.count());
        self.ever_sealed_records + u64::from(in_open)
    }

    #[inline]
    pub fn front(&self) -> Front {
        match (self.sealed.front(), &self.open) {
            (Some(sealed), _) => Front::Sealed(sealed.opened.at),
            (None, Some(open)) => Front::Open(open.opened),
            (None, None) => Front::Empty,
        }
    }

    #[inline]
    pub fn take(&mut self, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let oldest = self.sealed.front().or(self.open.as_ref());
        if oldest.is_some_and(|oldest| oldest.batch.len() > max_bytes) {
            return Err(NotTaken::TooLarge);
        }
        let oldest = pop_and_shrink(&mut self.sealed).or_else(|| self.take_open());
        Ok(oldest.expect("`front` showed a batch, and only the drainer takes"))
    }
}

/// Takes the first, and gives back what a backlog has left unused.
#[inline(always)]
pub fn pop_and_shrink<T>(queue: &mut VecDeque<T>) -> Option<T> {
    let first = queue.pop_front()?;
    if queue.capacity() > 8 * (queue.len() + 2) {
        queue.shrink_to(queue.capacity() / 4);
    }
    Some(first)
}
