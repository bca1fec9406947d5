//! Standard input as lines, however the file was saved.

use std::io::{self, BufRead, Read};

/// Calls `each` with every line, without its line end or a leading UTF-8 byte-order mark. A line of
/// more than `limit` bytes is an error.
pub fn for_each_line<E: From<io::Error>>(
    limit: usize,
    mut each: impl FnMut(u64, &[u8]) -> Result<(), E>,
) -> Result<(), E> {
    let (mut input, mut bytes) = (io::stdin().lock(), Vec::new());
    for number in 1.. {
        bytes.clear();
        if (&mut input)
            .take(limit as u64 + 1)
            .read_until(b'\n', &mut bytes)?
            == 0
        {
            break;
        }
        let fault = |cause: &str| Err(io::Error::other(format!("line {number} {cause}")).into());
        let mut line = match bytes.strip_suffix(b"\n") {
            Some(line) => line.strip_suffix(b"\r").unwrap_or(line),
            None if bytes.len() > limit => return fault(&format!("has more than {limit} bytes")),
            None => &bytes,
        };
        if number == 1 {
            if let [0xff, 0xfe, ..] | [0xfe, 0xff, ..] = line {
                return fault("starts with a UTF-16 mark: save the file as UTF-8");
            }
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        each(number, line)?;
    }
    Ok(())
}
