//! Plays a page of docs/guides from top to bottom, as its reader would.
//!
//! A `console` block is typed, and must print what the page shows. An `sh` block starts services. With
//! `UPDATE_EXPECT=1`, what was printed is written into the page instead.

use std::path::PathBuf;

use regex_lite::Regex;

use crate::{Ran, Running, World, address_for_a_slow_starter, root};

/// The ports that the guides name. Each stands for a free one.
const PORTS: [&str; 2] = ["8080", "9000"];
/// Times, durations, sizes and counts of requests differ from run to run, and columns move with them.
const VARYING: &str = r"\d{4}-\d\d-\d\d(T[\d:.]+Z| \d\d:\d\d)?|replaced-\S+|\d[\d.]* ?(ms|s|m|B|kB|MB)\b|requests( to npm:)? +\d+";

pub struct Guide<'a> {
    world: &'a World,
    path: PathBuf,
    /// Prose and blocks in turn. A block starts with its language.
    parts: Vec<String>,
    /// The index of the last block that was played.
    place: usize,
    /// What the page says, and what this test has in its place.
    stand_ins: Vec<(String, String)>,
    last_code: i32,
}

impl<'a> Guide<'a> {
    pub fn open(world: &'a World, name: &str) -> Self {
        let path = root().join(format!("docs/guides/{name}.md"));
        let parts = std::fs::read_to_string(&path).unwrap().split("```").map(str::to_owned).collect();
        let ports = PORTS.map(|port| (port.to_owned(), address_for_a_slow_starter().port().to_string()));
        let mut stand_ins = vec![
            ("https://feed.invalid/".to_owned(), world.server.feed_url().to_owned()),
            ("https://registry.invalid/".to_owned(), world.server.registry_url().to_owned()),
            ("/srv/npmtail/".to_owned(), world.path("").display().to_string()),
        ];
        stand_ins.extend(ports);
        world.write(".variables", "");
        Self { world, path, parts, place: 0, stand_ins, last_code: 0 }
    }

    /// Puts this test's addresses in place of the page's.
    pub fn adapted(&self, text: &str) -> String {
        self.stand_ins.iter().fold(text.to_owned(), |text, (theirs, ours)| text.replace(theirs, ours))
    }

    fn is_command(&self, index: usize) -> bool {
        index % 2 == 1 && ["console\n", "sh\n"].iter().any(|language| self.parts[index].starts_with(language))
    }

    /// No block of commands may be passed over on the way.
    fn next_block(&mut self, language: &str) -> String {
        let start = format!("{language}\n");
        for index in (self.place + 1..self.parts.len()).filter(|index| index % 2 == 1) {
            if let Some(block) = self.parts[index].strip_prefix(&start) {
                self.place = index;
                return block.to_owned();
            }
            assert!(
                !self.is_command(index),
                "this comes before the next {language} block: {}",
                self.parts[index]
            );
        }
        panic!("{} has no further {language} block", self.path.display())
    }

    /// Variables that a command exports stay set, as in one terminal.
    fn in_terminal(&self, command: &str) -> std::process::Command {
        self.world.shell(&format!(
            "source ~/.variables; (exit {}); {}",
            self.last_code,
            self.adapted(command)
        ))
    }

    /// Types the next `console` block. A command may fail only if the page goes on to show its exit code.
    pub fn run(&mut self) {
        let block = format!("\n{}", self.next_block("console"));
        let mut transcript = String::new();
        for entry in block.split("\n$ ").skip(1) {
            let lines = 1 + entry.lines().take_while(|line| line.ends_with('\\')).count();
            let command = Vec::from_iter(entry.lines().take(lines)).join("\n");
            assert!(self.last_code == 0 || command == "echo $?", "this failed:\n{transcript}");
            let script = format!("{{ {command}\n}} 2>&1; code=$?; export -p > ~/.variables; exit $code");
            let ran = Ran::of(&mut self.in_terminal(&script));
            self.last_code = ran.code.unwrap();
            transcript += &format!("$ {command}\n{}", ran.stdout);
        }
        assert_eq!(self.last_code, 0, "this failed:\n{transcript}");
        self.compare("console", &transcript);
    }

    /// Starts each command of the next `sh` block.
    pub fn start(&mut self) -> Vec<Running> {
        let block = self.next_block("sh").replace("\\\n", "");
        let commands = block.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        commands.map(|command| Running::of(&mut self.in_terminal(&format!("exec {command}")))).collect()
    }

    /// Saves the next block in this language.
    pub fn save(&mut self, language: &str, file: &str) {
        let block = self.next_block(language);
        self.world.write(file, self.adapted(&block));
    }

    /// The next `text` block must be this.
    pub fn shows(&mut self, text: &str) {
        self.next_block("text");
        self.compare("text", &format!("{}\n", text.trim_end()));
    }

    pub fn export(&self, name: &str, value: &str) {
        self.world.write(".variables", format!("{}export {name}='{value}'\n", self.world.read(".variables")));
    }

    fn compare(&mut self, language: &str, printed: &str) {
        let printed =
            self.stand_ins.iter().fold(printed.to_owned(), |text, (theirs, ours)| text.replace(ours, theirs));
        let block = format!("{language}\n{printed}");
        let varying = Regex::new(VARYING).unwrap();
        let steady = |text: &str| Vec::from_iter(varying.replace_all(text, " ").split_whitespace()).join(" ");
        if steady(&block) == steady(&self.parts[self.place]) {
            return;
        }
        let may_update = std::env::var_os("UPDATE_EXPECT").is_some();
        assert!(
            may_update,
            "{} shows:\n{}\nbut it is:\n{block}",
            self.path.display(),
            self.parts[self.place]
        );
        self.parts[self.place] = block;
        std::fs::write(&self.path, self.parts.join("```")).unwrap();
    }
}

impl Drop for Guide<'_> {
    fn drop(&mut self) {
        let unplayed = (self.place + 1..self.parts.len()).find(|index| self.is_command(*index));
        if let Some(index) = unplayed.filter(|_| !std::thread::panicking()) {
            panic!("no test runs this: {}", self.parts[index]);
        }
    }
}
