//! Cuts blocks of input into lines, holding no more than one line of the longest allowed length.

/// Few enough that they and their records stay in the processor's first cache.
const LINES_AT_A_TIME: usize = 96;

/// A line without its `\n` or `\r\n`.
#[derive(Debug, PartialEq)]
pub enum Line<'a> {
    Whole(&'a [u8]),
    /// Given as soon as the limit is passed; the rest of that line is then dropped.
    TooLong,
}

impl Line<'_> {
    /// Such a line may lack a separator, as it holds nothing to lose.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Whole(line) if line.trim_ascii().is_empty())
    }
}

pub struct Splitter {
    limit: usize,
    /// The start of a line that a later block ends.
    started: Vec<u8>,
    dropping: bool,
    /// Whether a byte-order mark that starts a line is left out.
    pub strips_marks: bool,
}

impl Splitter {
    pub fn new(limit: usize) -> Self {
        Self {
            limit,
            started: Vec::new(),
            dropping: false,
            strips_marks: false,
        }
    }

    /// Gives `each` the lines that this block ends, some at a time, and stops at its first error.
    pub fn feed<E>(
        &mut self,
        block: &[u8],
        mut each: impl FnMut(&[Line<'_>]) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut start, mut ends) = (0, memchr::memchr_iter(b'\n', block));
        if (self.dropping || !self.started.is_empty())
            && let Some(end) = ends.next()
        {
            start = end + 1;
            if !std::mem::take(&mut self.dropping) {
                self.started.extend_from_slice(&block[..end]);
                each(&[self.ended(&self.started)])?;
                self.started.clear();
            }
        }
        let mut lines = Vec::with_capacity(LINES_AT_A_TIME);
        loop {
            lines.extend(
                ends.by_ref()
                    .take(LINES_AT_A_TIME)
                    .map(|end| self.ended(&block[std::mem::replace(&mut start, end + 1)..end])),
            );
            if lines.is_empty() {
                break;
            }
            each(&lines)?;
            lines.clear();
        }
        if !self.dropping {
            self.started.extend_from_slice(&block[start..]);
            // The last byte may yet prove to be the `\r` of a line ending.
            if self.started.len() > self.limit + 1 {
                self.started.clear();
                self.dropping = true;
                each(&[Line::TooLong])?;
            }
        }
        Ok(())
    }

    /// The last line, if the input ended without a line ending.
    pub fn unfinished(&self) -> Option<Line<'_>> {
        (!self.started.is_empty()).then(|| self.checked(&self.started))
    }

    #[inline]
    fn ended<'a>(&self, line: &'a [u8]) -> Line<'a> {
        self.checked(line.strip_suffix(b"\r").unwrap_or(line))
    }

    #[inline]
    fn checked<'a>(&self, mut line: &'a [u8]) -> Line<'a> {
        if self.strips_marks {
            line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
        }
        if line.len() > self.limit {
            Line::TooLong
        } else {
            Line::Whole(line)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn split(input: &[u8], block_len: usize) -> Vec<Option<Vec<u8>>> {
        let mut splitter = Splitter::new(4);
        let mut lines = Vec::new();
        let mut keep = |some: &[Line<'_>]| {
            lines.extend(some.iter().map(|line| match line {
                Line::Whole(bytes) => Some(bytes.to_vec()),
                Line::TooLong => None,
            }));
            Ok::<(), ()>(())
        };
        for block in input.chunks(block_len) {
            splitter.feed(block, &mut keep).unwrap();
            assert!(splitter.started.len() <= 5);
        }
        splitter.unfinished().map(|line| keep(&[line]));
        lines
    }

    #[test]
    fn lines_are_the_same_wherever_the_blocks_end() {
        let input = b"a\n\r\n\nfour\r\nfive!\n\xff\r\0\r\r\nmuch too long\r\nend\r";
        let expected = [
            Some(&b"a"[..]),
            Some(b""),
            Some(b""),
            Some(b"four"),
            None,
            Some(b"\xff\r\0\r"),
            None,
            Some(b"end\r"),
        ];
        for block_len in 1..=input.len() {
            assert_eq!(
                split(input, block_len),
                expected.map(|line| line.map(<[u8]>::to_vec)),
                "{block_len}"
            );
        }
    }

    #[test]
    fn a_line_that_never_ends_is_refused_once_and_at_once() {
        let mut splitter = Splitter::new(4);
        assert_eq!(
            splitter.feed(b"123456", |lines| Err(lines == [Line::TooLong])),
            Err(true)
        );
        assert_eq!(split(&[b'x'; 1000], 7), [None]);
    }
}
