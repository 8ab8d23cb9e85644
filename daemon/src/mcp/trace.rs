//! Passes a server's messages to whoever runs `clarvis mcp trace`. Nothing is kept.

use std::sync::{Arc, OnceLock};
use std::time::SystemTime;

use tokio::sync::broadcast;

use crate::secret::Redactor;

/// How much of one message a reader gets.
const MAX_MESSAGE: usize = 64 << 10;
/// How many messages a reader may fall behind before it misses some.
const CAPACITY: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    ToServer,
    FromServer,
}

pub struct TracedMessage {
    pub time: SystemTime,
    pub direction: Direction,
    /// The start of the message, as it travelled. The reader must redact it.
    pub bytes: Vec<u8>,
    pub is_cut: bool,
    /// Knows the secrets of the connection that carried it.
    pub redactor: Arc<Redactor>,
}

/// One server's messages, over all of its connections.
#[derive(Default)]
pub struct Trace(OnceLock<broadcast::Sender<Arc<TracedMessage>>>);

impl Trace {
    /// Whether anybody reads. Ask before putting a message together for [`Trace::record`].
    pub fn is_active(&self) -> bool {
        self.0.get().is_some_and(|readers| readers.receiver_count() > 0)
    }

    /// Never waits, and does nothing unless somebody reads.
    pub fn record(&self, direction: Direction, message: &[u8], redactor: &Arc<Redactor>) {
        let Some(readers) = self.0.get().filter(|_| self.is_active()) else { return };
        let _ = readers.send(Arc::new(TracedMessage {
            time: SystemTime::now(),
            direction,
            bytes: message[..message.len().min(MAX_MESSAGE)].to_vec(),
            is_cut: message.len() > MAX_MESSAGE,
            redactor: redactor.clone(),
        }));
    }

    pub fn subscribe(&self) -> broadcast::Receiver<Arc<TracedMessage>> {
        self.0.get_or_init(|| broadcast::Sender::new(CAPACITY)).subscribe()
    }
}
