//! The untyped ways to set things: keys by name, and properties files.

use std::path::Path;

use super::ConfigBuilder;
use crate::config::file::read_file;
use crate::config::quote;

impl ConfigBuilder {
    /// Sets one setting by its Java or librdkafka name. An empty value restores the default, but
    /// is an error in `transactional.id`, `security.protocol` and Java's keys for stores and logins.
    ///
    /// A key that is not a producer's is passed over, with a [warning](crate::Config::warnings).
    /// One that looks misspelt, or asks for something unsupported, makes [`build`](Self::build) fail.
    pub fn set(mut self, key: impl AsRef<str>, value: impl Into<String>) -> Self {
        (self.by_name).set(&mut self.options, key.as_ref().trim(), value.into());
        self
    }

    /// [Sets](Self::set) each pair, in order.
    ///
    /// ```
    /// let pairs = [("bootstrap.servers", "localhost:9092"), ("linger.ms", "20")];
    /// let config = batchwright::Config::builder().set_all(pairs).build()?;
    /// # Ok::<(), batchwright::Error>(())
    /// ```
    pub fn set_all<K: AsRef<str>, V: Into<String>>(
        self,
        pairs: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        pairs
            .into_iter()
            .fold(self, |builder, (key, value)| builder.set(key, value))
    }

    /// [Sets](Self::set) everything in a Java properties file, such as `client.properties`.
    ///
    /// The file is UTF-8, or UTF-16 with a byte-order mark. Spaces at the end of a line are dropped.
    pub fn properties_file(mut self, path: impl AsRef<Path>) -> Self {
        // No password is swapped with this name, so a lone word may be shown too.
        let origin = match quote::id(&path.as_ref().to_string_lossy()) {
            quote::HIDDEN => quote::path(path.as_ref()),
            name => name.to_owned(),
        };
        match read_file(path.as_ref()) {
            Ok(bytes) => (self.by_name).load(&mut self.options, &origin, &bytes),
            Err(cause) => self
                .by_name
                .refuse(format!("cannot read the settings file {origin}: {cause}")),
        }
        self
    }

    /// [Sets](Self::set) everything in the text of a Java properties file.
    pub fn properties(mut self, text: &str) -> Self {
        (self.by_name).load(&mut self.options, "properties", text.as_bytes());
        self
    }
}
