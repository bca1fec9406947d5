//! A batch that many writers fill at once.
//!
//! A writer claims its bytes on the batch's state word, copies, and commits, in one of two ways:
//!
//! | | Claim | Commit | For |
//! |---|---|---|---|
//! | *Seated* | `fetch_add`: wait-free | A store to its own [`Seat`] | Single records |
//! | *Guest* | Compare-and-swap: lock-free | `fetch_sub` of the word's guests | Runs, sizes with no nominal length, and a writer's first append |
//!
//! A claim is *within the limit* if its bytes are, and its records do not pass the batch's greatest
//! count. Both only rise, so after one claim that is not, none is.
//!
//! Who may touch the buffer:
//! 1. Until `new` returns, the owned batch's owner.
//! 2. Then each writer, from a claim that ends within the limit to its commit, and only the range
//!    that it claimed. Claims come from one word and only raise its position, so ranges are
//!    disjoint. A writer loses its seat with its first claim past the limit, and a batch gives
//!    out at most `MAX_OVERSHOOTS` seats, so the position never wraps.
//! 3. Once the word shows sealed with no guest, and no seat in the batch's list names it, whoever
//!    takes the buffer out. No later claim ends within the limit, so rule 2 never applies again.
//!    This needs each seat to be in one append at a time, which its `Writer`'s `&mut` ensures.
#![allow(unsafe_code)]

mod seat;
pub(crate) mod state_word;

use std::marker::PhantomData;
use std::ops::Range;
use std::time::Instant;

use smallvec::SmallVec;

pub use seat::Seat;

use super::owned_batch::OwnedBatch;
use super::queue::{Attempt, Events, Front, NotTaken, Taken};
use crate::accumulator::format::{Format, Plan, Run, Slot};
use crate::accumulator::results::Completion;
use crate::pool::Buffer;
use crate::record::MAX_BATCH_LEN;
use crate::sync::{Arc, AtomicI64, AtomicU64, Backoff, Mutex, Ordering, Shadow};
use state_word::{MAX_GUESTS, MAX_OVERSHOOTS, ONE_GUEST, SEALED, StateWord};

/// No word is zero, since a batch has a record.
const NOT_ENDED: u64 = 0;

/// In this order the word shares its cache line with nothing that an append reads before it
/// claims, nor with another allocation. Aligning would do that too, by the allocator's slow path.
#[repr(C)]
pub struct SharedBatch<F, Link> {
    /// Nobody waits for this lock: each caller has another way forward.
    contents: Mutex<Contents>,
    pub completion: Arc<Completion>,
    format: PhantomData<F>,
    first_mark: i64,
    limit: u32,
    max_count: u32,
    start: BufferStart,
    shadow: Shadow,
    pub opened_at: Instant,
    /// How its design chains it to others.
    pub link: Link,
    before_word: [u8; 40],
    word: AtomicU64,
    top_mark: AtomicI64,
    /// The word as it was just before the seal. Relaxed: the value is the whole message.
    end: AtomicU64,
    after_word: [u8; 40],
}

struct Contents {
    /// It moves out at hand-over, so a writer's stale reference pins no pool memory.
    buffer: Option<Buffer>,
    seats: SmallVec<[Seat; 4]>,
}

enum Stage<F> {
    Open,
    /// Sealed, but a guest is inside, or whoever sealed it has yet to say where.
    Ending,
    /// Sealed after this word, with no guest inside.
    Ended(StateWord<F>),
}

struct BufferStart(*mut u8);

// SAFETY: it points into a `Buffer`, which is `Send`, and is used only under the module's rules.
unsafe impl Send for BufferStart {}
// SAFETY: threads that share it write disjoint ranges (rule 2) and read none.
unsafe impl Sync for BufferStart {}

