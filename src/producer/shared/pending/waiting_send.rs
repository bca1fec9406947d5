//! A send whose caller waits for its topic's metadata.

use std::slice;
use std::task::Waker;
use std::time::Instant;

use crate::accumulator::host::{Limit, Waiting};
use crate::accumulator::{Accumulator, Delivery, Writer};
use crate::error::{Error, Result};
use crate::producer::owned::OwnedRecord;
use crate::producer::shared::promise::Promise;
use crate::producer::shared::routing::{Routed, Routing};
use crate::record::Record;
use crate::stops::Ticket;
use crate::sync::wait::Wait;
use crate::time::Now;

/// How a send leaves its topic's line.
pub(crate) enum Served {
    /// The I/O thread has appended the record of a thread that is blocked.
    Appended(Delivery),
    /// It has a place in its partition's waitlist, and must append for itself.
    Queued(Waiting),
}

/// It is served without its caller's help, or a future that is never polled again would hold up
/// every partition.
pub(super) struct WaitingSend {
    /// Of a future's record, only as much as routing takes: it may yet be dropped, so nobody may append for it.
    pub copy: OwnedRecord,
    pub routed: Option<Routed>,
    pub wait: Wait,
    pub ticket: Option<Ticket>,
    pub promise: Promise<Result<Served>>,
}

pub(super) fn copy_of(record: &Record<'_>, routing: &Routing, wait: Wait) -> OwnedRecord {
    let mut record = *record;
    if wait == Wait::Async && !routing.runs_user_code() {
        (record.value, record.headers) = (None, &[]);
    }
    OwnedRecord::copy_of(&record)
}

impl WaitingSend {
    pub fn serve<A: Accumulator>(
        self,
        writer: &mut Writer<A>,
        target: Option<u32>,
        (now, deadline): (&Now, Instant),
    ) {
        match self.append_or_queue(writer, target, (now, deadline)) {
            Ok(served) => self.promise.answer(Ok(served)),
            Err(error) => self.refuse(writer.topic(), error),
        }
    }

    /// With room in the pool this leaves no waitlist, in which later futures would have to wait.
    fn append_or_queue<A: Accumulator>(
        &self,
        writer: &mut Writer<A>,
        target: Option<u32>,
        (now, deadline): (&Now, Instant),
    ) -> Result<Served> {
        if self.wait == Wait::Block
            && let Some(delivery) = append_for(
                writer,
                target,
                &self.copy.as_record(),
                self.ticket.as_ref(),
                now,
            )?
        {
            return Ok(Served::Appended(delivery));
        }
        let on_refusal = (self.ticket.as_ref()).map(|it| it.refusal_note(writer.topic(), target));
        let (wait, deadline) = (self.wait, Some(deadline));
        let limit = Limit {
            wait,
            deadline,
            on_refusal,
        };
        (writer.begin_wait(target, limit, Waker::noop(), now.instant)).map(Served::Queued)
    }

    /// Its caller may not be polled before later sends have gone on, so a stop cannot be left to it.
    pub fn refuse(self, topic: &str, error: Error) {
        let partition = self.copy.as_record().partition;
        (self.ticket.iter()).for_each(|it| it.refuse(topic, partition, &error));
        self.promise.answer(Err(error));
    }
}

/// Appends a caller's record on the I/O thread, if there is room now.
pub(super) fn append_for<A: Accumulator>(
    writer: &mut Writer<A>,
    target: Option<u32>,
    record: &Record<'_>,
    ticket: Option<&Ticket>,
    now: &Now,
) -> Result<Option<Delivery>> {
    let append = |writer: &mut Writer<A>| {
        let appended = writer.append_now(Wait::Async, target, slice::from_ref(record), now)?;
        Ok((appended.count() > 0).then(|| appended.delivery_in_this_process()))
    };
    match ticket {
        Some(ticket) => ticket.admit(&writer.shared_topic(), target, || append(writer))?,
        None => append(writer),
    }
}
