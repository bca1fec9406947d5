//! The file operations that the spool needs, so that tests can run it on a disk that fails.

mod files;
#[cfg(all(test, feature = "testing"))]
mod memory;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

pub(super) use files::Files;
#[cfg(all(test, feature = "testing"))]
pub(crate) use memory::MemoryDisk;

/// Bytes of a file, in the page cache and ready for `sendfile`.
#[derive(Clone, Debug)]
pub(crate) struct FileRange {
    /// Shared with the spool's thread, which moves its cursor: always give a position.
    #[cfg_attr(
        not(target_os = "linux"),
        expect(dead_code, reason = "only sendfile reads it")
    )]
    pub file: Arc<File>,
    pub position: u64,
    pub len: usize,
}

#[derive(Debug)]
pub(crate) struct DirEntry {
    pub name: String,
    pub is_dir: bool,
    pub len: u64,
}

/// Paths are relative to the spool's directory. An error's message names the file.
pub(crate) trait Disk: Send {
    /// The files and directories in `dir`; none if it does not exist.
    fn list(&mut self, dir: &Path) -> io::Result<Vec<DirEntry>>;

    /// Makes an empty file, and any directories that lead to it.
    fn create(&mut self, path: &Path) -> io::Result<()>;

    /// After an error, any prefix of `parts` may have been written.
    fn write(&mut self, path: &Path, position: u64, parts: &[&[u8]]) -> io::Result<()>;

    /// Gives fewer than `len` bytes if the file ends sooner, and none if it does not exist.
    fn read(&mut self, path: &Path, position: u64, len: usize) -> io::Result<Vec<u8>>;

    /// Starts to take bytes that have just been written to the disk, without waiting for that.
    fn write_behind(&mut self, _path: &Path, _position: u64, _len: u64) {}

    /// Starts to bring bytes into the page cache.
    fn read_ahead(&mut self, _path: &Path, _position: u64, _len: u64) {}

    /// Brings bytes into the page cache and hands out the file, or says to `read` them instead.
    fn lend(&mut self, _path: &Path, _position: u64, _len: usize) -> Option<FileRange> {
        None
    }

    fn truncate(&mut self, path: &Path, len: u64) -> io::Result<()>;

    fn sync(&mut self, path: &Path) -> io::Result<()>;

    /// Makes the names in `dir` survive a power cut. One that is gone has none.
    fn sync_dir(&mut self, dir: &Path) -> io::Result<()>;

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()>;

    /// Removes a file, if it exists, and the directories that this leaves empty.
    fn remove(&mut self, path: &Path) -> io::Result<()>;

    /// Gives a file new contents, all at once and durably.
    fn replace(&mut self, path: &Path, contents: &[u8]) -> io::Result<()> {
        let draft = path.with_extension("new");
        let result = (self.create(&draft))
            .and_then(|()| self.write(&draft, 0, &[contents]))
            .and_then(|()| self.sync(&draft))
            .and_then(|()| self.rename(&draft, path));
        if result.is_err() {
            drop(self.remove(&draft));
        }
        result?;
        path.ancestors()
            .skip(1)
            .try_for_each(|dir| self.sync_dir(dir))
    }
}
