//! A user's own traffic: a CSV file with each record's time, key and size.

use std::io::Read;
use std::time::Duration;

/// Every thread goes round the whole trace, which is held in memory.
const MAX_RECORDS: usize = 1_000_000;
const MAX_FILE_BYTES: u64 = 256 << 20;
/// A key and a value together. It leaves room for the framing within the default `max.request.size`.
pub const MAX_RECORD_BYTES: usize = 1_000_000;

/// What a header may call each column. With no header, they come in this order.
const COLUMNS: [&[&str]; 3] = [
    &["time", "time_ms", "timestamp", "timestamp_ms"],
    &["key"],
    &["size", "bytes", "value_size", "value_bytes"],
];

#[derive(Debug, PartialEq)]
pub struct Event {
    /// Since the earliest.
    pub at: Duration,
    pub key: Option<Vec<u8>>,
    /// `None` for a tombstone.
    pub size: Option<usize>,
}

/// In the order of their times. There is at least one.
pub fn read(source: impl Read) -> Result<Vec<Event>, String> {
    let mut bytes = Vec::new();
    (source.take(MAX_FILE_BYTES).read_to_end(&mut bytes)).map_err(|error| error.to_string())?;
    if bytes.len() as u64 == MAX_FILE_BYTES {
        let most = MAX_FILE_BYTES >> 20;
        return Err(format!(
            "it is not under {most} MiB, the limit: give a part of it"
        ));
    }
    if bytes.iter().take(4).any(|byte| *byte == 0) {
        return Err("it is UTF-16, or not text: save it as CSV in UTF-8".into());
    }
    let mut reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .delimiter(delimiter_of(&bytes))
        .from_reader(&bytes[..]);
    let (mut layout, mut timed) = (None, Vec::new());
    for line in reader.byte_records() {
        let line = line.map_err(|error| error.to_string())?;
        let fields = Vec::from_iter(&line);
        if fields.iter().all(|field| field.trim_ascii().is_empty()) {
            continue;
        }
        let at_line = |cause| format!("line {}: {cause}", line_number(&bytes, &line));
        match layout {
            None if number::<f64>(fields[0]).is_none() => {
                layout = Some((columns_of(&fields).map_err(at_line)?, fields.len()));
            }
            _ => {
                let layout = *layout.get_or_insert(([0, 1, 2], COLUMNS.len()));
                timed.push(event_of(&fields, layout).map_err(at_line)?);
            }
        }
        if timed.len() > MAX_RECORDS {
            return Err(format!(
                "it has more than {MAX_RECORDS} records, the limit: give a part of it"
            ));
        }
    }
    timed.sort_by(|a, b| a.0.total_cmp(&b.0));
    let first = timed.first().ok_or("it has no records")?.0;
    let since_first = |(time, event): (f64, Event)| {
        let at = Duration::try_from_secs_f64((time - first) / 1e3);
        let at = at.map_err(|_| format!("the times {first} and {time} are too far apart"))?;
        Ok(Event { at, ..event })
    };
    timed.into_iter().map(since_first).collect()
}

/// Whichever comes first, since the first field is a time or a column's name.
fn delimiter_of(bytes: &[u8]) -> u8 {
    let found = bytes.iter().find(|byte| b",;\t|".contains(byte));
    found.copied().unwrap_or(b',')
}

/// The reader's own figure is that of any blank lines before.
fn line_number(bytes: &[u8], line: &csv::ByteRecord) -> usize {
    let from = line.position().map_or(0, |it| it.byte() as usize);
    let blank = (bytes[from..].iter()).take_while(|byte| b"\r\n".contains(byte));
    let before = &bytes[..from + blank.count()];
    1 + before.iter().filter(|byte| **byte == b'\n').count()
}

fn number<T: std::str::FromStr>(field: &[u8]) -> Option<T> {
    str::from_utf8(field.trim_ascii()).ok()?.parse().ok()
}

fn shown(field: &[u8]) -> String {
    let text = String::from_utf8_lossy(field);
    format!("{:?}", String::from_iter(text.chars().take(40)))
}

fn columns_of(header: &[&[u8]]) -> Result<[usize; 3], String> {
    let [time, key, size] = COLUMNS.map(|names| {
        let is_named = |field: &&[u8]| {
            (names.iter()).any(|name| field.trim_ascii().eq_ignore_ascii_case(name.as_bytes()))
        };
        header.iter().position(is_named).ok_or_else(|| {
            format!(
                "{} is not a time in milliseconds, and as a header the line has no column {:?}",
                shown(header[0]),
                names[0]
            )
        })
    });
    Ok([time?, key?, size?])
}

fn event_of(
    fields: &[&[u8]],
    (columns, width): ([usize; 3], usize),
) -> Result<(f64, Event), String> {
    let is_spare = |field: &&[u8]| field.trim_ascii().is_empty();
    let has_too_many = !fields.iter().skip(width).all(is_spare);
    let ([Some(time), Some(key), Some(size)], false) =
        (columns.map(|at| fields.get(at).copied()), has_too_many)
    else {
        return Err(format!(
            "it has {} fields and not {width}, among them a time, a key and a size; quote a key that has the separator",
            fields.len()
        ));
    };
    let time = (number::<f64>(time).filter(|time| time.is_finite())).ok_or_else(|| {
        format!(
            "the time {} is not a number of milliseconds, such as 12.5",
            shown(time)
        )
    })?;
    let size = match number::<i64>(size) {
        Some(-1) => None,
        Some(size @ 0..) if size as u64 + key.len() as u64 <= MAX_RECORD_BYTES as u64 => {
            Some(size as usize)
        }
        Some(0..) => {
            return Err(format!(
                "the record has more than {MAX_RECORD_BYTES} bytes, the limit"
            ));
        }
        _ => {
            return Err(format!(
                "the size {} is not a whole number of bytes, or -1 for no value",
                shown(size)
            ));
        }
    };
    let event = Event {
        at: Duration::ZERO,
        key: (!key.is_empty()).then(|| key.into()),
        size,
    };
    Ok((time, event))
}
