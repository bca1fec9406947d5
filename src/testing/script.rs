//! The faults that a test has asked for.

use super::call::Chance;
use super::cluster::Answer;
use crate::protocol::{ErrorCode, TransactionApi};

/// What a partition's leader does with a batch, once [injected](super::FakeCluster::inject),
/// or a coordinator [with a request](super::FakeCluster::inject_at_coordinator).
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

pub enum Target {
    Partition(String, u32),
    Coordinator(TransactionApi),
}

pub struct Injected {
    pub target: Target,
    pub fault: Fault,
    /// Never zero.
    pub times: usize,
}

#[derive(Default)]
pub struct Script {
    pub pending: Vec<Injected>,
    /// Whether the request that is being served has met [`Fault::LoseReply`].
    pub loses_reply: bool,
}

impl Chance for Script {
    fn answer(&mut self, topic: &str, partition: u32, _: bool) -> Option<Answer> {
        self.strike(|it| matches!(it, Target::Partition(name, index) if name == topic && *index == partition))
    }

    fn coordinator_answer(&mut self, api: TransactionApi) -> Option<Answer> {
        self.strike(|it| matches!(it, Target::Coordinator(its) if *its == api))
    }
}

impl Script {
    fn strike(&mut self, is_target: impl Fn(&Target) -> bool) -> Option<Answer> {
        let at = self.pending.iter().position(|it| is_target(&it.target))?;
        let fault = self.pending[at].fault;
        self.pending[at].times -= 1;
        if self.pending[at].times == 0 {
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
