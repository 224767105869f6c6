//! `cargo lambda deploy`, through the script that operators run.

use std::io::Write;

use serde_json::Value;

use crate::contracts::IDLE;
use crate::harness::{aws_cli, binaries, command, put_object, root, scratch, succeed};

const ROLES: [&str; 4] = ["follower", "processor", "auditor", "stager"];

/// The code's digest, and all that describes the function apart from its code.
fn configuration(role: &str) -> (Value, Value) {
    let mut settings = aws_cli("lambda get-function-configuration --function-name", &[&IDLE.function(role)]);
    let code = settings["CodeSha256"].clone();
    let of_the_code = ["Code", "Last", "Revision", "State"];
    settings
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !of_the_code.iter().any(|start| key.starts_with(start)));
    (code, settings)
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn an_update_replaces_the_code_and_leaves_every_setting_alone() {
    let changed = scratch().join("changed-binaries");
    for role in ROLES {
        // cargo-lambda is slow to zip a debug build, so only the function that is run below gets a real one.
        let folder = changed.join(format!("npmtail-{role}"));
        let code = if role == "follower" {
            binaries().join("npmtail-follower/bootstrap")
        } else {
            "/bin/true".into()
        };
        std::fs::create_dir_all(&folder).unwrap();
        std::fs::copy(code, folder.join("bootstrap")).unwrap();
        std::fs::File::options()
            .append(true)
            .open(folder.join("bootstrap"))
            .unwrap()
            .write_all(b"a new build")
            .unwrap();
    }
    let before = ROLES.map(configuration);
    succeed(
        command(root().join("scripts/update-functions.sh")).arg(&IDLE.name).env("NPMTAIL_BINARIES", changed),
    );
    for ((old_code, old_settings), (code, settings)) in before.into_iter().zip(ROLES.map(configuration)) {
        assert_ne!(code, old_code);
        assert!(settings["Environment"]["Variables"]["NPMTAIL_METRICS_NAMESPACE"].is_string(), "{settings}");
        assert_eq!(settings, old_settings);
    }

    assert_eq!(IDLE.run("follower")["queued"], 0, "the new code runs");
    put_object(IDLE.output("StateBucket"), IDLE.output("StateKey"), "damaged");
    let error = IDLE.try_invoke("follower", &Value::Null).unwrap_err();
    assert!(
        error.contains("Restore an earlier version"),
        "and it does not seed over a damaged state: {error}"
    );
}

#[test]
#[ignore = "needs scripts/emulator.sh"]
fn an_update_of_an_unknown_name_is_refused_and_creates_nothing() {
    let mut update = command(root().join("scripts/update-functions.sh"));
    let output = update.arg("mistyped").env("NPMTAIL_BINARIES", binaries()).output().unwrap();
    let printed = String::from_utf8_lossy(&output.stderr);
    assert!(!output.status.success() && printed.contains("no function mistyped-follower"), "{printed}");
    let functions = aws_cli("lambda list-functions --query Functions[].FunctionName", &[]);
    assert!(!functions.to_string().contains("mistyped"), "{functions}");
}
