//! Carries on with whatever auditing is due.

use std::process::ExitCode;
use std::sync::Arc;

use npmtail_aws::SqsQueue;
use npmtail_core::auditor::{Auditor, AuditorPorts, AuditorSettings};
use npmtail_lambda::{settings, start};
use npmtail_runtime::SystemClock;
use serde::de::IgnoredAny;

fn main() -> ExitCode {
    start(async |function| {
        let outbox: Option<String> = settings::optional("NPMTAIL_OUTBOX_QUEUE_URL")?;
        let ports = AuditorPorts {
            feed: function.feed()?,
            store: function.state()?,
            queue: function.queue("NPMTAIL_QUEUE_URL")?,
            outbox: outbox.map(|url| Arc::new(SqsQueue::new(&function.aws, &url)) as _),
            records: function.records()?,
            metrics: function.metrics.clone(),
            clock: Arc::new(SystemClock),
        };
        let auditor = Auditor::new(ports, AuditorSettings::default());
        let serving = function.serve(async |_: IgnoredAny, invocation| {
            Ok(auditor.run_due(&invocation.deadline(invocation.allowed / 10)).await?)
        });
        serving.await
    })
}
