//! The keys and values that every client sends, written out before anything is timed.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::job::Job;
use crate::load::Values;

/// Enough keys to reach a thousand partitions, and enough events that no batch repeats one.
const COUNT: usize = 8_192;
/// Values count towards each client's peak memory, so there are fewer of the large ones.
const MAX_RANDOM_BYTES: usize = 2 << 20;
/// The size of the file that a command is given.
const INPUT_BYTES: usize = 300 << 20;

pub fn write_keys(dir: &Path) -> Result<PathBuf> {
    write(
        dir.join("keys"),
        (0..COUNT).map(|number| format!("user-{number:05}")),
    )
}

pub fn write_values(dir: &Path, values: Values) -> Result<PathBuf> {
    let (path, mut rng) = (dir.join("values"), Rng::with_seed(1));
    let count = |size: usize| COUNT.min(1 << (MAX_RANDOM_BYTES / size).ilog2());
    let text = |size, rng: &mut Rng| (0..size).map(|_| rng.alphanumeric()).collect();
    match values {
        Values::Random(size) => write(path, (0..count(size)).map(|_| text(size, &mut rng))),
        Values::Mixed => {
            // The median is 56 bytes, and the mean 800.
            let value = |_| text((10.0 * 1e3f64.powf(rng.f64().powi(2))) as usize, &mut rng);
            write(path, (0..count(800)).map(value))
        }
        Values::Json => write(path, (0..COUNT).map(|number| event(number, &mut rng))),
        Values::JsonArrays => {
            let array = |_| Vec::from_iter((0..300).map(|n| event(n, &mut rng))).join(",");
            write(
                path,
                (0..count(100_000)).map(array).map(|it| format!("[{it}]")),
            )
        }
        Values::Source => {
            let source = concat!(env!("CARGO_MANIFEST_DIR"), "/../../src/**/*.rs");
            let files = glob::glob(source)?.map(|file| Ok(fs::read_to_string(file?)?));
            let text = files.collect::<Result<String>>()?;
            // kcat passes over empty lines.
            let lines = text.lines().filter(|line| !line.is_empty());
            write(path, lines.cycle().take(4 * COUNT).map(String::from))
        }
    }
}

/// Writes a command's input, which repeats the values, each after a key and a tab if the job has
/// keys. Gives its path and its number of lines.
pub fn write_input(job: &Job) -> Result<(PathBuf, u64)> {
    let path = job.values.with_file_name("input");
    let mut text = fs::read_to_string(&job.values)?;
    if let Some(keys) = &job.keys {
        let line = |(key, value)| format!("{key}\t{value}\n");
        let keys = fs::read_to_string(keys)?;
        text = keys.lines().zip(text.lines()).map(line).collect();
    }
    let times = INPUT_BYTES / text.len();
    fs::write(&path, text.repeat(times)).context("cannot write the input")?;
    Ok((path, (text.lines().count() * times) as u64))
}

fn write(path: PathBuf, lines: impl Iterator<Item = String>) -> Result<PathBuf> {
    fs::write(&path, lines.map(|line| line + "\n").collect::<String>())?;
    Ok(path)
}

/// Fixed field names, values from small sets, and ids that do not compress.
fn event(number: usize, rng: &mut Rng) -> String {
    let mut pick = |choices: &[&'static str]| choices[rng.usize(..choices.len())];
    let kind = pick(&[
        "page_view",
        "page_view",
        "page_view",
        "search",
        "add_to_cart",
        "checkout",
    ]);
    let section = pick(&[
        "books", "garden", "kitchen", "music", "outdoors", "tools", "toys",
    ]);
    let country = pick(&["BR", "DE", "FR", "GB", "IN", "JP", "US", "US"]);
    let agent = pick(&[
        "Mozilla/5.0 (Windows NT 10.0; Win64; x64) Chrome/131.0",
        "Mozilla/5.0 (iPhone; CPU iPhone OS 18_1 like Mac OS X) Safari/604.1",
        "Mozilla/5.0 (X11; Linux x86_64; rv:133.0) Firefox/133.0",
        "Mozilla/5.0 (Linux; Android 14) Chrome/130.0 Mobile",
    ]);
    serde_json::json!({
        "event_id": format!("{:032x}", rng.u128(..)),
        "type": kind,
        "time": 1_750_000_000_000 + number * 7 + rng.usize(..7),
        "user": { "id": rng.u32(..2_000_000), "country": country, "signed_in": rng.bool() },
        "session": format!("{:012x}", rng.u64(..1 << 48)),
        "path": format!("/shop/{section}/item/{}", rng.u32(..50_000)),
        "price_cents": rng.u32(99..30_000),
        "quantity": rng.u8(1..4),
        "user_agent": agent,
        "render_ms": rng.u16(5..900),
    })
    .to_string()
}
