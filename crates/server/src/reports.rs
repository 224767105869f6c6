//! The routes that only pass on what the follower reports.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use npmtail_model::event::EventKind;
use npmtail_model::names::split_spec;
use npmtail_model::signals::Signal;
use npmtail_pipeline::health::Health;
use npmtail_pipeline::operate::{Explanation, OperateError, Status};
use npmtail_ports::PortResult;
use serde_json::{Value, json};
use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::error::{ApiError, json};
use crate::routes::App;
use crate::{Measurements, public};

#[derive(Default)]
pub(crate) struct Reports {
    health: Recent<Health>,
    status: Recent<Result<Status, OperateError>>,
    measurements: Recent<PortResult<Measurements>>,
    charts: Recent<PortResult<Value>>,
}

/// This route needs no token, so it gives only the causes and no details.
pub(crate) async fn healthz(State(app): State<Arc<App>>) -> Response {
    let health = app.reports.health.or(app.source.health()).await;
    let causes = Vec::from_iter(health.problems.iter().map(|problem| problem.cause));
    let code = if health.is_healthy() { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
    (code, json(&json!({ "healthy": health.is_healthy(), "causes": causes }))).into_response()
}

pub(crate) async fn status(State(app): State<Arc<App>>) -> Result<Response, ApiError> {
    let status = app.reports.status.or(app.source.status()).await?;
    Ok(if app.access.is_public() { json(&public::status(&status)) } else { json(&status) })
}

pub(crate) async fn metrics(State(app): State<Arc<App>>) -> Result<Response, ApiError> {
    let all = app.reports.measurements.or(app.source.measurements()).await?;
    if app.access.is_public() { public::measurements(all).reply() } else { all.reply() }
}

pub(crate) async fn explain(
    State(app): State<Arc<App>>,
    spec: Result<Path<String>, PathRejection>,
) -> Result<Response, ApiError> {
    let Path(spec) = spec.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    let (name, version) = split_spec(&spec);
    // The rest of the state would tell which names are watched, and why one is denied.
    let explanation = match app.access.is_public() {
        true => Explanation::from_log_alone(&*app.tail.log, name, version).await?,
        false => app.source.explain(name, version).await?,
    };
    Ok(json(&explanation))
}

pub(crate) async fn overview(State(app): State<Arc<App>>) -> Result<Response, ApiError> {
    let now = app.clock.now();
    let charts = async { app.source.activity().charts(now, &*app.source).await };
    let is_public = app.access.is_public();
    Ok(json(&json!({
        "version": env!("CARGO_PKG_VERSION"),
        "now": now,
        "isPublic": is_public,
        "watches": !is_public && app.source.watched_names().is_some(),
        "kinds": if is_public { &public::KINDS[..] } else { &EventKind::ALL[..] },
        "signals": if is_public { &public::SIGNALS[..] } else { &Signal::ALL[..] },
        "history": app.reports.charts.or(charts).await?,
    })))
}

/// An answer that is shared for a moment, since working it out takes the follower's turn at the state.
/// It holds the answer, and when the answer becomes too old.
pub(crate) struct Recent<T>(Mutex<Option<(Instant, T)>>);

impl<T> Default for Recent<T> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<T: Clone> Recent<T> {
    const AT_LEAST: Duration = Duration::from_millis(100);
    const AT_MOST: Duration = Duration::from_secs(2);

    pub async fn or(&self, fresh: impl Future<Output = T>) -> T {
        let mut last = self.0.lock().await;
        if let Some((until, answer)) = &*last
            && Instant::now() < *until
        {
            return answer.clone();
        }
        let began = Instant::now();
        let answer = fresh.await;
        // A slow answer is shared for longer, so that clients get about a tenth of the state's time at most.
        let life = (began.elapsed() * 10).clamp(Self::AT_LEAST, Self::AT_MOST);
        *last = Some((Instant::now() + life, answer.clone()));
        answer
    }
}
