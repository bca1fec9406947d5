//! Making a shared batch's next buffer: it is published with its first claim already in the word,
//! and only then are those records copied. So a large record needs no longer than a small one to win
//! its place.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::claims::{self, BUFFER, NOT_ENDED, PREVIOUS};
use super::header::{Header, Segment};
use super::last::LastBatch;
use super::layout::{Entry, Layout, STRIPE_HEAD, StripeHead};
use super::opening::Opening;
use super::outcome::{Events, Need, Opened, SealReason, Span};
use super::shared::SharedBatch;
use super::state_word::StateWord;
use super::stripes::Stripes;
use crate::accumulator::format::{Bounds, Format, Ordinal, Run};
use crate::accumulator::results::{Completion, PROVISIONAL};
use crate::pool::Buffer;
use crate::sync::counted::{AtomicCounted, Expected, Unique};
use crate::sync::{AtomicBool, AtomicI64, AtomicU8, AtomicU64, Ordering, UnsafeCell};

/// A new batch, or the continuation of one, that nobody else can reach yet.
pub struct Draft<F> {
    header: Unique<Header>,
    claim: FirstClaim<F>,
}

#[derive(Clone, Copy)]
struct FirstClaim<F> {
    ordinal: Ordinal,
    place: Span,
    start: u32,
    end: u32,
    events: Events,
    format: PhantomData<F>,
}

/// A published draft, which cannot be taken until its first records are [written](Self::write).
#[must_use]
pub struct Unwritten<F> {
    batch: SharedBatch<F>,
    claim: FirstClaim<F>,
}

impl<F: Format> Draft<F> {
    /// A new batch. `records_before` is for the design to count by.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn new(
        number: u64,
        records_before: u64,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Result<Self, Need> {
        let (opened, bounds) = (opening.admit()?, run.bounds());
        let beginning = Beginning {
            ordinal: Ordinal::first_of(run),
            position: bounds.header_len,
            ceiling: bounds.records_end(opening.max_len),
            number,
            records_before,
            opened,
            outgrown: None,
        };
        Ok(Self::from(beginning, opening, run))
    }

    /// For a batch that [grows by](SharedBatch::grows_by) this opening.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn continuing(
        outgrown: &SharedBatch<F>,
        opening: &mut Opening<'_>,
        run: &F::Run<'_>,
    ) -> Self {
        let claims = outgrown.claims();
        assert!(
            claims.segment.stripes.is_none(),
            "a stage has its full size"
        );
        let end = claims.end().expect("it has said how much room it needs");
        let beginning = Beginning {
            ordinal: claims.ordinal(end),
            position: end.position() as usize,
            ceiling: claims.segment.ceiling as usize,
            number: outgrown.number(),
            records_before: outgrown.records_before(),
            opened: outgrown.opened(),
            outgrown: Some(outgrown.clone()),
        };
        Self::from(beginning, opening, run)
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn from(beginning: Beginning<F>, opening: &mut Opening<'_>, run: &F::Run<'_>) -> Self {
        let Beginning {
            ordinal,
            position,
            ceiling,
            ..
        } = beginning;
        let capacity = opening.buffer.as_ref().map_or(0, Buffer::capacity);
        let limit = run.bounds().records_end(capacity).min(ceiling);
        assert!(position <= limit && limit <= capacity);
        let fit = run.fit(ordinal, limit - position);
        assert!(fit.count > 0 && fit.len <= limit - position);
        let (count, end) = (ordinal.index + fit.count, position + fit.len);
        let word = StateWord::<F>::new(count, end).0;
        let fullness = match F::LIMITS_COUNT && count == ordinal.max_count {
            true => Some(SealReason::Count),
            false => (ceiling - end < F::MIN_RECORD_LEN).then_some(SealReason::Size),
        };
        let event = if beginning.outgrown.is_some() {
            Events::GREW
        } else {
            Events::OPENED
        };
        let header = Unique::new(|| Header {
            shared: Some(Segment {
                word: AtomicU64::new(word | fullness.map_or(0, |_| claims::seal_flags(fullness))),
                top_mark: AtomicI64::new(fit.top_mark.max(ordinal.first_mark)),
                end: AtomicU64::new(fullness.map_or(NOT_ENDED, |_| word)),
                opened: beginning.opened,
                records_before: beginning.records_before,
                first_mark: ordinal.first_mark,
                limit: limit as u32,
                ceiling: ceiling as u32,
                max_count: ordinal.max_count,
                untaken: AtomicU8::new(BUFFER),
                is_maker_inside: AtomicBool::new(true),
                filler: 0,
                buffer: UnsafeCell::new(Some(opening.take_buffer())),
                seats: AtomicU64::new(0),
                stripes: None,
                outgrown: beginning.outgrown.map(|it| it.0.0),
                previous: UnsafeCell::new(None),
            }),
            completion: Completion::new(opening.partition, beginning.number),
        });
        let claim = FirstClaim {
            ordinal,
            place: Span {
                index: ordinal.index,
                count: fit.count,
            },
            start: position as u32,
            end: end as u32,
            events: event | Events::SEALED.only_if(fullness.is_some()),
            format: PhantomData,
        };
        Self { header, claim }
    }

    /// Has the batch's writers fill stripes of their own. It does nothing unless the batch is new, has
    /// its full size and room for more than this run, and the pool has the memory for the merge.
    #[inline(never)]
    pub fn stripe(&mut self, previous: Option<&SharedBatch<F>>, run: &F::Run<'_>) {
        let (is_just_opened, segment) = (self.claim.events == Events::OPENED, self.segment());
        if !is_just_opened || segment.limit < segment.ceiling || segment.stripes.is_some() {
            return;
        }
        let bounds = Bounds {
            max_count: segment.max_count,
            ..run.bounds()
        };
        let layout = Layout::new(bounds, segment.limit as usize);
        let ordinal = layout.ordinal(segment.first_mark);
        let fit = run.fit(ordinal, layout.longest_run().max(run.first_len(ordinal)));
        // Nobody can append before it is published, so it is the earliest.
        let entry = Entry {
            stamp: 0,
            len: fit.len as u32,
            count: fit.count,
        };
        let (cells, start) = (layout.cells_for(entry), layout.offset_of(0) as usize);
        let Some(stage) = (segment.buffer.get_mut().as_mut()).filter(|_| cells < layout.cells)
        else {
            return;
        };
        let previous = previous.and_then(|it| it.claims().segment.stripes.as_deref());
        segment.stripes = Stripes::new((stage, layout), previous, (cells, fit.count));
        if segment.stripes.is_none() {
            return;
        }
        let (records, bytes) = (entry.records(start + STRIPE_HEAD), stage.bytes_mut());
        let end = records.end as u32;
        StripeHead { cells, end }.write(&mut bytes[start..]);
        entry.write_head(&mut bytes[start + STRIPE_HEAD..]);
        segment.top_mark = AtomicI64::new(fit.top_mark.max(ordinal.first_mark));
        self.claim = FirstClaim {
            ordinal,
            place: Span {
                index: PROVISIONAL,
                count: fit.count,
            },
            start: records.start as u32,
            end,
            ..self.claim
        };
    }

    #[inline(always)]
    fn segment(&mut self) -> &mut Segment {
        self.header.shared.as_mut().expect("it was made with one")
    }

    /// Publishes it under a lock: the first is for the design to keep.
    #[inline(always)]
    pub fn share(self) -> (SharedBatch<F>, Unwritten<F>) {
        let ([kept, batch], claim) = (self.header.share().map(SharedBatch::of), self.claim);
        (kept, Unwritten { batch, claim })
    }

    /// Gives the buffer back.
    pub fn discard(mut self, opening: &mut Opening<'_>) {
        let segment = self.segment();
        opening.buffer = segment.buffer.get_mut().take();
        if let Some(reserve) = (segment.stripes.as_mut()).and_then(|it| it.reserve.get_mut().take())
        {
            reserve.drop_without_waking();
        }
    }
}

