//! From standard input to lines, until it ends or something stops the reading.

use std::io::{self, IsTerminal};

use batchwright::Config;

use super::input::{Event, Input};
use super::lines::{Line, Splitter};
use super::signals::Signals;
use super::text::Text;
use crate::{connection, say};

/// Whoever sends the lines.
pub trait Lines {
    fn send(&mut self, lines: &[Line<'_>]) -> Result<(), Stop>;

    /// After each block of the input, and now and then while none comes.
    fn pause(&mut self) -> Result<(), Stop>;
}

/// Why the input was not read to its end.
pub enum Stop {
    GaveUp,
    Unreadable(io::Error),
    Signal,
}

impl Stop {
    pub fn tell(&self, line: u64) {
        say(match self {
            Self::GaveUp => format!("gave up after line {line}; no later line is sent"),
            Self::Unreadable(cause) => format!("cannot read the input after line {line}: {cause}"),
            Self::Signal => format!("stopped after line {line}"),
        });
    }
}

/// What is wrong with a [`Line::TooLong`].
pub fn too_long(config: &Config) -> String {
    format!("the line is longer than {}", connection::size_limit(config))
}

pub fn read(
    lines: &mut impl Lines,
    config: &Config,
    topic: &str,
    raw: bool,
    signals: &Signals,
) -> io::Result<Option<Stop>> {
    if io::stdin().is_terminal() {
        say(format_args!("Each line goes to {topic}. End with Ctrl-D."));
    }
    let input = Input::start(signals.clone())?;
    let splitter = Splitter::new(config.max_request_size());
    Ok(send_all(lines, input, Text::new(raw), splitter).err())
}

fn send_all(
    lines: &mut impl Lines,
    mut input: Input,
    mut text: Text,
    mut splitter: Splitter,
) -> Result<(), Stop> {
    loop {
        let mut feed = |block, is_last| {
            let (block, outcome) = text.clean(block, is_last);
            splitter.strips_marks = text.is_marked();
            splitter.feed(&block, |some| lines.send(some))?;
            outcome.map_err(Stop::Unreadable)
        };
        match input.next().map_err(Stop::Unreadable)? {
            Event::Block(block) => feed(block, false)?,
            Event::Idle => {}
            Event::End => {
                feed(Vec::new(), true)?;
                return splitter
                    .unfinished()
                    .map_or(Ok(()), |line| lines.send(&[line]));
            }
            Event::Signal => {
                return match feed(Vec::new(), true) {
                    // A signal may cut a character in two, as it may a line.
                    Ok(()) | Err(Stop::Unreadable(_)) => Err(Stop::Signal),
                    Err(stop) => Err(stop),
                };
            }
        }
        lines.pause()?;
    }
}
