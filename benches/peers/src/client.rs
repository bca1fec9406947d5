//! Who is measured.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Client {
    /// batchwright with the CAS accumulator, and the same settings as the peers
    Cas,
    /// batchwright with the segmented lock, and the same settings as the peers
    Segmented,
    /// batchwright with a lane for each thread
    Lanes,
    /// batchwright as `cas`, but outside transactions in the loads that have them
    CasPlain,
    /// batchwright as `cas`, but with a chain of callbacks for each task, as Java has
    CasCallbacks,
    /// batchwright with no setting but the broker's address
    Defaults,
    /// `batchwright produce`, with no setting but the broker's address
    Command,
    /// `cas` or `command`, from the build that `--baseline` names
    Baseline,
    FranzGo,
    Java,
    Rdkafka,
    Kcat,
    /// One thread that only encodes in place, checksums and writes
    Floor,
}

impl Client {
    /// Those that are held to the targets.
    pub const OURS: [Self; 5] = [
        Self::Cas,
        Self::CasCallbacks,
        Self::Segmented,
        Self::Lanes,
        Self::Command,
    ];
    pub const PEERS: [Self; 4] = [Self::FranzGo, Self::Java, Self::Rdkafka, Self::Kcat];
}

impl fmt::Display for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(
            self.to_possible_value()
                .expect("no client is hidden")
                .get_name(),
        )
    }
}
