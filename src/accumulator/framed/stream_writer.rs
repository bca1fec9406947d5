//! Appending framed items to one stream: what kept writers and appends by name have in common.
#![forbid(unsafe_code)]

use std::time::Duration;

use super::framing::Framing;
use super::item::{self, Framed, Items};
use super::shared::{Refusals, Shared};
use crate::accumulator::batch::{Attempt, Events, Hold};
use crate::accumulator::designs::{Queue, Sharing};
use crate::accumulator::format::Bounds;
use crate::accumulator::topics::table::{Core, TopicEntry};
use crate::accumulator::writer::{RawWriter, Waits};
use crate::error::{Error, ErrorKind, Result};
use crate::pool::BufferPool;
use crate::sync::Arc;
use crate::sync::wait::Wait;
use crate::time::Now;

/// A stream is a topic with this one partition.
const PARTITION: u32 = 0;

pub(super) struct StreamWriter<Q: Queue> {
    raw: RawWriter<Q>,
    /// The stream's, one step nearer.
    bounds: Bounds,
    /// Whether it is counted among those that keep the stream from being forgotten.
    is_keeper: bool,
}

/// The stream, added if need be, with a keeper counted for the caller.
fn keep_stream<Q: Queue>(
    core: &Core<Q>,
    shared: &Shared<impl Framing>,
    name: &str,
) -> Result<Arc<TopicEntry<Q>>> {
    let bounds = shared.limits.bounds(&shared.framing, name)?;
    core.keep_stream(name, bounds)
        .map_err(|error| match error.kind() {
            ErrorKind::Closed => shared.refusals.closed(),
            _ => error,
        })
}

impl<Q: Queue<Format = Framed>> StreamWriter<Q> {
    /// A keeper.
    pub fn new(core: &Arc<Core<Q>>, shared: &Shared<impl Framing>, name: &str) -> Result<Self> {
        let mut writer = Self::of_any(core, shared, name, core.sharing)?;
        writer.keep(shared)?;
        Ok(writer)
    }

    /// It is a keeper only if it has had to add the stream.
    pub fn of_any(
        core: &Arc<Core<Q>>,
        shared: &Shared<impl Framing>,
        name: &str,
        sharing: Sharing,
    ) -> Result<Self> {
        let (stream, is_keeper) = Self::find(core, shared, name)?;
        let raw = RawWriter::new(core.clone(), stream).with_sharing(sharing);
        let bounds = item::bounds_of(&raw.view.partition(PARTITION).id);
        Ok(Self {
            raw,
            bounds,
            is_keeper,
        })
    }

    fn find(
        core: &Core<Q>,
        shared: &Shared<impl Framing>,
        name: &str,
    ) -> Result<(Arc<TopicEntry<Q>>, bool)> {
        Ok(match core.find(name) {
            Some(known) => (known, false),
            None => (keep_stream(core, shared, name)?, true),
        })
    }

    /// As [`of_any`](Self::of_any), in the place of this one.
    pub fn move_to(&mut self, shared: &Shared<impl Framing>, name: &str) -> Result<()> {
        self.stop_keeping();
        let (stream, is_keeper) = Self::find(&self.raw.view.core, shared, name)?;
        self.take_up(stream, is_keeper);
        Ok(())
    }

    fn take_up(&mut self, stream: Arc<TopicEntry<Q>>, is_keeper: bool) {
        self.raw.view.move_to(stream);
        self.bounds = item::bounds_of(&self.raw.view.partition(PARTITION).id);
        self.is_keeper = is_keeper;
    }

    /// Makes it a keeper of the stream that has its name now.
    #[inline]
    pub fn keep(&mut self, shared: &Shared<impl Framing>) -> Result<()> {
        let view = &self.raw.view;
        let is_current =
            std::mem::replace(&mut self.is_keeper, true) || view.topic.gate.add_keeper();
        if !is_current || view.topic.open_count() == 0 {
            self.stop_keeping();
            self.take_up(
                keep_stream(&self.raw.view.core, shared, self.stream())?,
                true,
            );
        }
        Ok(())
    }

    /// The steady path. If anything is out of the ordinary it appends nothing.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn join_cached(&mut self, items: Items<'_>) -> Attempt {
        (self.raw.view).join_cached(PARTITION, items.within(&self.bounds), 0)
    }

    /// Appends if an open batch has room and nobody waits. `events` are those of the steady path.
    #[inline(never)]
    pub fn join(&mut self, items: Items<'_>, events: Events) -> Attempt {
        (self.raw).join_untimed(PARTITION, items.within(&self.bounds), events)
    }

    /// For items that could not [`join`](Self::join).
    #[inline(never)]
    pub fn make_room(
        &mut self,
        refusals: &Refusals,
        how: Waits,
        items: Items<'_>,
    ) -> Result<Attempt> {
        let now = now_by(&self.raw.view.core.pool);
        match self
            .raw
            .append(how, Some(PARTITION), items.within(&self.bounds), &now)
        {
            Ok(appended) => Ok(appended.attempt),
            Err(error) => Err(self.reword(refusals, error, how.0)),
        }
    }

    pub async fn make_room_async(
        &mut self,
        refusals: &Refusals,
        timeout: Duration,
        items: Items<'_>,
    ) -> Result<Attempt> {
        let pool = self.raw.view.core.pool.clone();
        match (self.raw.append_async(
            Some(PARTITION),
            items.within(&self.bounds),
            || now_by(&pool),
            timeout,
        ))
        .await
        {
            Ok(appended) => Ok(appended.attempt),
            Err(error) => Err(self.reword(refusals, error, Wait::Async)),
        }
    }

    fn reword(&self, refusals: &Refusals, error: Error, wait: Wait) -> Error {
        match error.kind() {
            ErrorKind::PoolFull => refusals.pool_full(self.pool().obstacle(), wait != Wait::Never),
            ErrorKind::Closed => refusals.closed(),
            ErrorKind::UnknownTopic => {
                let message = format!("stream {:?} was retired: make a new writer", self.stream());
                Error::new(ErrorKind::UnknownTopic, message)
            }
            _ => error,
        }
    }
}

/// Items have no timestamps.
fn now_by(pool: &BufferPool) -> Now {
    Now {
        instant: pool.now(),
        unix_ms: 0,
    }
}

impl<Q: Queue> StreamWriter<Q> {
    #[inline(always)]
    pub fn stream(&self) -> &str {
        self.raw.topic()
    }

    /// The stream's handle on the pool.
    pub fn pool(&self) -> &BufferPool {
        self.raw.view.partition(PARTITION).pool()
    }

    /// The batch that took the last append.
    #[inline(always)]
    pub fn hold(&self) -> Option<&Hold> {
        self.raw.view.hold(PARTITION)
    }

    #[inline(always)]
    pub fn stop_keeping(&mut self) {
        if self.is_keeper {
            self.is_keeper = false;
            (self.raw.view.topic.gate).remove_keeper(&self.raw.view.core.hub);
        }
    }
}

impl<Q: Queue> Clone for StreamWriter<Q> {
    fn clone(&self) -> Self {
        self.raw.view.topic.gate.add_keeper();
        Self {
            raw: self.raw.clone(),
            bounds: self.bounds,
            is_keeper: true,
        }
    }
}

impl<Q: Queue> Drop for StreamWriter<Q> {
    fn drop(&mut self) {
        self.stop_keeping();
    }
}
