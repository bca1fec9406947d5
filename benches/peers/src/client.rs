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
    /// batchwright's lanes, in the loads of an accumulator alone
    Lanes,
    /// batchwright as `cas`, but outside transactions in the loads that have them
    CasPlain,
    /// batchwright with the CAS accumulator and no other setting
    CasDefaults,
    /// batchwright with the segmented lock and no other setting
    SegmentedDefaults,
    FranzGo,
    Java,
    Rdkafka,
    /// One thread that only encodes in place, checksums and writes
    Floor,
}

impl Client {
    pub const TUNED: [Self; 2] = [Self::Cas, Self::Segmented];
    pub const PEERS: [Self; 3] = [Self::FranzGo, Self::Java, Self::Rdkafka];

    /// The same accumulator with no settings.
    pub fn with_defaults(self) -> Self {
        match self {
            Self::Cas => Self::CasDefaults,
            Self::Segmented => Self::SegmentedDefaults,
            other => other,
        }
    }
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
