//! `/events`. Events are passed on as the text that was logged.

use std::sync::Arc;

use axum::Extension;
use axum::extract::{Query, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use npmtail_log::{LogError, Page, Start};
use npmtail_model::text::json_line;
use tokio::time::{Instant, timeout_at};

use crate::connections::Connection;
use crate::error::{ApiError, JSON};
use crate::memory::{Allowance, holding};
use crate::query::{PAGE_PARAMETERS, ReadRequest};
use crate::reader::Reader;
use crate::routes::App;

pub(crate) async fn page(
    State(app): State<Arc<App>>,
    Extension(connection): Extension<Connection>,
    Query(pairs): Query<Vec<(String, String)>>,
) -> Result<Response, ApiError> {
    let asked = ReadRequest::parse(pairs, &PAGE_PARAMETERS, Start::Oldest, &app)?;
    let place = app.tail.admit(&connection)?;
    let (Page { log, events, next, more }, allowance) = match asked.wait.is_zero() {
        true => app.tail.read_in_turn(&asked.query).await?,
        false => wait_for_page(&app, asked).await?,
    };
    let logged = json_line(&Vec::from_iter(events.iter().map(|event| event.at)));
    let events = Vec::from_iter(events.iter().map(|event| event.json.as_str())).join(",");
    let rest =
        format!("],\"logged\":{logged},\"next\":{next},\"more\":{more},\"log\":{}}}\n", json_line(&log));
    let body = ["{\"events\":[", &events, &rest].concat();
    Ok(([(CONTENT_TYPE, JSON)], holding(body, (allowance, place))).into_response())
}

async fn wait_for_page(app: &App, asked: ReadRequest) -> Result<(Page, Allowance), LogError> {
    let until = Instant::now() + asked.wait;
    let (mut reader, mut page, mut allowance) =
        Reader::open(app.tail.clone(), app.clock.clone(), asked.query).await?;
    while page.events.is_empty() && !page.more && !reader.is_finished {
        drop(allowance);
        let live = timeout_at(until, reader.take_live(|event| page.events.push(event.clone()))).await;
        let Ok(taken) = live else { return Ok((page, Allowance::default())) };
        allowance = taken;
        page.next = reader.next;
        page.more = reader.is_behind;
        if page.events.is_empty() && reader.is_behind {
            drop(allowance);
            (page, allowance) = reader.catch_up().await?;
        }
    }
    Ok((page, allowance))
}
