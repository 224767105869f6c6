//! `/diff`: what a release changed in its files, from the tarballs that the follower has kept.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, State};
use axum::response::Response;
use npmtail_inspect::Patch;
use npmtail_model::names::split_spec;
use serde::Serialize;

use crate::error::{ApiError, json};
use crate::routes::App;

#[derive(Default, Serialize)]
pub struct Diff {
    /// `None` if the release is compared with nothing.
    pub previous: Option<String>,
    #[serde(flatten)]
    pub patch: Patch,
}

#[derive(Serialize)]
struct Reply<'a> {
    name: &'a str,
    version: &'a str,
    kept: bool,
    #[serde(flatten)]
    diff: Diff,
}

/// It never asks npm, so no client can spend the follower's requests.
pub(crate) async fn answer(
    State(app): State<Arc<App>>,
    spec: Result<Path<String>, PathRejection>,
) -> Result<Response, ApiError> {
    let Path(spec) = spec.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    let (name, Some(version)) = split_spec(&spec) else {
        return Err(ApiError::bad_request("name a release, as NAME@VERSION"));
    };
    let diff = app.source.diff(name, version).await?;
    Ok(json(&Reply { name, version, kept: diff.is_some(), diff: diff.unwrap_or_default() }))
}
