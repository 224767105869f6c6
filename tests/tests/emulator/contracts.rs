//! The port contract suite on the AWS adapters, with the bucket and tables that the template makes.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use npmtail_aws::{Bucket, KnownTable, RecordTable, S3Staging, S3State, VersionsSink};
use npmtail_core::ports::{Put, Records};
use npmtail_sim::{RealClock, contract};
use serde_json::json;

use crate::harness::{AWS, App, Deployment, Plan, aws_cli, drain, object, objects, queue, wait};

/// No function of it processes anything, so its stores start empty.
pub static IDLE: LazyLock<Deployment> = LazyLock::new(|| {
    Plan::new(App::Standalone, "idle").with("ONCE", "true").with("STAGE_RETENTION", "7d").deploy()
});

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_follower_store_keeps_its_contract() {
    let bucket = Bucket::new(&AWS, IDLE.output("StateBucket"));
    wait(contract::follower_store(&S3State::new(bucket, "contract.gz")));
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_known_versions_keep_their_contract() {
    wait(contract::known_versions(&KnownTable::new(&AWS, IDLE.output("KnownVersionsTable"))));
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_records_keep_their_contract_even_for_a_key_too_long_for_the_index() {
    let records = RecordTable::new(&AWS, IDLE.output("RecordsTable"));
    wait(contract::records(&records, &RealClock::default()));
    let key = &"é".repeat(1000);
    assert_eq!(wait(records.put(Put { key, body: "{}", flagged: true, replaces: 0 })), Ok(true));
    assert!(wait(records.flagged()).unwrap().contains(key));
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_queue_keeps_its_contract() {
    let create = |name, attributes: serde_json::Value| {
        let created =
            aws_cli("sqs create-queue --queue-name", &[name, "--attributes", &attributes.to_string()]);
        created["QueueUrl"].as_str().unwrap().to_owned()
    };
    let dead = create("contract-dead", json!({}));
    let redrive = json!({"deadLetterTargetArn": "arn:aws:sqs:us-east-1:000000000000:contract-dead", "maxReceiveCount": 3});
    let url = create("contract", json!({"VisibilityTimeout": "4", "RedrivePolicy": redrive.to_string()}));
    wait(contract::queue(
        &queue(&url).with_dead_letters(&dead),
        &RealClock::default(),
        Duration::from_secs(4),
        3,
    ));
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_versions_sink_keeps_its_contract() {
    let versions = queue(IDLE.output("VersionsQueueUrl"));
    let received =
        async || drain(&versions).await.iter().map(|body| serde_json::from_str(body).unwrap()).collect();
    wait(contract::sink(&VersionsSink(versions.clone()), received));
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn the_staging_keeps_its_contract() {
    let bucket = IDLE.output("StageBucket");
    let visible = async || {
        let mut files = BTreeMap::new();
        for url in objects(bucket, "staged/").await {
            files.insert(url.clone(), object(&url).await);
        }
        files
    };
    wait(contract::staging(&S3Staging { bucket: Bucket::new(&AWS, bucket), hub: None }, visible));
}
