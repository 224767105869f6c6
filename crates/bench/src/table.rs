//! Results as Markdown, a row at a time, so that a long part shows its progress.

pub fn begin(title: &str, columns: &[&str]) {
    let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
    println!("\n## {title}\n\nLoad average: {}\n", load.split(' ').next().unwrap_or_default());
    println!("| {} |\n|{}", columns.join(" | "), "---|".repeat(columns.len()));
}

pub fn row(label: &str, cells: impl IntoIterator<Item = String>) {
    println!("| {label} | {} |", Vec::from_iter(cells).join(" | "));
}

/// Rounded, with a comma between thousands.
pub fn whole(number: f64) -> String {
    let digits = format!("{number:.0}");
    let groups = digits.as_bytes().rchunks(3).rev().map(String::from_utf8_lossy);
    groups.collect::<Vec<_>>().join(",")
}
