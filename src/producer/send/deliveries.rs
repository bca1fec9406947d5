//! Where a send puts its records' deliveries.

use crate::accumulator::{Appended, Delivery};

/// Nowhere, in one slot, or in the caller's list.
pub(super) trait Deliveries {
    fn wanted(&self) -> bool;
    fn add(&mut self, appended: &Appended<'_>);
    fn add_delivery(&mut self, delivery: Option<Delivery>);
}

impl Deliveries for () {
    fn wanted(&self) -> bool {
        false
    }

    #[inline(always)]
    fn add(&mut self, _: &Appended<'_>) {}

    fn add_delivery(&mut self, _: Option<Delivery>) {}
}

impl Deliveries for Option<Delivery> {
    fn wanted(&self) -> bool {
        true
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        *self = Some(appended.delivery_in_this_process());
    }

    fn add_delivery(&mut self, delivery: Option<Delivery>) {
        *self = delivery;
    }
}

impl Deliveries for Option<&mut Vec<Delivery>> {
    fn wanted(&self) -> bool {
        self.is_some()
    }

    #[inline(always)]
    fn add(&mut self, appended: &Appended<'_>) {
        if let Some(list) = self {
            list.extend(appended.deliveries().map(Delivery::in_this_process));
        }
    }

    fn add_delivery(&mut self, delivery: Option<Delivery>) {
        if let Some(list) = self {
            list.extend(delivery);
        }
    }
}
