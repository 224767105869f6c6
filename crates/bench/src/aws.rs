//! Just enough of S3, SQS, DynamoDB and Lambda to let a handler run at full speed. It checks no condition
//! and no signature: whether the calls are right is for the emulator tests.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;
use std::ops::Bound;
use std::sync::{Arc, Mutex, MutexGuard};

use anyhow::Result;
use axum::Router;
use axum::extract::{DefaultBodyLimit, State};
use axum::http::{HeaderMap, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::serve::ListenerExt;
use bytes::Bytes;
use npmtail_ports::locked;
use serde_json::{Value, json};
use tokio::runtime::{Builder, Runtime};

/// About what fits DynamoDB's page of 1 MB.
const QUERY_PAGE: usize = 25_000;

/// Serves on a free loopback port until it is dropped.
pub struct Loopback {
    pub address: String,
    _runtime: Runtime,
}

impl Loopback {
    pub fn serve(router: Router) -> Result<Self> {
        let runtime = Builder::new_multi_thread().worker_threads(1).enable_all().build()?;
        let listener = runtime.block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))?;
        let address = listener.local_addr()?.to_string();
        let listener = listener.tap_io(|connection| drop(connection.set_nodelay(true)));
        runtime.spawn(axum::serve(listener, router.layer(DefaultBodyLimit::disable())).into_future());
        Ok(Self { address, _runtime: runtime })
    }
}

#[derive(Default)]
pub struct Contents {
    /// By `/bucket/key`. Staged tarballs are not kept.
    pub objects: BTreeMap<String, Bytes>,
    /// Message bodies by the queue's name.
    pub queues: BTreeMap<String, Vec<String>>,
    pub known: BTreeMap<String, BTreeSet<String>>,
    pub invocations: usize,
    records: BTreeMap<String, Value>,
}

pub struct StandInAws {
    contents: Arc<Mutex<Contents>>,
    server: Loopback,
}

impl StandInAws {
    pub fn start() -> Result<Self> {
        let contents = Arc::<Mutex<Contents>>::default();
        let server = Loopback::serve(Router::new().fallback(answer).with_state(contents.clone()))?;
        Ok(Self { contents, server })
    }

