//! Every error is JSON, with a sentence that names the cause.

use axum::http::header::{CONTENT_TYPE, RETRY_AFTER, WWW_AUTHENTICATE};
use axum::http::{HeaderValue, StatusCode};
use axum::response::{IntoResponse, Response};
use npmtail_log::{Bounds, LogError};
use npmtail_model::text::json_line;
use npmtail_pipeline::operate::OperateError;
use npmtail_ports::PortError;
use serde::Serialize;

pub(crate) const JSON: &str = "application/json";

/// Unlike axum's `Json`, this escapes what would steer the terminal of someone who uses curl.
pub(crate) fn json(value: &impl Serialize) -> Response {
    ([(CONTENT_TYPE, JSON)], json_line(value) + "\n").into_response()
}

#[derive(Debug, Serialize)]
pub(crate) struct ApiError {
    #[serde(skip)]
    status: StatusCode,
    error: String,
    #[serde(flatten)]
    held: Option<Box<Bounds>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    resume: Option<u64>,
}

impl ApiError {
    pub fn new(status: StatusCode, error: impl Into<String>) -> Self {
        Self { status, error: error.into(), held: None, resume: None }
    }

    pub fn private(what: &str) -> Self {
        Self::new(StatusCode::FORBIDDEN, format!("a --public server keeps {what} private"))
    }

    pub fn bad_request(error: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, error)
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, json(&self)).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::UNAUTHORIZED => Some((WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            StatusCode::SERVICE_UNAVAILABLE => Some((RETRY_AFTER, HeaderValue::from_static("5"))),
            _ => None,
        });
        response
    }
}

/// The error's text can name our files, so it goes to our own log and not to the client.
impl From<PortError> for ApiError {
    fn from(error: PortError) -> Self {
        tracing::warn!("cannot answer a request: {error}");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "cannot read the state; the follower's stderr says why")
    }
}

impl From<LogError> for ApiError {
    fn from(error: LogError) -> Self {
        match error {
            LogError::Gone { message, held, resume } => {
                Self { held: Some(held), resume: Some(resume), ..Self::new(StatusCode::GONE, message) }
            }
            LogError::Port(error) => error.into(),
        }
    }
}

impl From<OperateError> for ApiError {
    fn from(error: OperateError) -> Self {
        match error {
            OperateError::Port(error) => error.into(),
            OperateError::BadName(_) | OperateError::BadSpec(_) => Self::bad_request(error.to_string()),
            _ => Self::new(StatusCode::SERVICE_UNAVAILABLE, error.to_string()),
        }
    }
}
