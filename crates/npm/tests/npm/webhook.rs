use std::sync::Arc;
use std::time::{Duration, SystemTime};

use npmtail_core::event::{Event, EventKind};
use npmtail_core::ports::{Clock, Webhook};
use npmtail_core::time::Timestamp;
use npmtail_npm::WebhookClient;

use crate::server::*;

const SECRET: &str = "whsec_bm90IGEgcmVhbCBzZWNyZXQsIG9ubHkgYSB0ZXN0J3M=";

/// The specification's library checks the timestamp against the real time.
struct WallClock;

#[async_trait::async_trait]
impl Clock for WallClock {
    fn now(&self) -> Timestamp {
        Timestamp::default() + SystemTime::UNIX_EPOCH.elapsed().unwrap()
    }

    fn monotonic(&self) -> Duration {
        unreachable!("a webhook makes one attempt")
    }

    async fn sleep(&self, _: Duration) {
        unreachable!("a webhook makes one attempt")
    }
}

fn event() -> Event {
    Event::new(EventKind::VersionPublished, "@acme/widget", Some("1.0.0-é\u{1b}"), "")
}

fn client(server: &Server, secret: &str) -> WebhookClient {
    WebhookClient::new(format!("{}hidden?hidden", server.url), secret, Arc::new(WallClock)).unwrap()
}

#[tokio::test]
async fn the_specifications_own_library_accepts_the_signature() {
    let server = Server::always(answer(204, &[], "")).await;
    for secret in [SECRET, &SECRET[6..], SECRET.trim_end_matches('='), &format!("{SECRET}\n")] {
        client(&server, secret).post(&event()).await.unwrap();
        let Request { target, headers, body } = server.requests().pop().unwrap();
        let receiver = standardwebhooks::Webhook::new(SECRET).unwrap();
        receiver.verify(&body, &headers).unwrap();
        assert!(receiver.verify(&body[1..], &headers).is_err());
        assert_eq!((&*target, &*body), ("/base/hidden?hidden", event().to_json().as_bytes()));
        assert_eq!([&headers["webhook-id"], &headers["content-type"]], [&event().id, "application/json"]);
    }
}

#[tokio::test]
async fn anything_but_a_2xx_is_one_failed_attempt_that_reveals_nothing() {
    let hang_up = Answer { bytes: Vec::new(), then: Then::Close };
    let cases =
        [(answer(500, &[], "hidden"), "500"), (redirect("/hidden"), "final URL"), (hang_up, "no answer")];
    for (answer, words) in cases {
        let server = Server::always(answer).await;
        let client = client(&server, SECRET);
        let shown = format!("{} {client:?}", client.post(&event()).await.unwrap_err());
        assert!(
            shown.contains(words) && !shown.contains("hidden") && !shown.contains(&SECRET[6..12]),
            "{shown}"
        );
        assert_eq!(server.requests().len(), 1);
    }
}

#[tokio::test]
async fn a_silent_receiver_times_out() {
    let server = Server::always(silence()).await;
    assert!(client(&server, SECRET).with_timeout(SOON).post(&event()).await.unwrap_err().contains("within"));
}

#[test]
fn a_bad_secret_or_url_is_refused_without_being_repeated() {
    let good_url = "http://127.0.0.1/";
    for (url, secret, words) in [
        (good_url, "hidden words!", "openssl"),
        (good_url, "whsec_", "openssl"),
        ("hidden", SECRET, "https://"),
    ] {
        let error = WebhookClient::new(url, secret, Arc::new(WallClock)).unwrap_err().to_string();
        assert!(error.contains(words) && !error.contains("hidden"), "{error}");
    }
}
