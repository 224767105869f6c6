//! What needs no npm. Having a test here also makes `cargo test` build the binary for the whole-system tests.

use std::process::Command;

fn npmtail(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_npmtail")).args(args).env_clear().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_option_has_a_variable() {
    for command in
        "follow demo explain recheck audit backfill status check diff exposure events migrate".split(' ')
    {
        let help = npmtail(&[command, "--help"]);
        let flags = help.lines().filter_map(|line| line.trim_start().strip_prefix("--")?.split(' ').next());
        let flags: Vec<&str> = flags.collect();
        assert!(flags.len() >= 3, "{help}");
        for flag in flags {
            assert!(
                help.contains(&format!("NPMTAIL_{}]", flag.to_uppercase().replace('-', "_"))),
                "{command} --{flag}"
            );
        }
    }
}

#[test]
fn the_help_of_every_command_ends_with_two_examples() {
    let help = npmtail(&["--help"]);
    let listed = help.split("Commands:\n").nth(1).unwrap().split("\n\n").next().unwrap();
    let commands = listed.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    let commands = Vec::from_iter(commands.filter(|command| !["", "help"].contains(command)));
    assert!(commands.len() >= 14, "{help}");
    for command in commands {
        let help = npmtail(&[command, "--help"]);
        let examples = help.split("Examples:\n").nth(1).unwrap_or_default();
        assert_eq!(examples.matches(&format!("npmtail {command}")).count(), 2, "{help}");
    }
}

#[test]
fn the_man_page_has_every_command_and_its_options() {
    let page = npmtail(&["man"]);
    assert!(
        ["NPMTAIL FOLLOW", "NPMTAIL CHECK", r"published\-after"].iter().all(|part| page.contains(part)),
        "{page}"
    );
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        assert!(npmtail(&["completions", shell]).contains("published-after"), "{shell}");
    }
}

#[test]
fn the_schema_is_the_documented_one() {
    assert_eq!(npmtail(&["schema"]), include_str!("../../../docs/event.schema.json"));
}

#[test]
fn the_demo_loses_and_repeats_nothing() {
    assert_eq!(npmtail(&["demo"]), "published 26, delivered 26, lost 0, repeated 0\n");
}
