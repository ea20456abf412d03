use parking_lot::Mutex;
use tokio::sync::mpsc;

/// A broadcast that loses nothing. It has no bound of its own, so it is only for what is bounded
/// elsewhere, as runs are by their queues.
pub struct Subscribers<T>(Mutex<Vec<mpsc::UnboundedSender<T>>>);

impl<T> Subscribers<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    pub fn add(&self) -> mpsc::UnboundedReceiver<T> {
        let (sender, receiver) = mpsc::unbounded_channel();
        self.0.lock().push(sender);
        receiver
    }

    /// Each subscriber gets a value of its own from `make`.
    pub fn send(&self, make: impl Fn() -> T) {
        self.0.lock().retain(|subscriber| subscriber.send(make()).is_ok());
    }

    pub fn close(&self) {
        self.0.lock().clear();
    }
}