struct Beginning<F> {
    ordinal: Ordinal,
    position: usize,
    ceiling: usize,
    number: u64,
    records_before: u64,
    opened: Opened,
    outgrown: Option<SharedBatch<F>>,
}

impl<F: Format> Unwritten<F> {
    /// Copies the run that it was drafted for, and leaves the writer at this batch.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn write(self, run: &F::Run<'_>, last: &mut LastBatch<F>, events: &mut Events) -> Span {
        let (
            FirstClaim {
                ordinal,
                place,
                start,
                end,
                ..
            },
            claims,
        ) = (self.claim, self.batch.claims());
        // SAFETY: it is the range that the word started with (rule 1).
        run.write(ordinal, unsafe { claims.claimed(start.into()..end.into()) });
        // Release publishes the bytes to `vacant_end`.
        (claims.segment.is_maker_inside).store(false, Ordering::Release);
        *events |= self.claim.events;
        last.move_to(self.batch);
        // A writer that appends only once should not cost the drainer a look at its seat.
        if last.is_regular() {
            last.sit();
        }
        place
    }
}

/// A partition's newest batch or, once that has been taken, the number of the next.
pub struct Newest<F>(AtomicCounted<Header>, PhantomData<F>);

impl<F: Format> Newest<F> {
    pub fn new() -> Self {
        Self(AtomicCounted::vacant(0), PhantomData)
    }

    /// `None` if it is still `known`.
    #[inline(always)]
    pub fn load_unless(
        &self,
        known: Option<&SharedBatch<F>>,
    ) -> Option<Result<SharedBatch<F>, u64>> {
        let loaded = self
            .0
            .load_unless(known.map(|known| Expected::value(&known.0.0)))?;
        Some(loaded.map(SharedBatch::of))
    }

    /// Publishes the draft, chained to `expected`, if that is still what it holds.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn replace(
        &self,
        expected: Result<&SharedBatch<F>, u64>,
        mut draft: Draft<F>,
    ) -> Result<Unwritten<F>, Draft<F>> {
        if let Ok(previous) = expected {
            let segment = draft.segment();
            segment.previous = UnsafeCell::new(Some(previous.0.0.clone()));
            segment.untaken = AtomicU8::new(BUFFER | PREVIOUS);
        }
        let expected = expected.map_or_else(Expected::vacant, |it| Expected::value(&it.0.0));
        let Draft { header, claim } = draft;
        match self.0.replace(expected, header) {
            Ok(header) => Ok(Unwritten {
                batch: SharedBatch::of(header),
                claim,
            }),
            Err(header) => Err(Draft { header, claim }),
        }
    }

    /// Lets go of `batch`, unless it has been replaced.
    #[inline(always)]
    pub fn vacate(&self, batch: &SharedBatch<F>) -> bool {
        self.0
            .vacate(Expected::value(&batch.0.0), batch.number() + 1)
    }
}
