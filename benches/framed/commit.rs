//! Callers each wait until their entry is in a log's file.

use std::fs::File;
use std::io::Write;
use std::time::Duration;

use batchwright::accumulator::framed::{Batcher, Limits, Policy, Reply, Verbatim};
use batchwright::pool::BufferPool;
use crossbeam::channel::{self, Sender};

use crate::table::Side::{Ours, Peer};
use crate::table::{ITEM, PATIENCE, Table, stepping};
use crate::timing::rounds::Goal;

#[derive(Clone, Copy)]
struct Load {
    callers: usize,
    syncs: bool,
}

impl Load {
    fn commit(self, mut file: &File, bytes: &[u8]) -> std::io::Result<()> {
        file.write_all(bytes)?;
        if self.syncs { file.sync_data() } else { Ok(()) }
    }

    /// Thousands of entries a second.
    fn rate<C: FnMut()>(self, file: &File, caller: impl Fn() -> C + Sync) -> f64 {
        let (entries, elapsed) = stepping(self.callers, 1, 100, caller);
        assert_eq!(file.metadata().unwrap().len(), entries * ITEM.len() as u64);
        entries as f64 / elapsed.as_secs_f64() / 1e3
    }
}

fn batcher(load: Load) -> f64 {
    let limits = Limits {
        linger: Duration::ZERO,
        ..Limits::default()
    };
    let (batcher, drainer) = Batcher::new(Verbatim, limits, BufferPool::new(8 << 20));
    let file = tempfile::tempfile().unwrap();
    let (log, policy) = (
        file.try_clone().unwrap(),
        Policy {
            in_flight: 1,
            ..Policy::default()
        },
    );
    let _driver = drainer.spawn(policy, move |request| {
        load.commit(&log, request.bytes())?;
        Ok(Reply::Done(()))
    });
    load.rate(&file, || {
        || {
            batcher
                .append("log", ITEM, PATIENCE)
                .unwrap()
                .delivery()
                .wait()
                .unwrap()
        }
    })
}

/// Each caller keeps one channel for its replies.
fn channel_and_thread(load: Load) -> f64 {
    let (sender, entries) = channel::bounded::<([u8; 100], Sender<()>)>(load.callers);
    let file = &tempfile::tempfile().unwrap();
    std::thread::scope(|scope| {
        scope.spawn(move || {
            let (mut bytes, mut callers) = (Vec::new(), Vec::new());
            while let Ok(first) = entries.recv() {
                for (entry, caller) in [first].into_iter().chain(entries.try_iter()) {
                    bytes.extend_from_slice(&entry);
                    callers.push(caller);
                }
                load.commit(file, &bytes).unwrap();
                bytes.clear();
                callers
                    .drain(..)
                    .for_each(|caller| caller.send(()).unwrap());
            }
        });
        load.rate(file, move || {
            let (sender, (reply, replied)) = (sender.clone(), channel::bounded(1));
            move || {
                sender.send((ITEM, reply.clone())).unwrap();
                replied.recv().unwrap();
            }
        })
    })
}

pub fn run(table: &mut Table) {
    for (callers, syncs) in [(64, true), (1, true), (64, false), (1, false)] {
        let (load, how) = (
            Load { callers, syncs },
            if syncs { "synced" } else { "not synced" },
        );
        table.compare(
            &format!("Group commit, {how}, callers: {callers}. Thousands a second."),
            &[
                (Ours, "driver", &|| batcher(load)),
                (Peer, "channel and thread", &|| channel_and_thread(load)),
            ],
            |_| Goal::AtLeast(1.0),
        );
    }
}
