//! The bytes of certificates or keys, and where they came from.

use std::path::{self, Path, PathBuf};
use std::sync::Arc;
use std::{fmt, fs, io};

use crate::config::file::read_file;
use crate::config::setting::Given;
use crate::config::{Secret, invalid};
use crate::error::Result;

/// Debian's `/etc/ssl/certs` comes to under 1 MiB.
const MAX_FOLDER_LEN: usize = 16 << 20;

/// It displays as the setting and file that it came from, and never shows its bytes.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Source {
    origin: String,
    /// `None` for text, and for a pipe, which can be read only once.
    path: Option<PathBuf>,
    bytes: Arc<[u8]>,
}

impl Source {
    pub(super) fn text(text: &Given<Secret>) -> Self {
        Self {
            origin: text.key.to_owned(),
            path: None,
            bytes: text.value.expose().as_bytes().into(),
        }
    }

    pub(super) fn file(location: &Given<PathBuf>) -> Result<Self> {
        let path = &location.value;
        if path.to_string_lossy().contains("-----") {
            let key = location.key;
            return Err(invalid(format!("{key} takes a file's name, not PEM text")));
        }
        let origin = location.to_string();
        Ok(Self {
            bytes: read(&origin, path)?,
            // The process may change its directory later.
            path: (path::absolute(path).ok()).filter(|path| path.is_file() || path.is_dir()),
            origin,
        })
    }

    #[cfg(feature = "tls")]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// What the same place holds now.
    #[cfg(feature = "tls")]
    pub(crate) fn reread(&self) -> Result<Self> {
        let mut now = self.clone();
        if let Some(path) = &self.path {
            now.bytes = read(&self.origin, path)?;
        }
        Ok(now)
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.origin)
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.origin.fmt(f)
    }
}

fn read(origin: &str, path: &Path) -> Result<Arc<[u8]>> {
    let bytes = match path.is_dir() {
        true => read_certificates_in(path),
        false => read_file(path),
    };
    (bytes.map(Arc::from))
        .map_err(|cause| invalid(format!("{origin} cannot be read: {cause}")).with_source(cause))
}

/// librdkafka takes a directory such as `/etc/ssl/certs`, which holds other things too.
fn read_certificates_in(dir: &Path) -> io::Result<Vec<u8>> {
    let entries = fs::read_dir(dir)?.map(|entry| Ok(entry?.path()));
    let mut paths = entries.collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let mut all = Vec::new();
    for path in paths.iter().filter(|path| path.is_file()) {
        let bytes = read_file(path).unwrap_or_default();
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains("CERTIFICATE-----") {
            all.extend(text.bytes().chain(*b"\n"));
        }
        if all.len() > MAX_FOLDER_LEN {
            let limit = MAX_FOLDER_LEN >> 20;
            return Err(io::Error::other(format!("it holds more than {limit} MiB")));
        }
    }
    Ok(all)
}
