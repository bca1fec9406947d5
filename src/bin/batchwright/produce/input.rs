//! Standard input on a thread of its own, so that results and signals are seen while it is idle.

use std::io::{self, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

const BLOCK_LEN: usize = 64 << 10;
const BLOCKS_AHEAD: usize = 8;
/// How soon a failure or a signal is noticed while no input comes.
const IDLE_CHECK: Duration = Duration::from_millis(50);

pub enum Event {
    Block(Vec<u8>),
    Idle,
    End,
    Signal(u8),
}

pub struct Input {
    blocks: Receiver<io::Result<Vec<u8>>>,
    signal: Arc<AtomicUsize>,
    /// Blocks taken since a signal came.
    late_blocks: usize,
}

impl Input {
    /// Starts reading. From now on a first SIGINT or SIGTERM ends the input, and a second the process.
    pub fn start() -> io::Result<Self> {
        let (signal, seen) = (Arc::default(), Arc::default());
        for number in [SIGINT, SIGTERM] {
            flag::register_conditional_default(number, Arc::clone(&seen))?;
            flag::register(number, Arc::clone(&seen))?;
            flag::register_usize(number, Arc::clone(&signal), number as usize)?;
        }
        let (sender, blocks) = mpsc::sync_channel(BLOCKS_AHEAD);
        thread::Builder::new().name("input".into()).spawn(move || {
            let mut stdin = io::stdin().lock();
            let mut buffer = vec![0; BLOCK_LEN];
            loop {
                let block = match stdin.read(&mut buffer) {
                    Ok(0) => return,
                    Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                    read => read.map(|len| buffer[..len].to_vec()),
                };
                if sender.send(block).is_err() {
                    return;
                }
            }
        })?;
        Ok(Self {
            blocks,
            signal,
            late_blocks: 0,
        })
    }

    pub fn next(&mut self) -> io::Result<Event> {
        let received = self.blocks.recv_timeout(IDLE_CHECK);
        // Relaxed: the number publishes nothing else.
        let signal = self.signal.load(Ordering::Relaxed) as u8;
        Ok(match received {
            Ok(block) if signal == 0 => Event::Block(block?),
            // What was taken from a pipe before the signal cannot be read again, so it is sent.
            Ok(block) if self.late_blocks <= BLOCKS_AHEAD => {
                self.late_blocks += 1;
                Event::Block(block?)
            }
            _ if signal != 0 => Event::Signal(signal),
            Err(RecvTimeoutError::Timeout) => Event::Idle,
            _ => Event::End,
        })
    }
}
