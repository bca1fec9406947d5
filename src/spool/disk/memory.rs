//! A disk in memory that can fill up, lose its process in mid-step, and lose power.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;

use super::{DirEntry, Disk};

/// Small, so that the entries of a test's journal straddle several.
const SECTOR: usize = 128;

/// Clones share one disk.
#[derive(Clone, Debug, Default)]
pub(crate) struct MemoryDisk(Arc<Mutex<Contents>>);

#[derive(Clone, Debug, Default)]
struct Contents {
    inodes: Vec<Inode>,
    names: BTreeMap<PathBuf, usize>,
    synced_names: BTreeMap<PathBuf, usize>,
    /// Directories whose own names have been synced.
    synced_dirs: BTreeSet<PathBuf>,
    capacity: Option<usize>,
    changes_left: Option<u32>,
    refuses_writes: bool,
    bytes_read: usize,
}

#[derive(Clone, Debug, Default)]
struct Inode {
    bytes: Vec<u8>,
    synced_len: usize,
    /// What has been overwritten since the last sync, and where, in the order of writing.
    overwritten: Vec<(usize, Vec<u8>)>,
}

impl MemoryDisk {
    /// Another disk with the same contents.
    pub fn copy(&self) -> Self {
        Self(Arc::new(self.0.lock().clone().into()))
    }

    pub fn set_capacity(&self, bytes: Option<usize>) {
        self.0.lock().capacity = bytes;
    }

    /// As a full file system does that never overwrites in place.
    pub fn refuse_writes(&self, refuses: bool) {
        self.0.lock().refuses_writes = refuses;
    }

    pub fn used(&self) -> usize {
        self.0.lock().used()
    }

    pub fn bytes_read(&self) -> usize {
        self.0.lock().bytes_read
    }

    /// The process dies after this many more changes: later ones fail, and have no effect.
    pub fn die_after(&self, changes: Option<u32>) {
        self.0.lock().changes_left = changes;
    }

    pub fn is_dead(&self) -> bool {
        self.0.lock().changes_left == Some(0)
    }

    /// Each name, each file's end and each overwritten sector that was not synced is kept or lost, independently.
    pub fn cut_power(&self, rng: &mut fastrand::Rng) {
        let disk = &mut *self.0.lock();
        let paths: BTreeSet<_> = disk.names.keys().chain(disk.synced_names.keys()).collect();
        let mut names = BTreeMap::new();
        for path in paths {
            let is_reachable = dirs_of(path).all(|dir| disk.synced_dirs.contains(dir));
            let surviving = if rng.bool() {
                &disk.names
            } else {
                &disk.synced_names
            };
            if let Some(inode) = surviving.get(path).filter(|_| is_reachable || rng.bool()) {
                names.insert(path.clone(), *inode);
            }
        }
        for Inode {
            bytes,
            synced_len,
            overwritten,
        } in &mut disk.inodes
        {
            for (at, old) in overwritten.drain(..).rev() {
                for (sector, old) in bytes[at..].chunks_mut(SECTOR).zip(old.chunks(SECTOR)) {
                    if rng.bool() {
                        sector[..old.len()].copy_from_slice(old);
                    }
                }
            }
            let kept = rng.usize(*synced_len..=bytes.len());
            let len = if rng.u8(..4) == 0 { bytes.len() } else { kept };
            bytes.truncate(kept);
            bytes.resize(len, 0);
            *synced_len = len;
        }
        disk.synced_dirs = names
            .keys()
            .flat_map(|it| dirs_of(it))
            .map(PathBuf::from)
            .collect();
        (disk.names, disk.synced_names) = (names.clone(), names);
    }

    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let disk = self.0.lock();
        (disk.names.iter())
            .map(|(path, inode)| (path.clone(), disk.inodes[*inode].bytes.clone()))
            .collect()
    }

    /// Changes a file behind the spool's back.
    pub fn edit(&self, path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
        let mut disk = self.0.lock();
        let inode = disk.inode(path).expect("a file to edit");
        change(&mut inode.bytes);
        (inode.synced_len, inode.overwritten) = (inode.bytes.len(), Vec::new());
    }

    fn change(&self, act: impl FnOnce(&mut Contents) -> io::Result<()>) -> io::Result<()> {
        let mut disk = self.0.lock();
        if let Some(left) = &mut disk.changes_left {
            *left = left.checked_sub(1).ok_or(ErrorKind::BrokenPipe)?;
        }
        act(&mut disk)
    }
}

