//! The table of routes, and what is checked or added around each.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Request, State};
use axum::http::header::{
    ACCESS_CONTROL_ALLOW_HEADERS, ACCESS_CONTROL_ALLOW_ORIGIN, CACHE_CONTROL, CONTENT_SECURITY_POLICY,
    REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderValue, Method, StatusCode};
use axum::middleware::{Next, from_fn_with_state, map_request_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodRouter, any, get, put};
use npmtail_ports::{Clock, PortResult};
use tokio::sync::Mutex;

use crate::error::ApiError;
use crate::memory::{SMALL_REPLY_BYTES, holding};
use crate::reports::{self, Recent, Reports};
use crate::tail::Tail;
use crate::{Access, Measurements, Server, Source, consumers, diff, events, exposure, page, public, stream};

const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; \
                      require-trusted-types-for 'script'";

pub(crate) struct App {
    pub tail: Arc<Tail>,
    pub clock: Arc<dyn Clock>,
    pub source: Arc<dyn Source>,
    pub access: Access,
    pub reports: Reports,
}

type Route = MethodRouter<Arc<App>>;
type Routes = Vec<(&'static str, Route)>;

fn with_data() -> Routes {
    vec![
        ("/events", get(events::page)),
        ("/events/stream", get(stream::open)),
        ("/explain/{*spec}", one_at_a_time(get(reports::explain))),
        ("/diff/{*spec}", one_at_a_time(get(diff::answer))),
        ("/exposure", one_at_a_time(get(exposure::answer).post(exposure::answer))),
        ("/consumers/{name}", one_at_a_time(put(consumers::report).delete(consumers::forget))),
        ("/status", get(reports::status)),
        ("/metrics", get(reports::metrics)),
        ("/overview", get(reports::overview)),
    ]
}

fn for_anyone() -> Routes {
    vec![
        ("/healthz", get(reports::healthz)),
        ("/", get(page::index)),
        ("/page/{file}", get(page::file)),
        ("/openapi.json", get(page::description)),
    ]
}

fn router(routes: Routes) -> Router<Arc<App>> {
    routes.into_iter().fold(Router::new(), |router, (path, route)| router.route(path, route))
}

pub(crate) fn all(Server { source, clock, access, .. }: Server, tail: Arc<Tail>) -> Router {
    let mut data = with_data();
    for (path, route) in &mut data {
        if access.is_public() && !public::ROUTES.contains(path) {
            *route = any(async || ApiError::private("this route"));
        }
    }
    let app = Arc::new(App { tail, clock, source, access, reports: Reports::default() });
    router(data)
        .route_layer(map_request_with_state(app.clone(), admit))
        .merge(router(for_anyone()))
        .fallback(async || page::not_found())
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "this route takes another method; see /openapi.json",
            )
        })
        .layer(from_fn_with_state(app.clone(), secure))
        .with_state(app)
}

pub(crate) fn only_metrics(source: Arc<dyn Source>) -> Router {
    let recent = Arc::new(Recent::<PortResult<Measurements>>::default());
    let reply = move || async move { recent.or(source.measurements()).await?.reply() };
    Router::new().route("/metrics", get(reply))
}

/// For a route whose work or reply can be large. However many ask, it takes one core and one reply's memory.
fn one_at_a_time(route: Route) -> Route {
    async fn in_turn(State(turns): State<Arc<Mutex<()>>>, request: Request, next: Next) -> Response {
        let turn = turns.lock_owned().await;
        // A client that hangs up cannot stop work that another thread has begun, so its turn must outlast it.
        let answered = tokio::spawn(async move { (next.run(request).await, turn) }).await;
        let Ok((response, turn)) = answered else { return StatusCode::INTERNAL_SERVER_ERROR.into_response() };
        let (head, body) = response.into_parts();
        let body = to_bytes(body, usize::MAX).await.unwrap_or_default();
        let body = if body.len() > SMALL_REPLY_BYTES { holding(body, turn) } else { body };
        Response::from_parts(head, Body::from(body))
    }
    route.route_layer(from_fn_with_state(Arc::new(Mutex::new(())), in_turn))
}

async fn admit(State(app): State<Arc<App>>, request: Request) -> Result<Request, ApiError> {
    app.access.check(request.headers()).map(|()| request)
}

async fn secure(State(app): State<Arc<App>>, request: Request, next: Next) -> Response {
    let mut headers = vec![
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (REFERRER_POLICY, "no-referrer"),
        (CACHE_CONTROL, "no-store"),
    ];
    let allows_other_origins = app.access.allows_other_origins();
    if allows_other_origins {
        headers.push((ACCESS_CONTROL_ALLOW_ORIGIN, "*"));
    }
    // A browser asks this, without the token, before it lets another site send one.
    let mut response = if allows_other_origins && request.method() == Method::OPTIONS {
        headers.push((ACCESS_CONTROL_ALLOW_HEADERS, "authorization, last-event-id"));
        StatusCode::NO_CONTENT.into_response()
    } else {
        next.run(request).await
    };
    response
        .headers_mut()
        .extend(headers.into_iter().map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use expect_test::expect_file;
    use npmtail_model::event::EventKind;
    use npmtail_model::signals::Signal;
    use serde_json::{Value, json};

    use super::*;
    use crate::query::{PAGE_PARAMETERS, STREAM_PARAMETERS};

    #[test]
    fn the_description_has_exactly_these_routes_and_knows_which_need_the_token() {
        let description: Value = page::DESCRIPTION.parse().unwrap();
        let paths = description["paths"].as_object().unwrap().iter();
        let described = paths.map(|(path, item)| (path.clone(), item["get"]["security"] != json!([])));
        let served = |routes: Routes, guarded: bool| {
            routes.into_iter().map(move |(path, _)| (path.replace('*', ""), guarded))
        };
        let served = served(with_data(), true).chain(served(for_anyone(), false));
        assert_eq!(BTreeMap::from_iter(described), BTreeMap::from_iter(served));
    }

    #[test]
    fn the_description_has_exactly_these_parameters() {
        let description: Value = page::DESCRIPTION.parse().unwrap();
        for (path, accepted) in
            [("/events", &PAGE_PARAMETERS[..]), ("/events/stream", &STREAM_PARAMETERS[..])]
        {
            let parameters = description["paths"][path]["get"]["parameters"].as_array().unwrap().iter();
            let names = parameters
                .map(|one| one["$ref"].as_str().map_or(one, |to| description.pointer(&to[1..]).unwrap()))
                .filter(|one| one["in"] == "query")
                .map(|one| one["name"].as_str().unwrap());
            assert_eq!(Vec::from_iter(names), accepted);
        }
    }

    /// The rest of the file is written by hand. Run `UPDATE_EXPECT=1 cargo test -p npmtail-server` to write
    /// these two lists again.
    #[test]
    fn the_description_lists_the_current_kinds_and_signals() {
        let mut text = page::DESCRIPTION.to_owned();
        for (schema, names) in [("Kind", json!(EventKind::ALL)), ("Signal", json!(Signal::ALL))] {
            let definition = text.find(&format!("\"{schema}\": {{")).unwrap();
            let start = definition + text[definition..].find('[').unwrap();
            let end = start + text[start..].find(']').unwrap();
            text.replace_range(start..=end, &format!("{names:#}").replace('\n', "\n        "));
        }
        expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/openapi.json")].assert_eq(&text);
    }
}
