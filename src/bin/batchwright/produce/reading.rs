//! From standard input to lines, until it ends or something stops the reading.

use std::io::{self, IsTerminal};

use batchwright::Config;

use super::Arguments;
use super::input::{self, Event, Input};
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
    /// Its last line has no end, and its writer may have died.
    CutOff,
    Signal,
}

impl Stop {
    pub fn tell(&self, line: u64) {
        say(match self {
            Self::GaveUp => format!("gave up after line {line}; no later line is sent"),
            Self::Unreadable(cause) => format!("cannot read the input after line {line}: {cause}"),
            Self::CutOff => format!(
                "line {} has no line end, so the program that wrote to the pipe may have died; if \
                 the input is whole, end its last line or pass --allow-unterminated-line",
                line + 1
            ),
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
    arguments: &Arguments,
    signals: &Signals,
) -> io::Result<Option<Stop>> {
    let topic = &arguments.topic;
    let needs_line_end = config.transactional_id().is_some()
        && !arguments.allow_unterminated_line
        && input::is_stream();
    if io::stdin().is_terminal() {
        say(format_args!("Each line goes to {topic}. End with Ctrl-D."));
    }
    let input = Input::start(signals.clone())?;
    let splitter = Splitter::new(config.max_request_size());
    Ok(send_all(
        lines,
        input,
        Text::new(arguments.raw),
        splitter,
        needs_line_end,
    )
    .err())
}

fn send_all(
    lines: &mut impl Lines,
    mut input: Input,
    mut text: Text,
    mut splitter: Splitter,
    needs_line_end: bool,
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
                return match splitter.unfinished() {
                    None => Ok(()),
                    Some(_) if needs_line_end => Err(Stop::CutOff),
                    Some(line) => lines.send(&[line]),
                };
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
