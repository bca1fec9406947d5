//! The real file system, with private files and a bounded number of them open.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, IoSlice, Read, Seek, SeekFrom, Write};
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{DirEntry, Disk};
use crate::spool::layout::LOCK;

/// As many again may be lent out.
const MAX_OPEN_FILES: usize = 64;
/// The share of the process's limit that those may be.
#[cfg(unix)]
const OPEN_FILES_DIVISOR: u64 = 16;
/// The most that is allocated for a read before the file shows that it has more.
const MAX_READ_GUESS: usize = 2 << 20;

#[derive(Debug)]
pub(in crate::spool) struct Files {
    root: PathBuf,
    /// Held by the one writer. Without it, files are opened for reading only.
    lock: Option<File>,
    open: HashMap<PathBuf, Arc<File>>,
    max_open: usize,
    #[cfg(target_os = "linux")]
    lender: lending::Lender,
}

impl Files {
    pub fn read_only(root: &Path) -> io::Result<Self> {
        Ok(Self {
            root: naming(root, std::path::absolute(root))?,
            lock: None,
            open: HashMap::new(),
            max_open: max_open_files(),
            #[cfg(target_os = "linux")]
            lender: lending::Lender::default(),
        })
    }

    /// Creates `root` if need be, and takes it for this process.
    pub fn lock(root: &Path) -> io::Result<Self> {
        let mut files = Self::read_only(root)?;
        let new_dirs = files.root.ancestors().take_while(|it| !it.exists()).count();
        naming(root, private_dirs().create(root))?;
        for parent in files.root.ancestors().skip(1).take(new_dirs) {
            naming(parent, sync_dir(parent))?;
        }
        let path = files.root.join(LOCK);
        let lock = naming(&path, private_file().write(true).create(true).open(&path))?;
        let taken = lock.try_lock().map_err(|cause| match cause {
            TryLockError::WouldBlock => io::Error::other("in use by another producer"),
            TryLockError::Error(cause) => cause,
        });
        naming(root, taken)?;
        files.lock = Some(lock);
        Ok(files)
    }

    fn file(&mut self, path: &Path) -> io::Result<Arc<File>> {
        if let Some(file) = self.open.get(path) {
            return Ok(file.clone());
        }
        if self.open.len() >= self.max_open {
            // Partitions take turns, so no order of eviction would do better.
            self.open.clear();
        }
        let file = (private_file().write(self.lock.is_some())).open(self.root.join(path))?;
        Ok(self.open.entry(path.into()).or_insert(file.into()).clone())
    }

    fn with<T>(&mut self, path: &Path, act: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let result = self.file(path).and_then(|file| act(&file));
        result.or_else(|cause| naming(&self.root.join(path), Err(cause)))
    }
}

impl Drop for Files {
    /// Closing is not enough: a child that is between fork and exec shares the lock.
    fn drop(&mut self) {
        drop(self.lock.as_ref().map(File::unlock));
    }
}

impl Disk for Files {
    fn list(&mut self, dir: &Path) -> io::Result<Vec<DirEntry>> {
        let dir = self.root.join(dir);
        let mut entries = Vec::new();
        for entry in naming(&dir, if_there(fs::read_dir(&dir)))?
            .into_iter()
            .flatten()
        {
            let entry = naming(&dir, entry)?;
            if let Some(about) = naming(&dir, if_there(entry.metadata()))?
                && (about.is_dir() || about.is_file())
                && let Ok(name) = entry.file_name().into_string()
            {
                let (is_dir, len) = (about.is_dir(), about.len());
                entries.push(DirEntry { name, is_dir, len });
            }
        }
        Ok(entries)
    }

    fn create(&mut self, path: &Path) -> io::Result<()> {
        self.open.remove(path);
        let mut full = self.root.clone();
        for dir in path.parent().into_iter().flatten() {
            full.push(dir);
            naming(&full, private_dirs().create(&full))?;
            if naming(&full, fs::symlink_metadata(&full))?.is_symlink() {
                return naming(&full, Err(io::Error::other("is a symbolic link")));
            }
        }
        let full = self.root.join(path);
        naming(&full, if_there(fs::remove_file(&full)))?;
        naming(
            &full,
            private_file().write(true).create_new(true).open(&full),
        )
        .map(drop)
    }

    fn write(&mut self, path: &Path, position: u64, parts: &[&[u8]]) -> io::Result<()> {
        let parts = parts.iter().filter(|part| !part.is_empty());
        let mut slices: Vec<_> = parts.map(|part| IoSlice::new(part)).collect();
        self.with(path, |mut file| {
            file.seek(SeekFrom::Start(position))?;
            let mut rest = &mut slices[..];
            while !rest.is_empty() {
                match file.write_vectored(rest) {
                    Ok(0) => return Err(ErrorKind::WriteZero.into()),
                    Ok(written) => IoSlice::advance_slices(&mut rest, written),
                    Err(cause) if cause.kind() == ErrorKind::Interrupted => {}
                    Err(cause) => return Err(cause),
                }
            }
            Ok(())
        })
    }

