//! Mistakes in logic that take a race to show.

use std::fs;
use std::path::Path;

use crate::{Mutant, Result};

/// A name, a file under `src/`, text that occurs there once, and what to put in its place.
const FAULTS: &[[&str; 4]] = &[
    [
        "skip the second try under the lock",
        "accumulator/designs/deque.rs",
        "match self.join(last, run, events) {",
        "match Err::<Span, _>(Need::NewBatch) {",
    ],
    [
        "hand over a batch with a writer in it",
        "accumulator/batch/claims.rs",
        "Seat::have_all_left(seats.load(Ordering::Relaxed), claims.name)",
        "true",
    ],
    [
        "hand over a batch with its maker in it",
        "accumulator/batch/claims.rs",
        "!is_maker_inside.load(Ordering::Acquire)",
        "true",
    ],
    [
        "copy an outgrown buffer with a writer in it",
        "accumulator/batch/claims.rs",
        "outgrown.all(|it| end_of(it).is_some())",
        "outgrown.all(|_| true)",
    ],
    [
        "claim without showing the seat as taken",
        "accumulator/batch/claims.rs",
        "seat.enter(self.name);\n        // Release: whoever",
        "// Release: whoever",
    ],
    [
        "give a seat that the drainer does not know of",
        "accumulator/batch/claims.rs",
        "self.segment.seats.fetch_or(seat.bit(), Ordering::Relaxed);",
        "",
    ],
    [
        "write in a stripe without showing the seat as taken",
        "accumulator/batch/striping.rs",
        "seat.enter(claims.name);",
        "",
    ],
    [
        "go on in a stripe of a sealed batch",
        "accumulator/batch/striping.rs",
        "if claims.word().has(CLOSED) {",
        "if false {",
    ],
    [
        "stamp no record in a stripe",
        "accumulator/batch/striping.rs",
        "clock::read();",
        "0;",
    ],
    [
        "give two writers one stripe",
        "accumulator/batch/stripes.rs",
        "Err(claimed) => index = claimed,",
        "Err(claimed) if index == 0 => index = claimed, Err(_) => break end_index,",
    ],
    [
        "merge one stripe after another",
        "accumulator/batch/merging.rs",
        "let stays = next.stamp <= second.stamp;",
        "let stays = true;",
    ],
    [
        "give a record in a stripe the result of another",
        "accumulator/batch/merging.rs",
        "staged_indexes.push(first.index);",
        "staged_indexes.push(count);",
    ],
    [
        "let an overshoot set the buffer's end",
        "accumulator/batch/claims.rs",
        "-> Attempt {\n        if self.is_open(before) {",
        "-> Attempt {\n        if true {",
    ],
    [
        "store the top mark instead of raising it",
        "accumulator/batch/claims.rs",
        ".fetch_max(",
        ".swap(",
    ],
    [
        "trust a batch's size from before the seal",
        "accumulator/batch/shared.rs",
        "self.is_beyond(max_bytes)",
        "false",
    ],
    [
        "let a claim pass the greatest count",
        "accumulator/batch/claims.rs",
        "!self.allows(index + 1)",
        "false",
    ],
    [
        "leave a batch with all its items to linger",
        "accumulator/batch/claims.rs",
        "is_last && self.seal(None)",
        "false",
    ],
    [
        "let a run that crosses the limit keep all its records",
        "accumulator/batch/claims.rs",
        "fit = self.keep_prefix(before, run);",
        "",
    ],
    [
        "let the loser of a rotation think it won",
        "sync/counted.rs",
        "        outcome.is_ok()\n",
        "        true\n",
    ],
    [
        "take a batch that has just grown",
        "accumulator/designs/cas.rs",
        "self.newest.vacate(front)",
        "self.newest.vacate(front) | true",
    ],
    [
        "keep references that a refill did not need",
        "sync/counted.rs",
        "count.fetch_sub(Self::REFILL, Ordering::Relaxed);",
        "",
    ],
    [
        "tell the drainer of a full lane before queueing it",
        "accumulator/designs/lanes.rs",
        "self.queue_last(last);",
        "",
    ],
    [
        "let a shared append open a batch beside another",
        "accumulator/designs/lanes.rs",
        "appender.sharing == Sharing::Shared ||",
        "",
    ],
    [
        "queue a lane's batch without sealing it",
        "accumulator/designs/lanes.rs",
        "batch.seal(None);",
        "",
    ],
    [
        "pop a list without counting its changes",
        "pool/free_lists.rs",
        "word.wrapping_add(ONE_CHANGE)",
        "word",
    ],
    [
        "refund a block before it is listed",
        "pool/buffer.rs",
        "handle.refund(unsafe { give_back(block, &handle) });",
        "handle.refund(handle.shared.budget.cost(&handle.account, block.memory.len()));\n        unsafe { give_back(block, &handle) };",
    ],
    [
        "join the line before refunds are watched",
        "pool/state.rs",
        "self.watch_refunds(budget);\n        let account",
        "let account",
    ],
    [
        "release the pool's lock with a return unserved",
        "pool/shared.rs",
        "self.serve_if_due();\n        result",
        "result",
    ],
    [
        "wake only one waiter",
        "pool/shared.rs",
        "wait::wake_all(woken)",
        "wait::wake_all(woken.into_iter().take(1))",
    ],
    [
        "keep a grant when its future is dropped",
        "pool/take.rs",
        "state.refund(budget, self.pool.account(), capacity);",
        "",
    ],
    [
        "leave the line without serving the next",
        "pool/state.rs",
        "self.serve(budget);\n        Err(",
        "Err(",
    ],
    [
        "open a batch after the close",
        "accumulator/lifecycle/tickets.rs",
        "(word & CLOSED == 0).then_some",
        "Some",
    ],
    [
        "end a ticket behind a flush's back",
        "accumulator/lifecycle/tickets.rs",
        "(word & WATCHED == 0).then_some",
        "Some",
    ],
    [
        "retire a topic with a batch being opened",
        "accumulator/lifecycle/gate.rs",
        "(word < ONE_BATCH).then_some(word | RETIRED)",
        "Some(word | RETIRED)",
    ],
    [
        "forget a stream that is in use again",
        "accumulator/topics/streams.rs",
        "it.gate.retire_if_idle()",
        "it.gate.try_retire()",
    ],
    [
        "never report a stream a second time",
        "accumulator/lifecycle/gate.rs",
        "in_use => in_use,",
        "_ => word,",
    ],
    [
        "fail an append to a stream that was just forgotten",
        "accumulator/framed/stream_writer.rs",
        "if !is_current || view.topic.open_count() == 0 {",
        "if view.topic.open_count() == 0 {",
    ],
    [
        "release a held stream with no look at it",
        "accumulator/drain/drainer.rs",
        "self.watch.examine(partition.slot(), None);",
        "self.watch.schedule.set(partition.slot(), Status::Idle);",
    ],
    [
        "withdraw a ticket in silence",
        "accumulator/lifecycle/gate.rs",
        "self.hub.signal.raise(signal::WITHDRAWN);",
        "",
    ],
    [
        "leave the summary to a neighbour",
        "accumulator/topics/announcements.rs",
        "if already & (event | SEALED) == 0 {",
        "if already == 0 {",
    ],
    [
        "read the table before taking the editor's lock",
        "accumulator/topics/table.rs",
        "let mut editor = self.editor.lock();\n        if editor.closed {\n            return Err(closed());\n        }\n        let known = self.find(name);",
        "let known = self.find(name);\n        let mut editor = self.editor.lock();\n        if editor.closed {\n            return Err(closed());\n        }",
    ],
    [
        "clear an announcement without looking again",
        "accumulator/drain/watch.rs",
        "    front = partition.queue.front(cursor);",
        "",
    ],
    [
        "sleep on after setting a batch aside",
        "accumulator/drain/watch.rs",
        "status != self.schedule.status(slot)",
        "false",
    ],
    [
        "sleep through an opening during a flush",
        "accumulator/drain/drainer.rs",
        " && !is_flushing",
        "",
    ],
    [
        "sleep through an event that came while arming",
        "accumulator/drain/drainer.rs",
        ".arm(wanted, self.sleeps)",
        ".arm(wanted, self.sleeps) | true",
    ],
    [
        "end a flush at the first piece of a split",
        "accumulator/results/completion.rs",
        ".map(|fewer| *more = fewer).is_none()",
        ".map(|fewer| *more = fewer).is_some()",
    ],
    [
        "forget the waiters of a split's other pieces",
        "accumulator/results/completion.rs",
        "state.waiters = all;",
        "",
    ],
    [
        "wait for a result without saying so",
        "accumulator/results/completion.rs",
        "if state.waiters.is_empty() {",
        "if false {",
    ],
    [
        "rely on a seated writer to wake the drainer",
        "accumulator/drain/drainer.rs",
        "[linger_end, second_look]",
        "[linger_end]",
    ],
    [
        "pass a waiter on the steady path",
        "accumulator/writer/view.rs",
        "self.waitlists.any() &&",
        "false &&",
    ],
    [
        "leave a waitlist without calling the next",
        "accumulator/topics/waitlist.rs",
        "if first > key.1 {",
        "if false {",
    ],
    [
        "sleep through a call that came during the turn",
        "accumulator/topics/waitlist.rs",
        "*is_called = true",
        "*is_called = false",
    ],
    [
        "time out a waiter in the middle of its append",
        "accumulator/topics/waitlist.rs",
        "is_asleep.then(",
        "(is_asleep || true).then(",
    ],
    [
        "let the next go before a refusal is noted",
        "accumulator/topics/waitlist.rs",
        "|state| state.refuse_overdue(now)",
        "|state| { let all = state.refuse_overdue(now); all.iter().for_each(|it| state.remove_and_wake(it.0)); all }",
    ],
    [
        "wait for room in a stream without looking again",
        "producer/send/tracked/queue.rs",
        "match self.has_room() {",
        "match false {",
    ],
    [
        "close without ending the waitlists",
        "accumulator/topics/table.rs",
        "self.waitlists.close(closed());",
        "",
    ],
    [
        "add a topic after close",
        "accumulator/topics/table.rs",
        "if editor.closed {",
        "if false {",
    ],
    [
        "wait for memory without telling the drainer",
        "pool/take.rs",
        "pool.announce_shortage();",
        "",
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
