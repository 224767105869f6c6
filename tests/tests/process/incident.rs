//! Plays a worm through the alerts of docs/guides/alerts.md, as they stand there.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use npmtail_tests::{Running, World, eventually};
use serde_json::{Value, json};

use crate::locks::lock;
use crate::old_version;

const PACKAGES: usize = 200;

#[derive(Clone)]
pub struct Chat {
    pub url: String,
    /// The sections of each message.
    messages: Arc<Mutex<Vec<Vec<String>>>>,
}

impl Chat {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let chat =
            Self { url: format!("http://{}/", listener.local_addr().unwrap()), messages: Arc::default() };
        let messages = chat.messages.clone();
        let accept = async move |body: String| {
            let message: Value = body.parse().unwrap();
            let blocks = message["blocks"].as_array().unwrap().iter();
            let sections = blocks.map(|block| block["text"]["text"].as_str().unwrap().to_owned());
            messages.lock().unwrap().push(sections.collect());
        };
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(accept)).into_future());
        chat
    }

    /// The whole text of each message that has this phrase.
    pub fn saying(&self, phrase: &str) -> Vec<String> {
        let messages = self.messages.lock().unwrap();
        messages.iter().map(|sections| sections.join("\n")).filter(|text| text.contains(phrase)).collect()
    }

    fn names_every_victim_with(&self, phrase: &str) -> bool {
        let text = self.saying(phrase).join("\n");
        (0..PACKAGES).all(|number| text.contains(&format!("{}@1.0.1", victim(number))))
    }
}

fn victim(number: usize) -> String {
    format!("victim-{}", number % PACKAGES)
}

/// The follower's command, and then those of its two consumers.
fn commands() -> Vec<String> {
    let blocks = include_str!("../../../docs/guides/alerts.md")
        .split("```")
        .filter_map(|part| part.strip_prefix("sh\n"));
    String::from_iter(blocks)
        .replace("\\\n", "")
        .lines()
        .filter(|line| line.starts_with("npmtail"))
        .map(str::to_owned)
        .collect()
}

/// It returns once the follower has a state and has seen the repositories.
fn start_follower(world: &World) -> Running {
    let command = commands()[0].replace("8080", "127.0.0.1:0");
    let mut follower = Running::of(&mut world.shell(&format!("exec {command}")));
    follower.await_that("the files are on record", |_| {
        world
            .run("exposure any --json")
            .stdout
            .parse::<Value>()
            .is_ok_and(|report| report["asOf"].is_string())
    });
    follower
}

fn start_reader(world: &World, chat: &Chat, command: &str) -> Running {
    let mut shell = world.shell(&format!("exec {command}"));
    Running::of(shell.env("NPMTAIL_WEBHOOK", &chat.url))
}

/// Each repository locks twenty of the packages, and the first of those at `first_version`.
fn lock_repository(world: &World, number: usize, first_version: &str) {
    let others = (1..20).map(|index| format!(" {}@1.0.0", victim(number * 7 + index)));
    let specs = format!("{}@{first_version}{}", victim(number * 7), String::from_iter(others));
    lock(world, &format!("repo-{number}"), &specs);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_chat_and_exposure_tell_truly_of_a_worm_that_two_repositories_locked() {
    let world = World::default();
    let chat = Chat::start().await;
    for number in 0..PACKAGES {
        world.npm.publish_all(&victim(number), [old_version("1.0.0")]);
    }
    for number in 0..30 {
        lock_repository(&world, number, "1.0.0");
    }
    let commands = commands();
    let _follower = start_follower(&world);
    let risks = start_reader(&world, &chat, &commands[1]);
    let _removals = start_reader(&world, &chat, &commands[2]);

    let worm = json!({"scripts": {"postinstall": "node worm.js"}, "_npmUser": {"name": "stolen-account"}});
    world.npm.publish_with("not-ours", "1.0.1", worm.clone());
    for number in 0..PACKAGES {
        world.npm.publish_with(&victim(number), "1.0.1", worm.clone());
    }
    eventually("the first alert has come", || !chat.saying("node worm.js").is_empty());
    risks.end_with("KILL");
    let _risks = start_reader(&world, &chat, &commands[1]);
    eventually("every release is named", || chat.names_every_victim_with("was published"));
    let alerts = chat.saying("was published");
    assert!(
        alerts.len() <= 10 && alerts.iter().all(|text| text.contains("by stolen-account")),
        "{alerts:#?}"
    );
    assert!(!chat.saying("the same postinstall in ").is_empty());
    assert!(chat.saying("locks this version").is_empty());

    for number in [3, 17] {
        lock_repository(&world, number, "1.0.1");
        let locks = format!("repos/repo-{number}/package-lock.json locks this version");
        eventually("the lock is told", || {
            chat.saying(&locks).iter().any(|text| text.contains("is now locked"))
        });
        lock_repository(&world, number, "1.0.0");
    }
    for number in 0..PACKAGES {
        world.npm.unpublish(&victim(number), "1.0.1");
    }
    eventually("every removal is named", || chat.names_every_victim_with("was removed from npm"));
    assert!(chat.saying("was removed from npm").len() <= 10);
    assert!(chat.saying("not-ours").is_empty());

    world.write("advisory.txt", String::from_iter((0..PACKAGES).map(|number| victim(number) + "@1.0.1\n")));
    let ran = world.run("exposure --list advisory.txt --json");
    let report: Value = ran.stdout.parse().unwrap();
    let mut hit = BTreeSet::new();
    for version in report["versions"].as_array().unwrap() {
        assert!(version["published"].is_string() && version["removed"].is_string(), "{version}");
        for file in version["files"].as_array().unwrap() {
            for period in file["locked"].as_array().unwrap() {
                assert!(period["from"].as_str() < period["to"].as_str(), "{period}");
                hit.insert(format!(
                    "{} {}",
                    version["name"].as_str().unwrap(),
                    file["file"].as_str().unwrap()
                ));
            }
        }
    }
    let expected = ["victim-119 repos/repo-17/package-lock.json", "victim-21 repos/repo-3/package-lock.json"];
    assert_eq!((ran.code, Vec::from_iter(hit)), (Some(1), expected.map(str::to_owned).into()));
}
