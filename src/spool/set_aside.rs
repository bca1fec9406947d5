//! Keeping what cannot be delivered, each piece in a file of its own with the reason beside it.

use std::io;
use std::path::{Path, PathBuf};

use super::PartitionKey;
use super::disk::{DirEntry, Disk};
use super::layout::{self, SET_ASIDE};

/// A valid batch that the broker refused.
pub(super) const REFUSED: &str = "log";
/// Whatever was found where records should have been.
pub(super) const DAMAGED: &str = "damaged";
const REASON: &str = "txt";

/// Stores `bytes` durably and returns their path.
pub(super) fn keep(
    disk: &mut dyn Disk,
    key: &PartitionKey,
    offset: u64,
    extension: &str,
    bytes: &[u8],
    reason: &str,
) -> io::Result<PathBuf> {
    let dir = Path::new(SET_ASIDE).join(layout::partition_dir(key));
    let stem = format!("{offset:020}");
    let mut path = dir.join(format!("{stem}.{extension}"));
    // After a crash the same records can come here twice. Nothing else is overwritten.
    for copy in 1.. {
        let there = disk.read(&path, 0, bytes.len() + 1)?;
        if there.is_empty() || there == bytes {
            break;
        }
        path = dir.join(format!("{stem}.{copy}.{extension}"));
    }
    disk.replace(
        &path.with_extension(REASON),
        format!("{reason}\n").as_bytes(),
    )?;
    disk.replace(&path, bytes)?;
    Ok(path)
}

/// Each file of records that is set aside: its partition, path and size.
pub(super) fn list(disk: &mut dyn Disk) -> io::Result<Vec<(PartitionKey, PathBuf, u64)>> {
    let mut files = Vec::new();
    for key in layout::partitions_in(disk, SET_ASIDE)? {
        let dir = Path::new(SET_ASIDE).join(layout::partition_dir(&key));
        for DirEntry { name, is_dir, len } in disk.list(&dir)? {
            let path = dir.join(name);
            if !is_dir
                && path
                    .extension()
                    .is_some_and(|it| it == REFUSED || it == DAMAGED)
            {
                files.push((key.clone(), path, len));
            }
        }
    }
    files.sort();
    Ok(files)
}

pub(super) fn total_bytes(disk: &mut dyn Disk) -> io::Result<u64> {
    Ok(list(disk)?.iter().map(|(_, _, len)| len).sum())
}

pub(super) fn reason(disk: &mut dyn Disk, path: &Path) -> io::Result<String> {
    let text = disk.read(&path.with_extension(REASON), 0, 4096)?;
    Ok(String::from_utf8_lossy(&text).trim_end().to_owned())
}
