//! The files that are built into the binary.

use axum::extract::Path;
use axum::extract::rejection::PathRejection;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{Html, IntoResponse};

use crate::error::{ApiError, JSON};

pub(crate) const DESCRIPTION: &str = include_str!("../openapi.json");

macro_rules! files {
    ($($kind:literal: $($name:literal),+;)+) => {
        [$($(($name, $kind, include_str!(concat!("../page/src/", $name))),)+)+]
    };
}

/// Each one's name, media type and text.
const FILES: &[(&str, &str, &str)] = &files! {
    "text/javascript; charset=utf-8":
        "address.js", "api.js", "charts.js", "diff.js", "dom.js", "events.js", "explain.js", "exposure.js", "facts.js",
        "filters.js", "history.js", "main.js", "package.js", "row.js", "search.js", "status.js", "time.js";
    "text/css; charset=utf-8": "diff.css", "layout.css", "parts.css", "rows.css";
    "image/svg+xml": "icon.svg";
};

pub(crate) fn not_found() -> ApiError {
    ApiError::new(StatusCode::NOT_FOUND, "there is no such route; /openapi.json lists them")
}

pub(crate) async fn index() -> Html<&'static str> {
    Html(include_str!("../page/src/index.html"))
}

pub(crate) async fn file(wanted: Result<Path<String>, PathRejection>) -> Result<impl IntoResponse, ApiError> {
    let Path(wanted) = wanted.map_err(|_| not_found())?;
    let &(_, kind, text) = FILES.iter().find(|(name, ..)| *name == wanted).ok_or_else(not_found)?;
    Ok(([(CONTENT_TYPE, kind)], text))
}

pub(crate) async fn description() -> impl IntoResponse {
    ([(CONTENT_TYPE, JSON)], DESCRIPTION)
}
