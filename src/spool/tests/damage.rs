//! Whatever happens to the bytes, each record is delivered intact and in order, or reported.

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::disk::Disk;
use super::*;

const RECORDS: u32 = 36;
const BATCH_LEN: usize = 169;
const BATCHES_PER_SEGMENT: usize = 3;

fn three_segments() -> MemoryDisk {
    let disk = MemoryDisk::default();
    Spool::on(&disk).append(&key("t", 0), batches(0..RECORDS));
    let lens: Vec<_> = segments(&disk)
        .iter()
        .map(|(_, bytes)| bytes.len())
        .collect();
    assert_eq!(lens, [BATCH_LEN * BATCHES_PER_SEGMENT; 3]);
    disk
}

/// Exactly the batches that differ from `before` are set aside, and what is left of them is kept.
fn check_replay(disk: &MemoryDisk, before: &[(std::path::PathBuf, Vec<u8>)]) {
    let after = disk.files();
    let (mut intact, mut remains) = (Vec::new(), Vec::<u8>::new());
    for (path, original) in before {
        let mut now = after.get(path).map_or(&[][..], |it| it).chunks(BATCH_LEN);
        for batch in original.chunks(BATCH_LEN) {
            match now.next().unwrap_or_default() {
                same if same == batch => intact.extend(numbers_in(batch).unwrap()),
                other => remains.extend(other),
            }
        }
    }
    let (mut spool, key) = (Spool::on(disk), key("t", 0));
    spool.append(&key, batches(100..104));
    assert_eq!(spool.replay(&key), [&intact[..], &range(100..104)].concat());

    let status = spool.status();
    assert_eq!(
        status.set_aside_records,
        u64::from(RECORDS) - intact.len() as u64
    );
    assert_eq!(status.last_error.is_some(), status.set_aside_records > 0);
    assert_eq!((status.waiting_records, segments(disk).len()), (0, 0));
    let files = disk.files().into_iter();
    let kept = files.filter(|(path, _)| path.extension() == Some("damaged".as_ref()));
    assert_eq!(
        kept.flat_map(|(_, bytes)| bytes).collect::<Vec<_>>(),
        remains
    );
}

#[test]
fn a_flipped_bit_or_a_cut_at_every_byte() {
    let original = three_segments();
    let before = segments(&original);
    for (path, bytes) in &before[1..] {
        for at in 0..bytes.len() {
            let (flipped, cut) = (original.copy(), original.copy());
            flipped.edit(path, |bytes| bytes[at] ^= 1 << (at % 8));
            check_replay(&flipped, &before);
            cut.edit(path, |bytes| bytes.truncate(at));
            check_replay(&cut, &before);
        }
    }
}

#[derive(Clone, Debug)]
enum Harm {
    Cut(Index),
    Overwrite(Index, Vec<u8>),
    Zero(Index, usize),
    Delete,
}

fn harm() -> impl Strategy<Value = Harm> {
    prop_oneof![
        2 => any::<Index>().prop_map(Harm::Cut),
        4 => (any::<Index>(), prop::collection::vec(any::<u8>(), 1..80)).prop_map(|(at, with)| Harm::Overwrite(at, with)),
        2 => (any::<Index>(), 1..400usize).prop_map(|(at, len)| Harm::Zero(at, len)),
        1 => Just(Harm::Delete),
    ]
}

