//! What an accumulator must do, written as plainly as possible and sharing no code with it.

use std::collections::VecDeque;

use batchwright::ErrorKind;

pub const PARTITIONS: usize = 3;
pub const BATCH_SIZE: usize = 400;
pub const MAX_REQUEST_SIZE: usize = 600;
pub const LINGER_MS: i64 = 100;
const HEADER: usize = 61;
const EMPTY_RECORD: usize = 7;

#[derive(Clone, Debug)]
pub enum Op {
    /// One call, with a value of each length.
    Append {
        writer: usize,
        partition: usize,
        lens: Vec<usize>,
    },
    Pass(i64),
    TakeReady,
    Take(usize),
    /// These three pick among the batches in flight, modulo their number.
    Complete(usize, i64),
    Fail(usize),
    /// The mask's bits pick the records to move.
    Split(usize, u64),
    Flush,
    Close,
}

/// A record's value, which is its serial number repeated, and its timestamp.
pub type Content = (Vec<u8>, i64);

#[derive(Clone, Debug, PartialEq)]
pub struct Batch {
    pub partition: usize,
    pub number: u64,
    pub records: Vec<Content>,
    pub size: usize,
}

/// Everything that can be seen after a step.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct View {
    /// For each append: its batch, its index and its count.
    pub appends: Vec<Result<(u64, usize, usize), ErrorKind>>,
    pub in_flight: Vec<Batch>,
    /// For each accepted record: its offset.
    pub results: Vec<Option<Result<i64, ErrorKind>>>,
    pub flushes_done: Vec<bool>,
    pub queued: usize,
    pub finished: bool,
}

pub fn value(serial: usize, len: usize) -> Vec<u8> {
    vec![serial as u8; len]
}

pub fn varint_len(value: i64) -> usize {
    let zigzag = 2 * i128::from(value).abs() - i128::from(value < 0);
    (1..).find(|len| zigzag < 1 << (7 * len)).unwrap()
}

/// The size of a batch of records with no keys or headers.
fn size<'a>(records: impl IntoIterator<Item = &'a Content>) -> usize {
    let (mut size, mut base) = (HEADER, None);
    for ((value, timestamp), index) in records.into_iter().zip(0..) {
        let delta = timestamp - *base.get_or_insert(*timestamp);
        let varints = [0, delta, index, -1, value.len() as i64, 0].map(varint_len);
        let body = varints.iter().sum::<usize>() + value.len();
        size += varint_len(body as i64) + body;
    }
    size
}

struct Group {
    partition: usize,
    number: u64,
    serials: Vec<usize>,
    sealed: bool,
    /// It is ready, and goes on filling.
    flushed: bool,
}

#[derive(Default)]
pub struct Reference {
    now: i64,
    closed: bool,
    records: Vec<Content>,
    queues: [VecDeque<Group>; PARTITIONS],
    opened: [u64; PARTITIONS],
    in_flight: Vec<Group>,
    /// How many batches each partition had opened when each began.
    flushes: Vec<[u64; PARTITIONS]>,
    view: View,
}

impl Reference {
    pub fn step(&mut self, op: &Op) -> &View {
        match *op {
            Op::Append {
                partition,
                ref lens,
                ..
            } => {
                let appended = self.append(partition, lens);
                self.view.appends.push(appended);
            }
            Op::Pass(ms) => self.now += ms,
            Op::TakeReady => {
                for queue in &mut self.queues {
                    while let Some(front) = queue.front()
                        && (front.sealed
                            || front.flushed
                            || self.closed
                            || self.records[front.serials[0]].1 + LINGER_MS <= self.now)
                    {
                        self.in_flight.extend(queue.pop_front());
                    }
                }
            }
            Op::Take(partition) => self.in_flight.extend(self.queues[partition].pop_front()),
            Op::Complete(..) | Op::Fail(_) | Op::Split(..) if self.in_flight.is_empty() => {}
            Op::Complete(pick, base) => self.settle(pick, |index| Ok(base + index)),
            Op::Fail(pick) => self.settle(pick, |_| Err(ErrorKind::Broker)),
            Op::Split(pick, mask) => self.split(pick % self.in_flight.len(), mask),
            Op::Flush => {
                let queued = self.queues.iter_mut().flatten();
                queued.for_each(|group| group.flushed = true);
                self.flushes.push(self.opened);
            }
            Op::Close => self.closed = true,
        }
        self.refresh_view();
        &self.view
    }

