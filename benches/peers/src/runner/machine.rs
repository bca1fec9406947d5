//! The hardware under the run.

use anyhow::Result;

use crate::timing::distance;

pub fn describe() -> Result<String> {
    let info = std::fs::read_to_string("/proc/cpuinfo")?;
    let model = info
        .lines()
        .find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    Ok(format!("{} cores of {model}", distance::cores()))
}

/// What all programs have sent over loopback so far, with TCP's and IP's headers.
pub fn loopback_bytes() -> Result<u64> {
    let text = std::fs::read_to_string("/sys/class/net/lo/statistics/tx_bytes")?;
    Ok(text.trim().parse()?)
}
