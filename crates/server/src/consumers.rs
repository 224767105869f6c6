//! `/consumers/NAME`, where a consumer that reads through the server reports its place. It is the server's only write.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use npmtail_log::{Cursor, MAX_REMOTE_CONSUMERS, parse_consumer_name};

use crate::error::ApiError;
use crate::query::{Parameters, invalid};
use crate::routes::App;

type Name = Result<Path<String>, PathRejection>;

pub(crate) async fn report(
    State(app): State<Arc<App>>,
    name: Name,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Result<StatusCode, ApiError> {
    let name = checked_name(&app, name)?;
    let given = Parameters::new(&pairs, &["log", "offset"])?;
    let log = given.one("log", |text| Ok(text.to_owned()))?;
    let offset = given.one("offset", |text| text.parse().map_err(|_| "write an offset".into()))?;
    let (log, offset) = log.zip(offset).ok_or_else(|| ApiError::bad_request("give both log and offset"))?;
    if app.source.save_consumer(&name, Cursor { log, offset }).await? {
        return Ok(StatusCode::NO_CONTENT);
    }
    let message = format!(
        "the server already knows its limit of {MAX_REMOTE_CONSUMERS} consumers. `npmtail status` lists them, and \
         `npmtail events --drop-consumer NAME` drops one"
    );
    Err(ApiError::new(StatusCode::CONFLICT, message))
}

pub(crate) async fn forget(State(app): State<Arc<App>>, name: Name) -> Result<StatusCode, ApiError> {
    app.source.forget_consumer(&checked_name(&app, name)?).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// A place holds back pruning, and so could fill the disk. That is why an anonymous client may not set one.
fn checked_name(app: &App, name: Name) -> Result<String, ApiError> {
    if !app.access.has_tokens() {
        let message =
            "this server has no NPMTAIL_TOKEN, and takes no consumer's place from an anonymous client";
        return Err(ApiError::new(StatusCode::FORBIDDEN, message));
    }
    let Path(name) = name.map_err(|rejection| ApiError::bad_request(rejection.body_text()))?;
    parse_consumer_name(&name).map_err(|why| invalid("the consumer's name", &name, &why))
}
