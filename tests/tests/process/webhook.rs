use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use axum::http::{HeaderMap, StatusCode};
use npmtail_tests::{Running, World, events_in, specs};

pub const SECRET: &str = "whsec_bnBtdGFpbCB0ZXN0IHNlY3JldCBvZiAzMiBieXRlcyE=";

#[derive(Default)]
pub struct Receiver {
    pub is_up: AtomicBool,
    pub accepted: Mutex<String>,
}

/// Checks each signature with the specification's own library.
pub async fn serve(receiver: Arc<Receiver>) -> String {
    let accept = async move |headers: HeaderMap, body: String| {
        if !receiver.is_up.load(SeqCst) {
            return StatusCode::SERVICE_UNAVAILABLE;
        }
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(body.as_bytes(), &headers).unwrap();
        assert!(body.contains(headers["webhook-id"].to_str().unwrap()));
        receiver.accepted.lock().unwrap().push_str(&(body + "\n"));
        StatusCode::NO_CONTENT
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/hook?token=hush", listener.local_addr().unwrap());
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/hook", axum::routing::post(accept))).into_future(),
    );
    url
}

#[tokio::test(flavor = "multi_thread")]
async fn a_receiver_that_is_down_loses_nothing_across_a_restart_and_costs_no_fetch() {
    let (world, receiver) = (World::default(), Arc::new(Receiver::default()));
    let url = serve(receiver.clone()).await;
    let options = format!("follow --since start --verbose --stage-dir staged --webhook {url}");
    let start = || Running::of(world.npmtail(&options).env("NPMTAIL_WEBHOOK_SECRET", SECRET));
    ["a", "b"].iter().for_each(|name| _ = world.npm.publish(name, "1.0.0"));
    let mut follower = start();
    follower.await_that("both have failed", |follower| {
        follower.stderr().matches("not delivered yet").count() == 2
    });
    let explanation = world.report("explain a@1.0.0");
    assert!(explanation["verdict"] == "waiting" && explanation["reason"] == "Webhook", "{explanation}");
    let log = follower.end_with("TERM").succeeded().stderr + &explanation.to_string();
    assert!(log.contains("503") && !log.contains("hush") && !log.contains(&SECRET[6..20]), "{log}");
    assert!(world.run("follow --once").stderr.contains("events left in the outbox: 2"));

    receiver.is_up.store(true, SeqCst);
    let mut follower = start();
    follower.await_that("both are through", |follower| follower.printed().len() == 2);
    assert_eq!(follower.stop(), world.published());
    assert_eq!(specs(&events_in(&receiver.accepted.lock().unwrap())), world.published());
    assert_eq!((world.npm.requests().packuments, world.npm.requests().tarballs), (2, 2));
}
