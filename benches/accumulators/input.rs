//! The user's own records: one for each line of a file.

use std::error::Error;
use std::fs::File;
use std::io::Read;
use std::path::Path;

pub const VARIABLE: &str = "BATCHWRIGHT_BENCH_INPUT";

/// A slice gets through less than this, so the rest of a larger file would add nothing.
const MAX_BYTES: usize = 64 << 20;
const MAX_LINES: usize = 1_000_000;
/// Leaves room for a key and the framing within the default `max.request.size`.
const MAX_LINE: usize = 1_000_000;

pub struct Input {
    /// Unchanged but for their endings.
    pub lines: Vec<&'static [u8]>,
    pub description: String,
}

pub fn read(path: &Path) -> Result<Input, Box<dyn Error>> {
    let mut bytes = Vec::new();
    (File::open(path)?.take(MAX_BYTES as u64 + 1)).read_to_end(&mut bytes)?;
    let bytes: &'static [u8] = bytes.leak();
    let mut rest = bytes.split_inclusive(|byte| *byte == b'\n');
    let mut lines = Vec::from_iter(rest.by_ref().take(MAX_LINES).map(without_ending));
    if let Some(at) = lines.iter().position(|line| line.len() > MAX_LINE) {
        let number = at + 1;
        return Err(format!("line {number} has more than {MAX_LINE} bytes, the limit").into());
    }
    let has_more_lines = rest.next().is_some();
    if bytes.len() > MAX_BYTES && !has_more_lines {
        lines.pop(); // The cut may have split it.
    }
    if lines.is_empty() {
        return Err("the file is empty: it needs one record on each line".into());
    }
    let is_whole = bytes.len() <= MAX_BYTES && !has_more_lines;
    let mean = lines.iter().map(|line| line.len()).sum::<usize>() as f64 / lines.len() as f64;
    let description = format!(
        "the {}{} line{} of {}, {mean:.0} bytes on average",
        if is_whole { "" } else { "first " },
        lines.len(),
        if lines.len() == 1 { "" } else { "s" },
        path.display(),
    );
    Ok(Input { lines, description })
}

fn without_ending(line: &[u8]) -> &[u8] {
    (line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))).unwrap_or(line)
}