    fn read(&mut self, path: &Path, position: u64, len: usize) -> io::Result<Vec<u8>> {
        let result = self.with(path, |mut file| {
            let mut bytes = Vec::with_capacity(len.min(MAX_READ_GUESS));
            file.seek(SeekFrom::Start(position))?;
            file.take(len as u64).read_to_end(&mut bytes)?;
            Ok(bytes)
        });
        if_there(result).map(Option::unwrap_or_default)
    }

    #[cfg(target_os = "linux")]
    fn write_behind(&mut self, path: &Path, position: u64, len: u64) {
        use rustix::fs::{Advice, fadvise};
        // On dirty pages this starts the write and evicts nothing. The sync meets any real error.
        if let Ok(file) = self.file(path) {
            let _ = fadvise(file, position, len.try_into().ok(), Advice::DontNeed);
        }
    }

    #[cfg(target_os = "linux")]
    fn read_ahead(&mut self, path: &Path, position: u64, len: u64) {
        use rustix::fs::{Advice, fadvise};
        // Only advice: the read that follows meets any real error.
        if let Ok(file) = self.file(path) {
            let _ = fadvise(file, position, len.try_into().ok(), Advice::WillNeed);
        }
    }

    #[cfg(target_os = "linux")]
    fn lend(&mut self, path: &Path, position: u64, len: usize) -> Option<super::FileRange> {
        let file = self.file(path).ok()?;
        self.lender.lend(file, position, len, self.max_open)
    }

    fn truncate(&mut self, path: &Path, len: u64) -> io::Result<()> {
        self.with(path, |file| file.set_len(len))
    }

    fn sync(&mut self, path: &Path) -> io::Result<()> {
        self.with(path, File::sync_data)
    }

    fn sync_dir(&mut self, dir: &Path) -> io::Result<()> {
        let dir = self.root.join(dir);
        naming(&dir, if_there(sync_dir(&dir))).map(drop)
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.open.retain(|path, _| path != from && path != to);
        let to = self.root.join(to);
        naming(&to, fs::rename(self.root.join(from), &to))
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        self.open.remove(path);
        let full = self.root.join(path);
        naming(&full, if_there(fs::remove_file(&full)))?;
        // This stops at the first directory that still holds something.
        let mut dirs = full.ancestors().skip(1).take_while(|dir| *dir != self.root);
        drop(dirs.try_for_each(fs::remove_dir));
        Ok(())
    }
}

fn max_open_files() -> usize {
    #[cfg(unix)]
    if let Some(limit) = rustix::process::getrlimit(rustix::process::Resource::Nofile).current {
        return (limit / OPEN_FILES_DIVISOR).clamp(1, MAX_OPEN_FILES as u64) as usize;
    }
    MAX_OPEN_FILES
}

fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.read(true);
    #[cfg(unix)]
    (options.mode(0o600)).custom_flags(rustix::fs::OFlags::NOFOLLOW.bits() as i32);
    options
}

fn private_dirs() -> DirBuilder {
    let mut builder = DirBuilder::new();
    builder.recursive(true);
    #[cfg(unix)]
    builder.mode(0o700);
    builder
}

/// Other systems cannot open a directory, and journal its entries themselves.
fn sync_dir(dir: &Path) -> io::Result<()> {
    if cfg!(unix) {
        File::open(dir)?.sync_all()
    } else {
        Ok(())
    }
}

fn naming<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|cause| io::Error::new(cause.kind(), format!("{}: {cause}", path.display())))
}

fn if_there<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

#[cfg(target_os = "linux")]
mod lending {
    use std::fs::File;
    use std::sync::{Arc, Weak};

    use crate::spool::FileRange;

    /// Counts the files that ranges keep open, since closing ours does not close those.
    #[derive(Debug, Default)]
    pub struct Lender {
        lent: Vec<Weak<File>>,
        null: Option<File>,
    }

    impl Lender {
        pub fn lend(
            &mut self,
            file: Arc<File>,
            position: u64,
            len: usize,
            max_lent: usize,
        ) -> Option<FileRange> {
            let handle = Arc::downgrade(&file);
            if !self.lent.iter().any(|lent| lent.ptr_eq(&handle)) {
                self.lent.retain(|lent| lent.strong_count() > 0);
                if self.lent.len() >= max_lent {
                    return None;
                }
                self.lent.push(handle);
            }
            if self.null.is_none() {
                self.null = File::options().write(true).open("/dev/null").ok();
            }
            // Sending to nowhere copies nothing, but waits for the pages as the real send would.
            let sent =
                rustix::fs::sendfile(self.null.as_ref()?, &file, Some(&mut { position }), len);
            (sent == Ok(len)).then_some(FileRange {
                file,
                position,
                len,
            })
        }
    }
}
