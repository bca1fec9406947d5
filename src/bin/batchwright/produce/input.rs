//! Standard input on a thread of its own, so that results and signals are seen while it is idle.

use std::fs::File;
use std::io::{self, IsTerminal, Read, StdinLock};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;

use super::signals::{CHECK_INTERVAL, Signals};

const BLOCK_LEN: usize = 64 << 10;
const BLOCKS_AHEAD: usize = 8;

pub enum Event {
    Block(Vec<u8>),
    Idle,
    End,
    Signal,
}

pub struct Input {
    blocks: Receiver<io::Result<Vec<u8>>>,
    signals: Signals,
}

impl Input {
    /// Starts reading, until the input ends or a signal comes.
    pub fn start(signals: Signals) -> io::Result<Self> {
        let (sender, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
        let watched = signals.clone();
        thread::Builder::new().name("input".into()).spawn(move || {
            let mut stdin = io::stdin().lock();
            let mut buffer = vec![0; BLOCK_LEN];
            while watched.received().is_none() {
                let block = match read(&mut stdin, &mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| buffer[..len].to_vec()),
                };
                if sender.send(block).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self { blocks, signals })
    }

    pub fn next(&mut self) -> io::Result<Event> {
        let received = self.blocks.recv_timeout(CHECK_INTERVAL);
        Ok(match (received, self.signals.received()) {
            // What was taken from a pipe before a signal cannot be read again, so it is sent.
            (Ok(Ok(block)), _) => Event::Block(block),
            (_, Some(_)) => Event::Signal,
            (Ok(Err(error)), None) => return Err(error),
            (Err(RecvTimeoutError::Timeout), None) => Event::Idle,
            (Err(RecvTimeoutError::Disconnected), None) => Event::End,
        })
    }
}

/// Whether the input comes from another program, as through a pipe or a socket, and so would end
/// in the same way if that died.
pub fn is_stream() -> bool {
    #[cfg(unix)]
    let copy = std::os::fd::AsFd::as_fd(&io::stdin()).try_clone_to_owned();
    #[cfg(windows)]
    let copy = std::os::windows::io::AsHandle::as_handle(&io::stdin()).try_clone_to_owned();
    let metadata = copy.and_then(|it| File::from(it).metadata());
    !io::stdin().is_terminal() && !metadata.is_ok_and(|it| it.is_file())
}

/// Waits for bytes, even if another process that shares the input has made it non-blocking.
fn read(stdin: &mut StdinLock<'_>, buffer: &mut [u8]) -> io::Result<usize> {
    match stdin.read(buffer) {
        #[cfg(unix)]
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            use rustix::event::{PollFd, PollFlags, poll};

            poll(&mut [PollFd::new(stdin, PollFlags::IN)], None)?;
            Err(io::ErrorKind::Interrupted.into())
        }
        read => read,
    }
}