impl<F: Format, Link> SharedBatch<F, Link> {
    /// Shares a batch that already has a record, and with it a fixed first mark.
    pub fn new(taken: Taken<F>, link: Link) -> Self {
        let mut batch = taken.batch;
        let limit = batch.limit();
        assert!(batch.len() <= limit && limit <= batch.buffer.capacity().min(MAX_BATCH_LEN));
        let word = StateWord::<F>::new(batch.count(), batch.len()).0;
        let (word, end) = match batch.is_full() {
            true => (word | SEALED, word),
            false => (word, NOT_ENDED),
        };
        Self {
            completion: taken.completion,
            format: PhantomData,
            first_mark: batch.first_mark,
            limit: limit as u32,
            max_count: batch.max_count(),
            start: BufferStart(batch.buffer.as_mut_ptr()),
            shadow: batch.buffer.shadow().clone(),
            opened_at: taken.opened_at,
            link,
            before_word: [0; _],
            word: AtomicU64::new(word),
            top_mark: AtomicI64::new(batch.top_mark),
            end: AtomicU64::new(end),
            after_word: [0; _],
            contents: Mutex::new(Contents {
                buffer: Some(batch.buffer),
                seats: SmallVec::new(),
            }),
        }
    }

    /// Relaxed: it gives no access to the buffer.
    #[inline(always)]
    fn word(&self) -> StateWord<F> {
        StateWord::of(self.word.load(Ordering::Relaxed))
    }

    #[inline(always)]
    fn is_open(&self, word: StateWord<F>) -> bool {
        word.position() <= self.limit() && self.allows(word.count())
    }

    #[inline(always)]
    fn limit(&self) -> usize {
        self.limit as usize
    }

    #[inline(always)]
    fn allows(&self, count: u32) -> bool {
        !F::LIMITS_COUNT || count <= self.max_count
    }

    /// For a writer that has just committed, so that a batch with all its records need not wait.
    #[inline(always)]
    fn seal_if_last(&self, count: u32) -> Events {
        Events::AT_MAX_COUNT.only_if(!self.allows(count + 1) && self.seal())
    }

