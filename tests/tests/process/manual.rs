//! The manual holds together.

use std::path::{Path, PathBuf};

use npmtail_model::signals::Signal;
use npmtail_tests::root;

fn pages() -> Vec<PathBuf> {
    let folders = ["", "docs", "docs/guides", "docs/concepts"];
    let files = folders.iter().flat_map(|folder| root().join(folder).read_dir().unwrap());
    files.map(|file| file.unwrap().path()).filter(|path| path.extension() == Some("md".as_ref())).collect()
}

fn read(path: &Path) -> String {
    std::fs::read_to_string(path).unwrap()
}

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let is_kept = |c: &char| c.is_alphanumeric() || " -_".contains(*c);
    String::from_iter(heading.trim_start_matches('#').trim().to_lowercase().chars().filter(is_kept))
        .replace(' ', "-")
}

#[test]
fn every_link_leads_somewhere() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = read(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, wanted) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_heading =
                || read(&target).lines().any(|line| line.starts_with('#') && anchor(line) == wanted);
            if !target.exists() || !(wanted.is_empty() || has_heading()) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn the_index_lists_every_page() {
    let docs = root().join("docs");
    let index = read(&docs.join("README.md"));
    for page in pages() {
        let Ok(name) = page.strip_prefix(&docs) else { continue };
        assert!(name == "README.md" || index.contains(&format!("]({})", name.display())), "{name:?}");
    }
}

#[test]
fn each_signal_has_a_section_of_the_same_shape() {
    let page = read(&root().join("docs/signals.md"));
    for signal in Signal::ALL {
        let (_, rest) = page.split_once(&format!("\n### {signal}\n")).unwrap_or_else(|| panic!("{signal}"));
        let section = rest.split("\n#").next().unwrap();
        let labels =
            Vec::from_iter(section.lines().filter_map(|line| line.strip_prefix("- **")?.split("**").next()));
        assert_eq!(
            labels,
            ["What it detects.", "Why it matters.", "How often it fires.", "What to do."],
            "{signal}"
        );
    }
}
