//! Which feed and which registry to use.

use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, anyhow};
use npmtail_npm::{DEFAULT_FEED_URL, Url, parse_url};

use crate::args::UrlArgs;

pub fn parse(flag: &str, text: &str) -> anyhow::Result<Url> {
    parse_url(text).map_err(|problem| anyhow!("invalid value for {flag}: {problem}"))
}

impl UrlArgs {
    pub fn check(&self) -> anyhow::Result<()> {
        self.feed(None)?;
        self.registry_url.iter().try_for_each(|text| parse("--registry-url", text).map(drop))
    }

    /// `in_use` is the one that the follower was last given.
    pub fn feed(&self, in_use: Option<&str>) -> anyhow::Result<Url> {
        parse("--feed-url", self.feed_url.as_deref().or(in_use).unwrap_or(DEFAULT_FEED_URL))
    }

    pub async fn registry(&self, in_use: Option<&str>) -> anyhow::Result<Url> {
        match self.registry_url.as_deref().or(in_use) {
            Some(text) => parse("--registry-url", text),
            None => ask_npm().await.context(
                "no registry is set: give --registry-url or NPMTAIL_REGISTRY_URL, since `npm config get registry` gave none",
            ),
        }
    }
}

async fn ask_npm() -> anyhow::Result<Url> {
    let mut npm = tokio::process::Command::new("npm");
    // In a workspace's folder, npm refuses to show its settings unless workspaces are off.
    npm.args(["config", "get", "registry"]).env("npm_config_workspaces", "false");
    npm.env("npm_config_update_notifier", "false").stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(Duration::from_secs(20), npm.output()).await??;
    anyhow::ensure!(output.status.success(), "npm ended with {}", output.status);
    parse_url(String::from_utf8_lossy(&output.stdout).trim()).map_err(|problem| anyhow!(problem))
}
