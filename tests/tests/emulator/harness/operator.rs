//! `npmtail --stack`, with no rights but those that the construct's `grantOperator` gives.

use std::process::Output;
use std::sync::OnceLock;

use serde_json::{Value, json};

use super::tools::built;
use super::{aws_cli, command};

pub struct Operator {
    /// For the deployment's `OPERATOR_ROLE_ARN`.
    pub role: String,
    stack: String,
    credentials: OnceLock<Value>,
}

impl Operator {
    pub fn of(stack: &str) -> Self {
        let anyone_here = json!({"AWS": "arn:aws:iam::000000000000:root"});
        let trust = json!({
            "Version": "2012-10-17",
            "Statement": [{"Effect": "Allow", "Principal": anyone_here, "Action": "sts:AssumeRole"}],
        });
        let arguments = [&format!("{stack}-operator"), "--assume-role-policy-document", &trust.to_string()];
        let role = aws_cli("iam create-role --query Role.Arn --role-name", &arguments);
        Self { role: role.as_str().unwrap().into(), stack: stack.into(), credentials: OnceLock::new() }
    }

    fn run(&self, words: &str) -> Output {
        let assume = "sts assume-role --role-session-name operator --query Credentials --role-arn";
        let credentials = self.credentials.get_or_init(|| aws_cli(assume, &[&self.role]));
        let variables = [
            ("AWS_ACCESS_KEY_ID", "AccessKeyId"),
            ("AWS_SECRET_ACCESS_KEY", "SecretAccessKey"),
            ("AWS_SESSION_TOKEN", "SessionToken"),
        ];
        let mut npmtail = command(built("npmtail"));
        npmtail.envs(variables.map(|(name, field)| (name, credentials[field].as_str().unwrap())));
        npmtail.args(words.split(' ')).args(["--json", "--stack", &self.stack]).output().unwrap()
    }

    pub fn report(&self, words: &str) -> (bool, Value) {
        let Output { status, stdout, stderr } = self.run(words);
        let report = serde_json::from_slice(&stdout);
        (
            status.success(),
            report.unwrap_or_else(|_| panic!("npmtail {words}: {}", String::from_utf8_lossy(&stderr))),
        )
    }

    pub fn ask(&self, words: &str) -> Value {
        let (succeeded, report) = self.report(words);
        assert!(succeeded, "npmtail {words} failed: {report}");
        report
    }

    /// Whether it exited with 0, and its report.
    pub fn status(&self) -> (bool, Value) {
        self.report("status")
    }
}