    #[inline(always)]
    fn name(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    /// Adds `seat` to the list, unless that would mean a wait.
    fn admit(&self, seat: &Seat) -> bool {
        // A sealed batch's lock is left to the drainer.
        let Some(mut contents) = self
            .is_open(self.word())
            .then(|| self.contents.try_lock())
            .flatten()
        else {
            return false;
        };
        // The list shrinks only after the seal, and under this lock, so its length bounds the
        // seats that were ever given.
        let has_room = contents.seats.len() < MAX_OVERSHOOTS && self.is_open(self.word());
        contents.seats.extend(has_room.then(|| seat.clone()));
        has_room
    }

    /// `None` if the record has no nominal length. `seat` is in the list, and has not been refused
    /// here before.
    #[inline(always)]
    fn append_seated(&self, seat: &Seat, run: &F::Run<'_>) -> Option<Attempt> {
        let plan = run.plan(self.first_mark);
        let nominal_len = plan.nominal_len()?;
        seat.enter(self.name());
        // Release: whoever sees this claim, or any later word, sees the seat taken.
        let before = StateWord::<F>::of(
            self.word
                .fetch_add(StateWord::<F>::addend(nominal_len), Ordering::Release),
        );
        let (index, range) = (before.count(), before.next_range(nominal_len));
        if range.end > self.limit() || !self.allows(index + 1) {
            return Some(self.back_out(seat, before));
        }
        self.note_mark(run.mark());
        // SAFETY: the claim made the range ours, and it ends within the limit.
        plan.write(index, unsafe { self.claimed(range) });
        let vacated = Events::VACATED.only_if(seat.leave(self.name()));
        Some(Attempt {
            index,
            count: 1,
            events: vacated | self.seal_if_last(index + 1),
        })
    }

    #[cold]
    fn back_out(&self, seat: &Seat, before: StateWord<F>) -> Attempt {
        let filled = Events::FILLED.only_if(self.note_end(before));
        Attempt::refused(filled | Events::VACATED.only_if(seat.leave(self.name())))
    }

    #[inline(always)]
    fn append_as_guest(&self, run: &F::Run<'_>) -> Attempt {
        let mut backoff = Backoff::new();
        let (before, fit) = loop {
            let word = self.word();
            if !self.is_open(word) {
                return Attempt::default();
            }
            let fit = run.fit(self.slot(word.count()), self.limit() - word.position());
            if fit.count == 0 || word.guests() == MAX_GUESTS {
                return Attempt::refused(Events::FILLED.only_if(self.seal()));
            }
            let claimed = word.with_guest(fit.count, fit.len);
            // Relaxed: a guest's claim publishes nothing and reads nothing that another writer
            // wrote. The buffer itself was published with this batch.
            if (self.word)
                .compare_exchange(word.0, claimed.0, Ordering::Relaxed, Ordering::Relaxed)
                .is_ok()
            {
                break (word, fit);
            }
            backoff.pause();
        };
        self.note_mark(fit.top_mark);
        // SAFETY: the claim made the range ours, and `fit` kept it within the limit.
        let range = unsafe { self.claimed(before.position()..before.position() + fit.len) };
        run.write(self.slot(before.count()), range);
        // Release publishes our bytes to `stage`. Every later change to the word is a
        // read-modify-write, so it stays in this release's sequence.
        let left = StateWord::<F>::of(self.word.fetch_sub(ONE_GUEST, Ordering::Release));
        let vacated = Events::VACATED.only_if(left.guests() == 1 && !self.is_open(left));
        Attempt {
            index: before.count(),
            count: fit.count,
            events: vacated | self.seal_if_last(before.count() + fit.count),
        }
    }

    /// From here to the commit nothing can fail and no foreign code runs.
    ///
    /// # Safety
    /// The caller has claimed `range`, which ends within the limit, and uses the slice only until
    /// it commits.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "each claim is a range of its own")]
    unsafe fn claimed(&self, range: Range<usize>) -> &mut [u8] {
        let (start, len) = (range.start, range.end - range.start);
        self.shadow.touch(range);
        // SAFETY: `new` checked the limit against the capacity, and every byte of a buffer is
        // initialised. The range is the caller's alone (rule 2), and the buffer stays in `self`
        // until it commits (rule 3).
        unsafe { std::slice::from_raw_parts_mut(self.start.0.wrapping_add(start), len) }
    }

    #[inline(always)]
    fn slot(&self, index: u32) -> Slot {
        Slot {
            index,
            max_count: self.max_count,
            first_mark: self.first_mark,
        }
    }

    /// Relaxed: the commit publishes it. The two tests spare most records the shared line.
    /// It comes before the copy, whose cache misses it would otherwise wait for.
    #[inline(always)]
    fn note_mark(&self, mark: i64) {
        if mark > self.first_mark && mark > self.top_mark.load(Ordering::Relaxed) {
            self.top_mark.fetch_max(mark, Ordering::Relaxed);
        }
    }

    /// Returns `true` to the one caller that sealed it, who must then tell the drainer.
    #[cold]
    pub fn seal(&self) -> bool {
        // Relaxed: sealing only has to be ordered against claims, and those are on this word.
        self.is_open(self.word())
            && self.note_end(StateWord::of(self.word.fetch_or(SEALED, Ordering::Relaxed)))
    }

    /// For a caller that has just taken the word from `before` to past the limit.
    fn note_end(&self, before: StateWord<F>) -> bool {
        let was_open = self.is_open(before);
        if was_open {
            self.end.store(before.0, Ordering::Relaxed);
        }
        was_open
    }

    fn end(&self) -> Option<StateWord<F>> {
        Some(StateWord::of(self.end.load(Ordering::Relaxed))).filter(|end| end.0 != NOT_ENDED)
    }

    /// Its records. While it is being sealed, claims that overshot may be counted too.
    pub fn count(&self) -> u32 {
        let word = self.word();
        let end = (!self.is_open(word)).then(|| self.end()).flatten();
        end.unwrap_or(word).count()
    }

    pub fn front(&self) -> Front {
        match self.stage() {
            Stage::Open => Front::Open(self.opened_at),
            Stage::Ended(_) if self.when_unseated(|_| ()).is_some() => {
                Front::Sealed(self.opened_at)
            }
            Stage::Ended(_) | Stage::Ending => Front::Occupied,
        }
    }

    /// Whether it is open, with more than this many bytes.
    pub fn is_open_beyond(&self, max_bytes: usize) -> bool {
        max_bytes < self.limit() && {
            let word = self.word();
            self.is_open(word) && word.position() > max_bytes
        }
    }

    /// The batch, once, if it is sealed and every claim is committed.
    pub fn take(&self, max_bytes: usize) -> Result<Taken<F>, NotTaken> {
        let Stage::Ended(end) = self.stage() else {
            return Err(NotTaken::Occupied);
        };
        if end.position() > max_bytes {
            return Err(NotTaken::TooLarge);
        }
        let buffer = self.when_unseated(Option::take).ok_or(NotTaken::Occupied)?;
        self.shadow.touch(0..end.position());
        let mut batch = OwnedBatch::resume(
            buffer.expect("a batch is taken once"),
            (self.limit(), self.max_count),
            (end.position(), end.count()),
        );
        batch.first_mark = self.first_mark;
        batch.top_mark = self.top_mark.load(Ordering::Relaxed);
        Ok(Taken {
            opened_at: self.opened_at,
            completion: self.completion.clone(),
            batch,
        })
    }

    fn stage(&self) -> Stage<F> {
        // Acquire pairs with every seated claim and every guest's commit.
        let word = StateWord::of(self.word.load(Ordering::Acquire));
        if self.is_open(word) {
            return Stage::Open;
        }
        (self.end().filter(|_| word.guests() == 0)).map_or(Stage::Ending, Stage::Ended)
    }

    /// The rest of rule 3, for a batch that has [ended](Stage::Ended): runs `then` on the buffer
    /// only if no seated writer is inside.
    fn when_unseated<T>(&self, then: impl FnOnce(&mut Option<Buffer>) -> T) -> Option<T> {
        let mut contents = self.contents.try_lock()?;
        contents.seats.retain(|seat| !seat.has_left(self.name()));
        (contents.seats.is_empty()).then(|| then(&mut contents.buffer))
    }
}

/// A writer's way into the batch that it last used in one partition.
pub struct Access<F, Link> {
    batch: Option<Arc<SharedBatch<F, Link>>>,
    /// Only while it is in that batch's list, and has not been refused.
    seat: Option<Seat>,
}

impl<F, Link> Default for Access<F, Link> {
    fn default() -> Self {
        Self {
            batch: None,
            seat: None,
        }
    }
}

impl<F: Format, Link> Access<F, Link> {
    #[inline(always)]
    pub fn batch(&self) -> Option<&Arc<SharedBatch<F, Link>>> {
        self.batch.as_ref()
    }