fn inflict(disk: &mut MemoryDisk, path: &Path, harm: Harm) {
    let Some(len) = disk.files().get(path).map(Vec::len).filter(|len| *len > 0) else {
        return;
    };
    let overwrite = |at: Index, with: Vec<u8>| {
        disk.edit(path, |bytes| {
            bytes[at.index(len)..]
                .iter_mut()
                .zip(with)
                .for_each(|(old, new)| *old = new)
        });
    };
    match harm {
        Harm::Cut(at) => disk.edit(path, |bytes| bytes.truncate(at.index(len))),
        Harm::Overwrite(at, with) => overwrite(at, with),
        Harm::Zero(at, len) => overwrite(at, vec![0; len]),
        Harm::Delete => disk.remove(path).unwrap(),
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_harm_to_segments(harms in prop::collection::vec((0..3usize, harm()), 1..5)) {
        let mut disk = three_segments();
        let before = segments(&disk);
        for (segment, harm) in harms {
            inflict(&mut disk, &before[segment].0, harm);
        }
        check_replay(&disk, &before);
    }

    #[test]
    fn harm_to_a_file_of_the_journal_forgets_no_stamp_and_no_delivery(harm in harm(), delivered in 0..8usize, file in 0..4usize) {
        let (mut disk, key) = (three_segments(), key("t", 0));
        let mut spool = Spool::on(&disk);
        let waiting = spool.read_all(&key);
        spool.deliver(&key, &waiting[..delivered]);
        spool.journal(&key, &[(&waiting[delivered], stamp(9, 40))]);
        inflict(&mut disk, Path::new(layout::JOURNALS.as_flattened()[file]), harm);

        let mut spool = Spool::on(&disk);
        let left = spool.read_all(&key);
        prop_assert_eq!((left[0].stamp, left[1].stamp), (Some(stamp(9, 40)), None));
        prop_assert_eq!(spool.deliver(&key, &left), range(4 * delivered as u32..RECORDS));
    }

    #[test]
    fn harm_to_both_copies_of_the_journal_loses_no_record(harm in harm(), delivered in 0..9usize, pair in 0..2usize) {
        let (mut disk, key) = (three_segments(), key("t", 0));
        let mut spool = Spool::on(&disk);
        let waiting = spool.read_all(&key);
        spool.deliver(&key, &waiting[..delivered]);
        for name in layout::JOURNALS[pair] {
            inflict(&mut disk, Path::new(name), harm.clone());
        }

        let log = Spool::on(&disk).replay(&key);
        prop_assert!(log[0] <= 4 * delivered as u32);
        prop_assert_eq!(&log, &range(log[0]..RECORDS));
    }
}

#[test]
fn a_torn_last_write_is_cut_off_and_is_no_damage() {
    for (kept, zeros) in (0..BATCH_LEN).map(|kept| (kept, 0)).chain([(0, 300)]) {
        for synced in [8, 12] {
            let (disk, key) = (MemoryDisk::default(), key("t", 0));
            let mut spool = Spool::on(&disk);
            spool.append(&key, batches(0..synced));
            let before = segments(&disk);
            spool.try_append(&key, batches(50..54));
            disk.edit(&segments(&disk).last().unwrap().0, |bytes| {
                bytes.truncate(bytes.len() - BATCH_LEN + kept);
                bytes.resize(bytes.len() + zeros, 0);
            });

            let mut spool = Spool::on(&disk);
            assert_eq!(segments(&disk), before);
            assert_eq!(spool.replay(&key), range(0..synced));
            assert_eq!(spool.status().set_aside_count, 0);
        }
    }
}

#[test]
fn a_segment_inside_a_value_is_not_taken_for_batches() {
    let inner = segments(&three_segments()).remove(0).1;
    let (disk, key) = (MemoryDisk::default(), key("t", 0));
    let roomy = Options {
        segment_bytes: 1 << 20,
        ..options("spool")
    };
    let outer = batch_of(&vec![inner; 300]);
    Spool::with(&disk, roomy).append(&key, vec![outer, batch(500..504)]);
    disk.edit(&segments(&disk)[0].0, |bytes| bytes[10] ^= 1);
    assert_eq!(Spool::on(&disk).replay(&key), range(500..504));
}

#[test]
fn damage_waits_in_place_while_there_is_no_room_to_set_it_aside() {
    let (mut disk, key) = (three_segments(), key("t", 0));
    disk.edit(&segments(&disk)[2].0, |bytes| bytes[0] ^= 1);
    disk.remove(Path::new("reserve")).unwrap();
    let mut spool = Spool::on(&disk);
    disk.set_capacity(Some(0));
    assert_eq!(spool.replay(&key), [range(0..24), range(28..36)].concat());
    assert_eq!(
        (spool.status().waiting_records, segments(&disk).len()),
        (4, 1)
    );

    disk.set_capacity(None);
    spool.ask(Request::Sync);
    assert_eq!(
        (spool.status().set_aside_records, segments(&disk).len()),
        (4, 0)
    );
}

#[cfg(target_os = "linux")]
#[test]
fn restamping_a_damaged_body_does_not_make_it_valid() {
    use std::os::unix::fs::FileExt;

    let (dir, key) = (tempfile::tempdir().unwrap(), key("t", 0));
    let mut spool = Spool::in_dir(&dir);
    let stored = spool.append(&key, batches(0..8));
    let path = dir.path().join("t.topic/0/00000000000000000000.log");
    let file = std::fs::File::options().write(true).open(path).unwrap();
    file.write_all_at(b"9", 70).unwrap();

    let outgoing = spool.prepare(&key, &stored[0], stamp(1, 0), false).unwrap();
    assert!(matches!(outgoing.body, Body::File(_)));
    assert!(BatchHeader::verify(&wire_bytes(outgoing)).is_err());
    assert_eq!(spool.deliver(&key, &stored), range(4..8));
    assert!(list(&dir).unwrap().set_aside[0].reason.contains("checksum"));
}
