//! What needs no npm. Having a test here also makes `cargo test` build the binary for the whole-system tests.

use std::process::Command;

fn npmtail(args: &[&str]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_npmtail")).args(args).env_clear().output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn every_option_has_a_variable_and_is_in_the_manual() {
    let manual = include_str!("../../../docs/cli.md");
    for command in ["follow", "demo", "status", "explain", "recheck", "audit", "backfill", "migrate"] {
        let help = npmtail(&[command, "--help"]);
        let flags = help.lines().filter_map(|line| line.trim_start().strip_prefix("--")?.split(' ').next());
        let flags: Vec<&str> = flags.collect();
        assert!(flags.len() >= 3, "{help}");
        for flag in flags {
            assert!(
                help.contains(&format!("NPMTAIL_{}]", flag.to_uppercase().replace('-', "_"))),
                "{command} --{flag}"
            );
            assert!(manual.contains(&format!("--{flag}")), "{command} --{flag} is not in docs/cli.md");
        }
    }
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
    assert_eq!(npmtail(&["demo"]), "published 24, delivered 24, lost 0, repeated 0\n");
}
