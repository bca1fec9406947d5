//! The faults that a test has asked for.

use super::call::Chance;
use super::cluster::Answer;
use crate::protocol::ErrorCode;

/// What a partition's leader does with a batch, once [injected](super::FakeCluster::inject).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Fault {
    /// Stores nothing, and answers with this error.
    Refuse(ErrorCode),
    /// Stores the batch, and still answers with this error, as after a replication that timed out.
    FailAfterStoring(ErrorCode),
    /// Serves the whole request, and closes the connection instead of answering.
    LoseReply,
}

pub struct Injected {
    pub topic: String,
    pub partition: u32,
    pub fault: Fault,
    /// Never zero.
    pub batches: usize,
}

#[derive(Default)]
pub struct Script {
    pub pending: Vec<Injected>,
    /// Whether the request that is being served has met [`Fault::LoseReply`].
    pub loses_reply: bool,
}

impl Chance for Script {
    fn answer(&mut self, topic: &str, partition: u32, _: bool) -> Option<Answer> {
        let mut pending = self.pending.iter();
        let at = pending.position(|it| it.topic == topic && it.partition == partition)?;
        let fault = self.pending[at].fault;
        self.pending[at].batches -= 1;
        if self.pending[at].batches == 0 {
            self.pending.remove(at);
        }
        match fault {
            Fault::Refuse(code) => Some(Answer::Refuse(code)),
            Fault::FailAfterStoring(code) => Some(Answer::StoreThen(code)),
            Fault::LoseReply => {
                self.loses_reply = true;
                None
            }
        }
    }
}
