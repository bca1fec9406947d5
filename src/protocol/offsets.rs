//! A consumer's group and positions, as plain values that any consumer library can supply.

/// The consumer group whose offsets a transaction commits, and the member that has read them.
///
/// ```
/// use batchwright::transaction::ConsumerGroup;
///
/// let assigned_by_hand = ConsumerGroup::new("billing");
/// let subscribed = ConsumerGroup::new("billing").member("billing-1-6f1c", 12);
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
#[non_exhaustive]
pub struct ConsumerGroup {
    /// The `group.id`.
    pub id: String,
    /// Empty if no member is named.
    pub member_id: String,
    /// The member's generation or epoch, or -1.
    pub generation: i32,
    /// The `group.instance.id` of a static member.
    pub instance_id: Option<String>,
}

impl ConsumerGroup {
    /// The group with this `group.id`. That is all that a consumer needs which chooses its own
    /// partitions.
    pub fn new(id: impl Into<String>) -> Self {
        Self {
            id: id.into(),
            member_id: String::new(),
            generation: -1,
            instance_id: None,
        }
    }

    /// Names the member, and its generation or member epoch. A consumer that subscribes must give
    /// them: they are how the broker refuses the commit of one that has lost its partitions.
    pub fn member(mut self, id: impl Into<String>, generation: i32) -> Self {
        (self.member_id, self.generation) = (id.into(), generation);
        self
    }

    /// Adds the `group.instance.id` of a static member.
    pub fn instance(mut self, id: impl Into<String>) -> Self {
        self.instance_id = Some(id.into());
        self
    }

    pub(crate) fn names_member(&self) -> bool {
        self.generation != -1 || !self.member_id.is_empty() || self.instance_id.is_some()
    }
}

/// Where a consumer group is to go on reading a partition.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
#[non_exhaustive]
pub struct NextOffset {
    /// The topic that was read.
    pub topic: String,
    /// Its partition.
    pub partition: u32,
    /// The offset of the next record to read.
    pub offset: i64,
    /// The leader epoch of the record before that, or -1.
    pub leader_epoch: i32,
    /// Text that the broker keeps with the offset.
    pub metadata: String,
}

impl NextOffset {
    /// `offset` is one more than that of the last record that has been dealt with.
    pub fn new(topic: impl Into<String>, partition: u32, offset: i64) -> Self {
        Self {
            topic: topic.into(),
            partition,
            offset,
            leader_epoch: -1,
            metadata: String::new(),
        }
    }

    /// Adds the leader epoch of that last record, by which a consumer notices a truncated log.
    pub fn leader_epoch(mut self, epoch: i32) -> Self {
        self.leader_epoch = epoch;
        self
    }

    /// Adds text that the broker keeps with the offset.
    pub fn metadata(mut self, text: impl Into<String>) -> Self {
        self.metadata = text.into();
        self
    }
}
