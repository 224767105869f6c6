//! Events as JSON Lines on stdout, a pipe or a device.

use std::io::Write;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use npmtail_core::event::Delivery;
use npmtail_core::locked;
use npmtail_core::ports::{Handover, PortError, Sink};

use crate::io_failure;

pub struct StreamSink {
    out: Arc<Mutex<dyn Write + Send>>,
    label: PathBuf,
}

impl StreamSink {
    /// `out` must not buffer: a line counts as delivered once it is written.
    pub fn new(out: impl Write + Send + 'static, label: impl Into<PathBuf>) -> Self {
        Self { out: Arc::new(Mutex::new(out)), label: label.into() }
    }
}

#[async_trait]
impl Sink for StreamSink {
    async fn deliver(&self, deliveries: &[Delivery]) -> Handover {
        let lines: Vec<String> = deliveries.iter().map(|delivery| delivery.event.to_json() + "\n").collect();
        let out = self.out.clone();
        // A line at a time, so that a failure says exactly which ones went out.
        let write = move || {
            let mut out = locked(&out);
            lines
                .iter()
                .enumerate()
                .find_map(|(index, line)| out.write_all(line.as_bytes()).err().map(|error| (index, error)))
        };
        let (written, error) = match tokio::task::spawn_blocking(write).await {
            Ok(None) => (deliveries.len(), None),
            Ok(Some((written, error))) => (written, Some(io_failure("write to", &self.label, &error))),
            Err(error) => {
                (0, Some(PortError::Fatal(format!("cannot write to {}: {error}", self.label.display()))))
            }
        };
        Handover { accepted: (0..deliveries.len()).map(|index| index < written).collect(), error }
    }
}
