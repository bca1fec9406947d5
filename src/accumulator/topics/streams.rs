//! Adding streams within their limit, and forgetting idle ones.
//!
//! Every idle stream has been reported by its gate. So the oldest reports say which to forget, and a
//! refusal at the limit scans nothing.
#![forbid(unsafe_code)]

use super::table::{self, Core, Editor, TopicEntry};
use crate::accumulator::designs::Queue;
use crate::accumulator::format::Bounds;
use crate::error::{Error, ErrorKind, Result};
use crate::sync::Arc;

impl<Q: Queue> Core<Q> {
    /// The stream of this name, which is added if it is new. It has one more keeper, for the caller
    /// to remove.
    pub(crate) fn keep_stream(&self, name: &str, bounds: Bounds) -> Result<Arc<TopicEntry<Q>>> {
        let limits = self.stream_limits.expect("only a batcher has streams");
        let mut editor = self.editor.lock();
        if editor.closed {
            return Err(table::closed());
        }
        if let Some(known) = self.find(name) {
            // Nothing is retired without the lock.
            known.gate.add_keeper();
            return Ok(known);
        }
        self.forget_idle(&mut editor, limits.most.saturating_sub(1));
        if editor.topics >= limits.most {
            let message = format!(
                "stream {name:?} cannot be added: {} have items or writers, which is the limit (streams)",
                limits.most
            );
            return Err(Error::new(ErrorKind::TooManyStreams, message));
        }
        let stream = self.new_topic(name, Some(bounds));
        stream.gate.add_keeper();
        self.publish(&mut editor, &stream);
        Ok(stream)
    }

    /// Forgets those beyond the number that are kept.
    #[inline]
    pub(crate) fn forget_idle_streams(&self) {
        if !self.hub.idle_streams.is_empty() {
            self.forget_idle(&mut self.editor.lock(), usize::MAX);
        }
    }

    pub(crate) fn stream_count(&self) -> usize {
        self.forget_idle_streams();
        self.editor.lock().topics
    }

    fn forget_idle(&self, editor: &mut Editor, most_streams: usize) {
        let most_idle = self.stream_limits.map_or(0, |limits| limits.most_idle);
        let mut reported = self.hub.idle_streams.take_all();
        (editor.idle).extend(std::iter::from_fn(|| Some(reported.pop()?.value)));
        while (editor.idle.len() > most_idle || editor.topics > most_streams)
            && let Some(name) = editor.idle.pop_front()
        {
            if let Some(stream) = self.find(&name).filter(|it| it.gate.retire_if_idle()) {
                self.remove(editor, &stream);
            }
        }
    }
}
