//! The frames that wait to be written to one client.

use tokio_tungstenite::tungstenite::Bytes;

/// A frame's text in pieces, so that all clients can share one copy of an event's payload.
pub type Pieces = Vec<Bytes>;

#[derive(Default)]
pub struct Outgoing {
    frames: Vec<Pieces>,
    bytes: usize,
    /// How many frames have left the queue.
    taken: usize,
    events: u64,
}

/// A place among all the frames of a connection.
#[derive(Clone, Copy)]
pub struct Place(usize);

impl Outgoing {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn end(&self) -> Place {
        Place(self.taken + self.frames.len())
    }

    pub fn insert(&mut self, Place(place): Place, frame: Pieces) {
        self.bytes += frame.iter().map(Bytes::len).sum::<usize>();
        self.frames.insert(place.saturating_sub(self.taken).min(self.frames.len()), frame);
    }

    pub fn push_event(&mut self, name: &'static str, payload: Bytes) {
        self.events += 1;
        let head = format!(r#"{{"type":"event","event":"{name}","payload":"#);
        let tail = format!(r#","seq":{}}}"#, self.events);
        self.insert(self.end(), vec![head.into(), payload, tail.into()]);
    }

    pub fn take(&mut self) -> Vec<Pieces> {
        self.bytes = 0;
        self.taken += self.frames.len();
        std::mem::take(&mut self.frames)
    }
}
