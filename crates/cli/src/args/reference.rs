//! Derives docs/options.md from the arguments, and fails when that file is stale.

use std::collections::BTreeSet;
use std::fmt::Write;

use clap::{Arg, Command, CommandFactory};
use expect_test::expect_file;

use super::Cli;

const INTRODUCTION: &str = "\
# Commands and options

<!-- Generated from crates/cli/src/args. See CONTRIBUTING.md. -->

This page has the options that `npmtail COMMAND --help` lists. [The command line](cli.md) explains how options are written, and \
how each is also a variable. Every command takes `--verbose`, which logs each failed check too.
";

#[test]
fn the_page_of_options_is_current() {
    let mut page = INTRODUCTION.to_owned();
    for command in Cli::command().get_subcommands().filter(|command| !command.is_hide_set()) {
        write_command(&mut page, command).unwrap();
    }
    expect_file![concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/options.md")].assert_eq(&page);
}

fn write_command(page: &mut String, command: &Command) -> std::fmt::Result {
    writeln!(page, "\n## {command}\n\n{}.", command.get_about().unwrap())?;
    let after_help = command.get_after_help().unwrap().to_string();
    let (_, examples) = after_help.split_once("Examples:\n").unwrap();
    let examples = Vec::from_iter(examples.lines().map(str::trim));
    writeln!(page, "\n```sh\n{}\n```", examples.join("\n"))?;
    let mut written = BTreeSet::new();
    let headings = [None].into_iter().chain(command.get_arguments().map(Arg::get_help_heading));
    for heading in headings.filter(|heading| written.insert(*heading)) {
        let rows = command.get_arguments().filter(|arg| arg.get_help_heading() == heading).map(row);
        let rows = String::from_iter(rows);
        if !rows.is_empty() {
            write!(page, "\n| {} | Meaning | Default |\n|---|---|---|\n{rows}", heading.unwrap_or("Option"))?;
        }
    }
    Ok(())
}

fn row(arg: &Arg) -> String {
    let help = arg.get_help().unwrap_or_else(|| panic!("{} has no help", arg.get_id())).to_string();
    let (meaning, default) = match help.split_once(" [default: ") {
        Some((meaning, default)) => (meaning, default.trim_end_matches(']').to_owned()),
        None => {
            let values = arg.get_default_values().iter().map(|value| format!("`{}`", value.display()));
            (help.as_str(), Vec::from_iter(values).join(", "))
        }
    };
    let cells = [format!("`{}`", syntax(arg)), meaning.replace('*', r"\*"), default];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}

fn syntax(arg: &Arg) -> String {
    let choices = Vec::from_iter(arg.get_possible_values().iter().map(|value| value.get_name().to_owned()));
    let name = arg.get_value_names().map(|names| names[0].to_string());
    let value = if choices.is_empty() { name } else { Some(choices.join("|")) };
    let value = value.filter(|_| arg.get_action().takes_values());
    let flag = arg.get_long().map(|long| format!("--{long}"));
    Vec::from_iter(flag.into_iter().chain(value)).join(" ")
}
