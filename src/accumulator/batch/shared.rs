//! A batch that many writers fill at once, as a design sees it: to seal, grow, chain and take.
#![allow(unsafe_code)]

use std::marker::PhantomData;

use super::claims::{Claims, PREVIOUS};
use super::header::{Header, Hold, Segment};
use super::opening::{Opening, Taken, Use};
use super::outcome::{Events, Front, Need, NotTaken, Opened, SealReason};
use super::owned::{self, OwnedBatch};
use super::state_word::{FOR_MEMORY, FOR_PAUSE, FOR_SIZE, SEALED, StateWord};
use super::striping::Striping;
use crate::accumulator::format::Format;
use crate::record::prefetch;
use crate::sync::counted::Counted;
use crate::sync::{self, Ordering};

/// A hold on one buffer of a batch in the format `F`.
#[derive(Clone)]
#[repr(transparent)]
pub struct SharedBatch<F>(pub(super) Hold, pub(super) PhantomData<F>);

impl<F: Format> SharedBatch<F> {
    #[inline(always)]
    pub(super) fn of(header: Counted<Header>) -> Self {
        Self(Hold(header), PhantomData)
    }

    #[inline(always)]
    pub(super) fn claims(&self) -> Claims<'_, F> {
        Claims::of(&self.0.0).expect("it was made as a shared batch")
    }

    #[inline(always)]
    pub fn hold(&self) -> &Hold {
        &self.0
    }

    #[inline(always)]
    pub fn prefetch(&self) {
        prefetch::whole::<Header>(&self.0.0);
    }

    #[inline(always)]
    pub fn number(&self) -> u64 {
        self.0.number()
    }

    #[inline(always)]
    pub fn opened(&self) -> Opened {
        self.claims().segment.opened
    }

    /// What its draft was given.
    #[inline(always)]
    pub fn records_before(&self) -> u64 {
        self.claims().segment.records_before
    }

    /// Its records. While it is being closed, the figure may be wrong.
    #[inline]
    pub fn count(&self) -> u32 {
        let claims = self.claims();
        (self.final_count())
            .unwrap_or_else(|| self.count_by(claims.word()).min(claims.segment.limit))
    }

    #[inline]
    fn count_by(&self, word: StateWord<F>) -> u32 {
        (self.claims().segment.stripes.as_ref()).map_or(word.count(), |stripes| stripes.count())
    }

    /// Roughly how many threads have appended to this buffer, leaving out one that only opened it.
    #[inline]
    pub fn threads(&self) -> u32 {
        self.claims().threads()
    }

    /// Returns `true` to the one caller that sealed it, who must then tell the drainer.
    #[inline]
    pub fn seal(&self, reason: Option<SealReason>) -> bool {
        self.claims().seal(reason)
    }

    /// For a run that it has refused. A batch that cannot grow to take the first record is sealed.
    pub fn need_of(&self, run: &F::Run<'_>, events: &mut Events) -> Need {
        let claims = self.claims();
        if claims.word().has(SEALED) {
            return Need::NewBatch;
        }
        let limits = (claims.segment.limit, claims.segment.ceiling);
        let growth = match (claims.end()).or_else(|| sync::spin_for(|| claims.end())) {
            Some(end) => {
                owned::growth_for(run, claims.ordinal(end), end.position() as usize, limits)
            }
            None if limits.0 == limits.1 => Err(SealReason::Size),
            None => Err(SealReason::PausedWriter),
        };
        growth.map_or_else(
            |reason| {
                *events |= Events::SEALED.only_if(claims.seal(Some(reason)));
                Need::NewBatch
            },
            Need::Growth,
        )
    }

    /// For a run that it has refused: whether the opening can grow it. If not, it is sealed, unless
    /// a larger buffer may be had.
    #[inline]
    pub fn grows_by(
        &self,
        opening: &Opening<'_>,
        run: &F::Run<'_>,
        events: &mut Events,
    ) -> Result<bool, Need> {
        let usage = opening.use_for(self.need_of(run, events))?;
        if usage == Use::SealAndOpen {
            *events |= Events::SEALED.only_if(self.seal(Some(SealReason::Memory)));
        }
        Ok(usage == Use::Grow)
    }

    /// The batch that it was chained to, once.
    #[inline]
    pub fn unlink(&self) -> Option<Self> {
        let segment = self.claims().segment;
        let is_ours = segment.untaken.load(Ordering::Relaxed) & PREVIOUS != 0
            && segment.untaken.fetch_and(!PREVIOUS, Ordering::Relaxed) & PREVIOUS != 0;
        if !is_ours {
            return None;
        }
        // SAFETY: we have cleared its bit.
        let previous = segment.previous.with_mut(|it| unsafe { (*it).take() });
        previous.map(Self::of)
    }

    #[inline]
    pub fn front(&self) -> Front {
        let claims = self.claims();
        if !claims.word().has(SEALED) {
            return Front::Open(claims.segment.opened);
        }
        match claims.vacant_end() {
            Some(_) => Front::Sealed(claims.segment.opened.at),
            None => Front::Occupied,
        }
    }

    /// Its records, once it is closed and says where it ends. If it is striped, a writer that is still
    /// inside may add to them.
    #[inline]
    pub fn final_count(&self) -> Option<u32> {
        self.claims().end().map(|end| self.count_by(end))
    }

    /// Whether it is known to have more than this many bytes. A stage counts as all of its stripes.
    #[inline]
    pub fn is_beyond(&self, max_bytes: usize) -> bool {
        let claims = self.claims();
        max_bytes < claims.segment.limit as usize && {
            if let Some(stripes) = &claims.segment.stripes {
                return stripes.len_bound() > max_bytes;
            }
            let open = Some(claims.word()).filter(|word| claims.is_open(*word));
            (open.or_else(|| claims.end())).is_some_and(|word| word.position() > max_bytes as u64)
        }
    }

    /// The batch in one buffer, if it is closed and every claim is committed.
    ///
    /// # Panics
    /// If it has been taken before.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn take(self, max_bytes: usize) -> Result<Taken<F>, (Self, NotTaken)> {
        let claims = self.claims();
        let Some(end) = claims.vacant_end() else {
            return Err((self, NotTaken::Occupied));
        };
        if self.is_beyond(max_bytes) {
            return Err((self, NotTaken::TooLarge));
        }
        let Segment {
            limit,
            ceiling,
            max_count,
            first_mark,
            opened,
            ..
        } = *claims.segment;
        let mut batch = OwnedBatch {
            format: PhantomData,
            // SAFETY: it is vacant.
            buffer: unsafe { claims.take_buffer(end) },
            ceiling,
            limit,
            max_count,
            first_mark,
            top_mark: claims.segment.top_mark.load(Ordering::Relaxed),
            len: end.position() as u32,
            count: end.count(),
        };
        if claims.segment.outgrown.is_some() || claims.segment.stripes.is_some() {
            // SAFETY: it is vacant, and we have just taken its buffer.
            batch = unsafe { self.gather(batch) };
        }
        let (word, is_at_max_count) = (claims.word(), batch.is_at_max_count());
        let reason = match word {
            _ if is_at_max_count => Some(SealReason::Count),
            _ if word.has(FOR_SIZE) => Some(SealReason::Size),
            _ if word.has(FOR_MEMORY) => Some(SealReason::Memory),
            _ => word.has(FOR_PAUSE).then_some(SealReason::PausedWriter),
        };
        Ok(Taken {
            opened,
            reason,
            hold: self.0,
            batch,
        })
    }

    /// Brings in the records of outgrown buffers and of stripes. It takes the batch by value, so that
    /// one which has neither can stay in registers.
    ///
    /// # Safety
    /// [`Claims::vacant_end`] has given an end for it, and `batch` has its buffer.
    #[inline(never)]
    unsafe fn gather(&self, mut batch: OwnedBatch<F>) -> OwnedBatch<F> {
        let claims = self.claims();
        if let Some(outgrown) = claims.outgrown() {
            // SAFETY: `vacant_end` has looked at all of the batch's buffers.
            unsafe { outgrown.copy_into(&mut batch) };
        }
        if let Some(striping) = Striping::of(claims) {
            // SAFETY: the caller has taken its buffer.
            unsafe { striping.merge(&mut batch, &self.0.0.completion) };
        }
        batch
    }
}