    fn append(&mut self, at: usize, lens: &[usize]) -> Result<(u64, usize, usize), ErrorKind> {
        let first = (value(0, lens[0]), self.now);
        let lone_size = size([&first]);
        if lone_size > MAX_REQUEST_SIZE {
            return Err(ErrorKind::RecordTooLarge);
        } else if self.closed {
            return Err(ErrorKind::Closed);
        }
        let queue = self.queues.get_mut(at).ok_or(ErrorKind::UnknownPartition)?;
        let size_with = |group: &Group, records: &[Content], next: &Content| {
            size(group.serials.iter().map(|at| &records[*at]).chain([next]))
        };
        if let Some(last) = queue.back_mut() {
            last.sealed |= size_with(last, &self.records, &first) > BATCH_SIZE;
        }
        if queue.back().is_none_or(|last| last.sealed) {
            queue.push_back(Group {
                partition: at,
                number: self.opened[at],
                serials: Vec::new(),
                sealed: false,
                flushed: false,
            });
            self.opened[at] += 1;
        }
        let group = queue.back_mut().unwrap();
        let (index, mut filled) = (group.serials.len(), 0);
        for len in lens {
            let next = (value(self.records.len(), *len), self.now);
            let grown = size_with(group, &self.records, &next);
            if grown > BATCH_SIZE && !group.serials.is_empty() {
                break;
            }
            filled = grown;
            group.serials.push(self.records.len());
            self.records.push(next);
            self.view.results.push(None);
        }
        // A batch opened with no room for even an empty record does not wait for one.
        group.sealed = index == 0 && filled + EMPTY_RECORD > BATCH_SIZE;
        Ok((group.number, index, group.serials.len() - index))
    }

    /// Whether a batch is still open though it has no room for any record.
    pub fn has_full_open_batch(&self) -> bool {
        let size_of = |group: &Group| size(group.serials.iter().map(|at| &self.records[*at]));
        (self.queues.iter().flatten())
            .any(|group| !group.sealed && size_of(group) + EMPTY_RECORD > BATCH_SIZE)
    }

    fn settle(&mut self, pick: usize, result: impl Fn(i64) -> Result<i64, ErrorKind>) {
        let group = self.in_flight.remove(pick % self.in_flight.len());
        for (serial, index) in group.serials.into_iter().zip(0..) {
            self.view.results[serial] = Some(result(index));
        }
    }

    fn split(&mut self, at: usize, mask: u64) {
        let group = &mut self.in_flight[at];
        let [kept, moved] = [0, 1].map(|bit| {
            let side = group.serials.iter().zip(0..);
            Vec::from_iter(side.filter_map(|(s, index)| (mask >> index & 1 == bit).then_some(*s)))
        });
        if !kept.is_empty() && !moved.is_empty() {
            group.serials = kept;
            let piece = Group {
                serials: moved,
                ..*group
            };
            self.in_flight.push(piece);
        }
    }

    fn refresh_view(&mut self) {
        let batch = |group: &Group| {
            let records = Vec::from_iter(group.serials.iter().map(|at| self.records[*at].clone()));
            Batch {
                partition: group.partition,
                number: group.number,
                size: size(&records),
                records,
            }
        };
        let view = &mut self.view;
        view.in_flight = self.in_flight.iter().map(batch).collect();
        let is_done = |opened: &[u64; PARTITIONS]| {
            let mut unfinished = self.queues.iter().flatten().chain(&self.in_flight);
            unfinished.all(|group| group.number >= opened[group.partition])
        };
        view.flushes_done = self.flushes.iter().map(is_done).collect();
        view.queued = view.results.iter().filter(|r| r.is_none()).count();
        view.finished = self.closed && self.queues.iter().all(VecDeque::is_empty);
    }
}