    pub fn move_to(&mut self, batch: Arc<SharedBatch<F, Link>>) {
        (self.seat, self.batch) = (None, Some(batch));
    }

    /// Takes a seat in the batch if it can. `own` is the writer's, made when first needed.
    pub fn sit(&mut self, own: &mut Option<Seat>) {
        if let (Some(batch), None) = (&self.batch, &self.seat) {
            let own = own.get_or_insert_with(Seat::new);
            self.seat = batch.admit(own).then(|| own.clone());
        }
    }

    /// As [`append`](Self::append), but it gives up on a single record that needs a guest's way.
    #[inline(always)]
    pub fn append_steady(&mut self, run: &F::Run<'_>) -> Attempt {
        match &self.batch {
            Some(batch) if !run.is_single() => batch.append_as_guest(run),
            _ => self.append_seated(run).unwrap_or_default(),
        }
    }

    /// Appends the leading records that fit. If none does, the batch is sealed on return.
    pub fn append(&mut self, run: &F::Run<'_>) -> Attempt {
        let seated = run.is_single().then(|| self.append_seated(run));
        match (seated.flatten(), &self.batch) {
            (Some(attempt), _) => attempt,
            (None, Some(batch)) => batch.append_as_guest(run),
            (None, None) => Attempt::default(),
        }
    }

    #[inline(always)]
    fn append_seated(&mut self, run: &F::Run<'_>) -> Option<Attempt> {
        let (batch, seat) = (self.batch.as_ref()?, self.seat.as_ref()?);
        let attempt = batch.append_seated(seat, run)?;
        if attempt.count == 0 {
            self.seat = None;
        }
        Some(attempt)
    }
}
