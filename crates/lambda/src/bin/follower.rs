//! One run of the follower for each invocation.

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use npmtail_core::follower::{Follower, FollowerPorts, FollowerSettings, Mode, RunReport};
use npmtail_core::time::MINUTE;
use npmtail_lambda::{settings, start};
use npmtail_runtime::SystemClock;
use serde::de::IgnoredAny;
use serde_json::json;

/// For the last save: enough for one try that times out and a second. Nothing is polled in this time.
const MARGIN: Duration = Duration::from_secs(15);

fn main() -> ExitCode {
    start(async |function| {
        let once = settings::optional("NPMTAIL_ONCE")?.unwrap_or(false);
        let defaults = FollowerSettings::default();
        let settings = FollowerSettings {
            since: settings::optional("NPMTAIL_SINCE")?.unwrap_or_default(),
            published_after: settings::published_after()?,
            globs: settings::globs()?,
            profile: settings::profile()?,
            wanted: settings::wanted()?,
            window: settings::duration("NPMTAIL_WINDOW", defaults.window)?,
            poll_interval: settings::duration("NPMTAIL_POLL_INTERVAL", defaults.poll_interval)?,
            // The schedule's period, whatever the poll interval: no run starts until the next is due.
            run_period: Some(MINUTE * 5),
            save_every: MINUTE,
            ..defaults
        };
        let ports = FollowerPorts {
            feed: function.feed()?,
            store: function.state()?,
            queue: function.queue("NPMTAIL_QUEUE_URL")?,
            metrics: function.metrics.clone(),
            clock: Arc::new(SystemClock),
            watch_list: None,
        };
        let (follower, mode) =
            (Follower::new(ports, settings), if once { Mode::Once } else { Mode::Polling });
        let serving = function.serve(async |_: IgnoredAny, invocation| {
            let deadline = invocation.deadline(MARGIN.min(invocation.allowed / 4));
            let RunReport { queued, late, position } = follower.run(mode, &deadline).await?;
            tracing::info!(queued, late, position, "the run is over");
            Ok(json!({ "queued": queued, "late": late, "position": position }))
        });
        serving.await
    })
}
