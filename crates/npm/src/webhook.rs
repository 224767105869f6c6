//! Events posted and signed as the Standard Webhooks specification says.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use hmac::{Hmac, KeyInit, Mac};
use npmtail_core::event::Event;
use npmtail_core::ports::{Clock, NoMetrics, Webhook};
use reqwest::Client;
use reqwest::header::CONTENT_TYPE;
use sha2::Sha256;
use url::Url;

use crate::http::{Http, SetupError, root_cause};
use crate::urls::{origin, parse_http};

const TIMEOUT: Duration = Duration::from_secs(20);

/// Only the URL's origin is ever shown, because many services put a token in the path.
#[derive(Clone)]
pub struct WebhookClient {
    client: Client,
    url: Url,
    key: Hmac<Sha256>,
    clock: Arc<dyn Clock>,
    timeout: Duration,
}

impl WebhookClient {
    /// The URL is used as written. The secret is base64, with or without `whsec_` before it.
    pub fn new(url: impl AsRef<str>, secret: &str, clock: Arc<dyn Clock>) -> Result<Self, SetupError> {
        let url =
            parse_http(url.as_ref()).map_err(|problem| SetupError(format!("webhook URL: {problem}")))?;
        let key = signing_key(secret).ok_or_else(|| {
            SetupError(
                "the webhook secret must be whsec_ and then base64; \
                 make one with: echo whsec_$(openssl rand -base64 32)"
                    .into(),
            )
        })?;
        let client = Http::new(Arc::new(NoMetrics))?.client(&url)?;
        Ok(Self { client, url, key, clock, timeout: TIMEOUT })
    }

    /// How long the receiver has to answer, in place of 20 seconds.
    #[must_use]
    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }
}

fn signing_key(secret: &str) -> Option<Hmac<Sha256>> {
    let secret = secret.trim();
    let encoded = secret.strip_prefix("whsec_").unwrap_or(secret).trim_end_matches('=');
    let key = STANDARD_NO_PAD.decode(encoded).ok().filter(|key| !key.is_empty())?;
    Hmac::new_from_slice(&key).ok()
}

#[async_trait]
impl Webhook for WebhookClient {
    async fn post(&self, event: &Event) -> Result<(), String> {
        let body = event.to_json();
        let timestamp = self.clock.now().millis().div_euclid(1000);
        let signature = self.key.clone().chain_update(format!("{}.{timestamp}.{body}", event.id)).finalize();
        let request = self
            .client
            .post(self.url.clone())
            .header(CONTENT_TYPE, "application/json")
            .header("webhook-id", &event.id)
            .header("webhook-timestamp", timestamp)
            .header("webhook-signature", format!("v1,{}", STANDARD.encode(signature.into_bytes())))
            .body(body);
        let receiver = origin(&self.url);
        match tokio::time::timeout(self.timeout, request.send()).await {
            Ok(Ok(response)) if response.status().is_success() => Ok(()),
            Ok(Ok(response)) if response.status().is_redirection() => {
                Err(format!("{receiver} answered {}; give the webhook's final URL", response.status()))
            }
            Ok(Ok(response)) => Err(format!("{receiver} answered {}", response.status())),
            Ok(Err(error)) => Err(format!("no answer from {receiver}: {}", root_cause(error))),
            Err(_) => Err(format!("no answer from {receiver} within {:?}", self.timeout)),
        }
    }
}

impl fmt::Debug for WebhookClient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WebhookClient").field("origin", &origin(&self.url)).finish_non_exhaustive()
    }
}
