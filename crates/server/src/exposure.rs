//! `/exposure`. A long list comes in the body of a POST, which changes nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{Query, State};
use axum::response::Response;
use npmtail_lists::read_advisory;
use npmtail_model::time::parse_time_or_age;
use npmtail_pipeline::exposure::Question;
use tokio::time::timeout;

use crate::error::{ApiError, json};
use crate::query::Parameters;
use crate::routes::App;

const PARAMETERS: [&str; 3] = ["package", "signal", "from"];
/// This holds some 100,000 versions, and the largest advisories so far list a few thousand.
const MAX_LIST_BYTES: usize = 4_000_000;
const MAX_UPLOAD_TIME: Duration = Duration::from_secs(30);

pub(crate) async fn answer(
    State(app): State<Arc<App>>,
    Query(pairs): Query<Vec<(String, String)>>,
    body: Body,
) -> Result<Response, ApiError> {
    let now = app.clock.now();
    let given = Parameters::new(&pairs, &PARAMETERS)?;
    let mut question = Question {
        specs: given.list("package", str::parse)?,
        signals: given.list("signal", str::parse)?,
        from: given.one("from", |text| parse_time_or_age(text, now))?,
    };
    let Ok(Ok(list)) = timeout(MAX_UPLOAD_TIME, to_bytes(body, MAX_LIST_BYTES)).await else {
        return Err(ApiError::bad_request("the list must be at most 4 MB, and arrive within 30 s"));
    };
    if !list.is_empty() {
        let specs = read_advisory(&list, str::parse);
        question.specs.extend(specs.map_err(|error| ApiError::bad_request(format!("in the list, {error}")))?);
    }
    question.check(now).map_err(ApiError::bad_request)?;
    Ok(json(&app.source.exposure(&question).await?))
}
