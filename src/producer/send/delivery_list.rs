//! The results of many records, at the cost of one for each batch.

use std::fmt;

use super::deliveries::Deliveries;
use crate::accumulator::host::RecentBatches;
use crate::accumulator::{Appended, Delivery};

/// The results to come of many records, in the order of their sends. Fill it with
/// [`TopicWriter::send_many_into`](super::TopicWriter::send_many_into).
///
/// It is for a bulk load that needs each record's result only if something has gone wrong. A record takes
/// eight bytes, and costs less than a [`Delivery`] of its own.
#[derive(Default)]
pub struct DeliveryList {
    /// Each record's place in `batches`, and its index in that batch.
    records: Vec<(u32, u32)>,
    batches: Vec<Delivery>,
    recent: RecentBatches,
}

impl DeliveryList {
    /// The number of records.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether it has no record.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }

    /// Whether every record is acknowledged, or `None` while any has no result. A flush ends that wait.
    /// A record that is spooled is not acknowledged.
    pub fn is_acknowledged(&self) -> Option<bool> {
        let mut is_usual = true;
        for batch in &self.batches {
            is_usual &= batch.peek_at(batch.index())?.is_ok() && batch.usual_result_of(0).is_some();
        }
        if is_usual {
            return Some(true);
        }
        self.records.iter().try_fold(true, |all, &(batch, index)| {
            let result = self.batches[batch as usize].peek_at(index)?;
            Some(all && result.is_ok_and(|it| !it.is_spooled()))
        })
    }

    /// Each record's own delivery.
    pub fn into_deliveries(self) -> impl ExactSizeIterator<Item = Delivery> {
        (self.records.into_iter())
            .map(move |(batch, index)| self.batches[batch as usize].sibling(index))
    }
}

impl Deliveries for DeliveryList {
    fn wanted(&self) -> bool {
        true
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        let of = || appended.delivery_in_this_process();
        let batch = (self.recent).find_or_add(&mut self.batches, appended.batch_id(), of);
        let first = appended.receipt().index;
        match appended.count() as u32 {
            1 => self.records.push((batch, first)),
            count => (self.records).extend((first..first + count).map(|index| (batch, index))),
        }
    }

    fn add_delivery(&mut self, delivery: Option<Delivery>) {
        if let Some(delivery) = delivery {
            let (id, index) = (delivery.batch_id(), delivery.index());
            let batch = self.recent.find_or_add(&mut self.batches, id, || delivery);
            self.records.push((batch, index));
        }
    }
}

impl fmt::Debug for DeliveryList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DeliveryList")
            .field("len", &self.len())
            .finish_non_exhaustive()
    }
}