    pub fn contents(&self) -> MutexGuard<'_, Contents> {
        locked(&self.contents)
    }

    pub fn put(&self, path: &str, bytes: impl Into<Bytes>) {
        self.contents().objects.insert(path.to_owned(), bytes.into());
    }

    pub fn take(&self, queue: &str) -> Vec<String> {
        self.contents().queues.remove(queue).unwrap_or_default()
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server.address)
    }

    /// What keeps an SDK on this server.
    pub fn variables(&self) -> [(&'static str, String); 7] {
        [
            ("AWS_ENDPOINT_URL", self.url("")),
            ("AWS_ACCESS_KEY_ID", "test".into()),
            ("AWS_SECRET_ACCESS_KEY", "test".into()),
            ("AWS_REGION", "us-east-1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
            ("AWS_CONFIG_FILE", "/dev/null".into()),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null".into()),
        ]
    }
}

async fn answer(
    State(contents): State<Arc<Mutex<Contents>>>,
    method: Method,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let mut contents = locked(&contents);
    let target = headers.get("x-amz-target").and_then(|target| target.to_str().ok()?.rsplit('.').next());
    if let Some(action) = target {
        let reply = contents.call(action, &serde_json::from_slice(&body).unwrap_or_default());
        let reply =
            reply.map(|reply| ([(header::CONTENT_TYPE, "application/x-amz-json-1.0")], reply.to_string()));
        return reply.ok_or(StatusCode::NOT_IMPLEMENTED).into_response();
    }
    if uri.path().ends_with("/invocations") {
        contents.invocations += 1;
        return StatusCode::ACCEPTED.into_response();
    }
    ([(header::ETAG, "\"etag\"")], contents.s3(&method, &uri, body)).into_response()
}

fn text(attribute: &Value) -> String {
    attribute["S"].as_str().unwrap_or_default().to_owned()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

impl Contents {
    fn s3(&mut self, method: &Method, uri: &Uri, body: Bytes) -> (StatusCode, Bytes) {
        let begins_upload = uri.query().is_some_and(|query| query.contains("uploads"));
        let reply = match (method.as_str(), self.objects.get(uri.path())) {
            ("GET", Some(object)) => object.clone(),
            ("GET", None) => return (StatusCode::NOT_FOUND, "<Error><Code>NoSuchKey</Code></Error>".into()),
            ("POST", _) if begins_upload => {
                "<InitiateMultipartUploadResult><UploadId>1</UploadId></InitiateMultipartUploadResult>".into()
            }
            ("POST", _) => "<CompleteMultipartUploadResult></CompleteMultipartUploadResult>".into(),
            _ if uri.path().contains("/staged/") => Bytes::new(),
            _ => {
                self.objects.insert(uri.path().to_owned(), body);
                Bytes::new()
            }
        };
        (StatusCode::OK, reply)
    }

    fn call(&mut self, action: &str, request: &Value) -> Option<Value> {
        let batch = || request["RequestItems"].as_object()?.iter().next();
        Some(match action {
            "SendMessageBatch" => {
                let queue = request["QueueUrl"].as_str()?.rsplit('/').next()?;
                let bodies = list(&request["Entries"]).filter_map(|entry| entry["MessageBody"].as_str());
                self.queues.entry(queue.to_owned()).or_default().extend(bodies.map(str::to_owned));
                let sent =
                    |entry: &Value| json!({ "Id": entry["Id"], "MessageId": "1", "MD5OfMessageBody": "" });
                json!({ "Successful": Vec::from_iter(list(&request["Entries"]).map(sent)), "Failed": [] })
            }
            "ChangeMessageVisibilityBatch" => json!({ "Successful": [], "Failed": [] }),
            "GetQueueAttributes" => json!({
                "Attributes": {
            "ApproximateNumberOfMessages": "0", "ApproximateNumberOfMessagesDelayed": "0",
            "ApproximateNumberOfMessagesNotVisible": "0" }
            }),
            "GetSecretValue" => json!({ "SecretString": format!("whsec_{}", "A".repeat(32)) }),
            "GetItem" => json!({ "Item": self.records.get(&text(&request["Key"]["key"])) }),
            "BatchGetItem" => {
                let (table, wanted) = batch()?;
                let items = list(&wanted["Keys"]).filter_map(|key| self.records.get(&text(&key["key"])));
                json!({ "Responses": { table: Vec::from_iter(items) } })
            }
            "PutItem" => {
                self.records.insert(text(&request["Item"]["key"]), request["Item"].clone());
                json!({})
            }
            "BatchExecuteStatement" => {
                let mut responses = Vec::new();
                for statement in list(&request["Statements"]) {
                    let values = statement["Parameters"].as_array()?;
                    let key = values.iter().rfind(|value| value["S"].is_string())?;
                    self.records
                        .insert(text(key), json!({ "key": key, "body": values[0], "generation": values[1] }));
                    responses.push(json!({}));
                }
                json!({ "Responses": responses })
            }
            "DeleteItem" => json!({ "Attributes": self.records.remove(&text(&request["Key"]["key"])) }),
            "BatchWriteItem" => {
                for item in list(batch()?.1).map(|write| &write["PutRequest"]["Item"]) {
                    self.known.entry(text(&item["name"])).or_default().insert(text(&item["version"]));
                }
                json!({})
            }
            "Query" => self.query(request),
            _ => return None,
        })
    }

    fn query(&self, request: &Value) -> Value {
        let name = text(&request["ExpressionAttributeValues"][":name"]);
        let after = (Bound::Excluded(text(&request["ExclusiveStartKey"]["version"])), Bound::Unbounded);
        let versions = self.known.get(&name).into_iter().flat_map(|versions| versions.range(after.clone()));
        let item = |version: &String| json!({ "name": { "S": name }, "version": { "S": version } });
        let items = Vec::from_iter(versions.take(QUERY_PAGE).map(item));
        json!({ "LastEvaluatedKey": items.get(QUERY_PAGE - 1), "Items": items })
    }
}