impl Contents {
    fn used(&self) -> usize {
        self.names
            .values()
            .map(|inode| self.inodes[*inode].bytes.len())
            .sum()
    }

    fn inode(&mut self, path: &Path) -> io::Result<&mut Inode> {
        Ok(&mut self.inodes[*self.names.get(path).ok_or(ErrorKind::NotFound)?])
    }
}

fn dirs_of(path: &Path) -> impl Iterator<Item = &Path> {
    path.ancestors()
        .skip(1)
        .filter(|dir| dir.parent().is_some())
}

impl Disk for MemoryDisk {
    fn list(&mut self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let disk = self.0.lock();
        let mut entries: Vec<_> = (disk.names.iter())
            .filter_map(|(path, inode)| {
                let mut parts = path.strip_prefix(dir).ok()?.iter();
                Some(DirEntry {
                    name: parts.next()?.to_str()?.to_owned(),
                    is_dir: parts.next().is_some(),
                    len: disk.inodes[*inode].bytes.len() as u64,
                })
            })
            .collect();
        entries.dedup_by(|a, b| a.name == b.name);
        Ok(entries)
    }

    fn create(&mut self, path: &Path) -> io::Result<()> {
        self.change(|disk| {
            disk.names.insert(path.into(), disk.inodes.len());
            disk.inodes.push(Inode::default());
            Ok(())
        })
    }

    fn write(&mut self, path: &Path, position: u64, parts: &[&[u8]]) -> io::Result<()> {
        let bytes = parts.concat();
        self.change(|disk| {
            if disk.refuses_writes {
                return Err(ErrorKind::StorageFull.into());
            }
            let free = (disk.capacity).map_or(usize::MAX, |it| it.saturating_sub(disk.used()));
            let dies_at = (disk.changes_left == Some(0)).then_some(bytes.len() / 2);
            let (inode, at) = (disk.inode(path)?, position as usize);
            inode.bytes.resize(inode.bytes.len().max(at), 0);
            let there = inode.bytes.len() - at;
            let room = (there.saturating_add(free)).min(dies_at.unwrap_or(bytes.len()));
            let (over, beyond) = bytes[..room].split_at(there.min(room));
            let old = &mut inode.bytes[at..at + over.len()];
            inode
                .overwritten
                .extend((!over.is_empty()).then(|| (at, old.to_vec())));
            old.copy_from_slice(over);
            inode.bytes.extend_from_slice(beyond);
            if room < bytes.len() {
                Err(ErrorKind::StorageFull.into())
            } else {
                Ok(())
            }
        })
    }

    fn read(&mut self, path: &Path, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut disk = self.0.lock();
        let rest = disk
            .inode(path)
            .ok()
            .and_then(|it| it.bytes.get(position as usize..));
        let bytes = rest.map_or(Vec::new(), |rest| rest[..len.min(rest.len())].to_vec());
        disk.bytes_read += bytes.len();
        Ok(bytes)
    }

    fn truncate(&mut self, path: &Path, len: u64) -> io::Result<()> {
        self.change(|disk| {
            let inode = disk.inode(path)?;
            inode.bytes.truncate(len as usize);
            inode.synced_len = inode.synced_len.min(inode.bytes.len());
            Ok(())
        })
    }

    fn sync(&mut self, path: &Path) -> io::Result<()> {
        self.change(|disk| {
            disk.inode(path)
                .map(|it| (it.synced_len, it.overwritten) = (it.bytes.len(), Vec::new()))
        })
    }

    fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        self.change(|disk| {
            let is_child = |path: &Path| path.parent() == Some(dir);
            disk.synced_names.retain(|path, _| !is_child(path));
            for (path, inode) in &disk.names {
                if is_child(path) {
                    disk.synced_names.insert(path.clone(), *inode);
                }
                disk.synced_dirs
                    .extend(dirs_of(path).filter(|it| is_child(it)).map(PathBuf::from));
            }
            Ok(())
        })
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.change(|disk| {
            let inode = disk.names.remove(from).ok_or(ErrorKind::NotFound)?;
            disk.names.insert(to.into(), inode);
            Ok(())
        })
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.change(|disk| {
            disk.names.remove(path);
            for dir in dirs_of(path) {
                if !disk.names.keys().any(|path| path.starts_with(dir)) {
                    disk.synced_dirs.remove(dir);
                }
            }
            Ok(())
        })
    }
}
