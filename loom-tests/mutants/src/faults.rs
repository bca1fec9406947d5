//! Mistakes in logic that take a race to show.

use std::fs;
use std::path::Path;

use crate::{Mutant, Result};

/// A name, a file under `src/`, text that occurs there once, and what to put in its place.
const FAULTS: &[[&str; 4]] = &[
    [
        "skip the second try under the lock",
        "accumulator/designs/deque.rs",
        "self.join(cache, run);",
        "{ self.seal(); Attempt::default() };",
    ],
    [
        "hand over a batch with a guest in it",
        "accumulator/designs/shared_batch/mod.rs",
        "word.guests() == 0",
        "true",
    ],
    [
        "hand over a batch with a seated writer in it",
        "accumulator/designs/shared_batch/mod.rs",
        "!seat.has_left(self.name())",
        "!seat.has_left(self.name()) && false",
    ],
    [
        "claim without showing the seat as taken",
        "accumulator/designs/shared_batch/mod.rs",
        "seat.enter(self.name());",
        "",
    ],
    [
        "give a seat that the drainer does not know of",
        "accumulator/designs/shared_batch/mod.rs",
        "contents.seats.extend(has_room.then(|| seat.clone()));",
        "",
    ],
    [
        "claim bytes without a compare-and-swap",
        "accumulator/designs/shared_batch/mod.rs",
        ".compare_exchange(word.0, claimed.0, Ordering::Relaxed, Ordering::Relaxed)",
        ".fetch_update(Ordering::Relaxed, Ordering::Relaxed, |_| Some(claimed.0))",
    ],
    [
        "let an overshoot set the batch's end",
        "accumulator/designs/shared_batch/mod.rs",
        "if was_open {",
        "if true {",
    ],
    [
        "let the last guest out keep quiet",
        "accumulator/designs/shared_batch/mod.rs",
        "left.guests() == 1",
        "left.guests() == 0",
    ],
    [
        "store the top mark instead of raising it",
        "accumulator/designs/shared_batch/mod.rs",
        ".fetch_max(",
        ".swap(",
    ],
    [
        "replace a batch without sealing it",
        "accumulator/designs/shared_batch/mod.rs",
        "Events::FILLED.only_if(self.seal())",
        "Events::NONE",
    ],
    [
        "trust a batch's size from before the seal",
        "accumulator/designs/shared_batch/mod.rs",
        "end.position() > max_bytes",
        "false",
    ],
    [
        "let a claim pass the greatest count",
        "accumulator/designs/shared_batch/mod.rs",
        "!self.allows(index + 1)",
        "false",
    ],
    [
        "leave a batch with all its items to linger",
        "accumulator/designs/shared_batch/mod.rs",
        "!self.allows(count + 1) && self.seal()",
        "count == 0",
    ],
    [
        "let the loser of a rotation think it won",
        "accumulator/designs/cas.rs",
        "sealed, successor.clone())",
        "sealed, successor.clone()) | true",
    ],
    [
        "rely on a seated writer to wake the drainer",
        "accumulator/drainer.rs",
        "self.next_waiters_tick, second_look]",
        "self.next_waiters_tick]",
    ],
    [
        "sleep on after setting a batch aside",
        "accumulator/drainer.rs",
        "status == Status::SetAside && status != status_before",
        "false",
    ],
    [
        "tell the drainer of a full lane before queueing it",
        "accumulator/designs/lanes.rs",
        "self.queue_filled(access);",
        "",
    ],
    [
        "let a shared append open a batch beside another",
        "accumulator/designs/lanes.rs",
        "sharing == Sharing::Shared ||",
        "",
    ],
    [
        "queue a lane's batch without sealing it",
        "accumulator/designs/lanes.rs",
        "batch.seal();",
        "",
    ],
    [
        "strand a block in a shard that has just closed",
        "pool/home.rs",
        "was_open && !shared.shards.is_open()",
        "false",
    ],
    [
        "trust a slot's hint for a block's size",
        "pool/home.rs",
        "block.capacity() == capacity",
        "true",
    ],
    [
        "sweep only the slots that seem to hold a block",
        "pool/shards.rs",
        "shard.slots.iter().filter_map(",
        "shard.find(|hint| hint != EMPTY).into_iter().filter_map(",
    ],
    [
        "pass a waiter on the steady path",
        "accumulator/writer/view.rs",
        "self.waitlists.any() &&",
        "false &&",
    ],
    [
        "leave a waitlist without calling the next",
        "accumulator/waitlist.rs",
        "if first > key {",
        "if false {",
    ],
    [
        "sleep through a call that came during the turn",
        "accumulator/waitlist.rs",
        "*is_called = true",
        "*is_called = false",
    ],
    [
        "time out a waiter in the middle of its append",
        "accumulator/waitlist.rs",
        ".filter(is_asleep)",
        ".filter(|key| is_asleep(key) || true)",
    ],
    [
        "close without ending the waitlists",
        "accumulator/table.rs",
        "self.waitlists.close(closed());",
        "",
    ],
    [
        "open a batch behind a shut gate",
        "accumulator/gate.rs",
        "(word & (CLOSED | RETIRED) == 0).then_some",
        "Some",
    ],
    [
        "retire a topic with a batch being opened",
        "accumulator/gate.rs",
        ".compare_exchange(0, RETIRED, Ordering::Relaxed, Ordering::Relaxed)",
        ".fetch_update(Ordering::Relaxed, Ordering::Relaxed, |word| Some(word | RETIRED))",
    ],
    [
        "let the last one through a closed gate keep quiet",
        "accumulator/writer/view.rs",
        "self.core.signal.raise(signal::CLOSED);",
        "",
    ],
    [
        "add a topic after close",
        "accumulator/table.rs",
        "if editor.closed {",
        "if false {",
    ],
    [
        "read the table before taking the editor's lock",
        "accumulator/table.rs",
        "let mut editor = self.editor.lock();
        if editor.closed {
            return Err(closed());
        }
        let known = self.find(name);",
        "let known = self.find(name);
        let mut editor = self.editor.lock();
        if editor.closed {
            return Err(closed());
        }",
    ],
    [
        "clear an announcement without looking again",
        "accumulator/drainer.rs",
        "    front = partition.queue.front(cursor);",
        "",
    ],
    [
        "end a flush at the first piece of a split",
        "accumulator/results/completion.rs",
        "fetch_sub(1, Ordering::Relaxed) == 1",
        "fetch_sub(1, Ordering::Relaxed) == 2",
    ],
    [
        "forget the waiters of a split's other pieces",
        "accumulator/results/completion.rs",
        "state.waiters = waiters;",
        "",
    ],
    [
        "sleep through an event that came while arming",
        "accumulator/drainer.rs",
        ".arm(wanted, cx.waker())",
        ".arm(wanted, cx.waker()) | true",
    ],
    [
        "wait for memory without telling the drainer",
        "pool/take.rs",
        "pool.announce_shortage();",
        "",
    ],
    [
        "keep a grant when its future is dropped",
        "pool/take.rs",
        "state.refund(self.pool.account(), grant);",
        "drop(grant);",
    ],
    [
        "leave the line without serving the next",
        "pool/state.rs",
        "self.serve();
        Err(",
        "Err(",
    ],
    [
        "wake only one waiter",
        "pool/home.rs",
        "wait::wake_all(woken)",
        "wait::wake_all(woken.into_iter().take(1))",
    ],
];

pub fn all(root: &Path) -> Result<Vec<Mutant>> {
    let plant = |&[name, file, text, replacement]: &[&'static str; 4]| {
        let file = Path::new("src").join(file);
        let source = fs::read_to_string(root.join(&file))?;
        let name = format!("{}: {name}", file.display());
        let [(at, _)] = source.match_indices(text).collect::<Vec<_>>()[..] else {
            return Err(format!("{name}: {text:?} must occur exactly once").into());
        };
        Ok(Mutant {
            name,
            file,
            span: at..at + text.len(),
            replacement,
        })
    };
    FAULTS.iter().map(plant).collect()
}

#[test]
fn every_fault_still_has_its_place_in_the_source() {
    all(crate::project()).unwrap();
}
