//! The unified diff.

use std::io::Cursor;

use expect_test::expect;
use npmtail_inspect::PatchLimits;

use crate::pack::package;

fn patch(old: Option<&[u8]>, new: &[u8], patch_bytes: usize) -> String {
    let limits = PatchLimits { patch_bytes, ..PatchLimits::FOR_A_TERMINAL };
    npmtail_inspect::patch(old.map(Cursor::new), Cursor::new(new), limits).unwrap().to_string()
}

fn patch_of(old: &[(&str, &str)], new: &[(&str, &str)]) -> String {
    patch(Some(&package(old)), &package(new), usize::MAX)
}

#[test]
fn it_shows_files_that_were_added_removed_and_changed() {
    let old = [("same.js", "a\n"), ("changed.js", "a\nb\nc\n"), ("removed.js", "a"), ("logo.png", "\0a")];
    let new = [("same.js", "a\n"), ("changed.js", "a\nB\nc\n"), ("added.js", "a\n"), ("logo.png", "\0b")];
    expect![[r#"
        --- /dev/null
        +++ b/added.js
        @@ -0,0 +1 @@
        +a
        --- a/changed.js
        +++ b/changed.js
        @@ -1,3 +1,3 @@
         a
        -b
        +B
         c
        Binary files a/logo.png and b/logo.png differ
        --- a/removed.js
        +++ /dev/null
        @@ -1 +0,0 @@
        -a
        \ No newline at end of file
    "#]]
    .assert_eq(&patch_of(&old, &new));
}

#[test]
fn nothing_in_it_can_steer_a_terminal_or_hide_a_script() {
    let text = patch_of(&[], &[("a\x1b[2J\n.js", "/*\0*/\x1b]0;title\x07\rrun()\u{202e}\u{9b}\n")]);
    assert!(!text.contains(|c: char| c != '\n' && !matches!(c, ' '..='~')), "{text:?}");
    assert!(text.contains("run()"), "{text}");
}

#[test]
fn a_small_change_to_a_minified_file_is_a_small_patch() {
    let half = |from| (from..from + 20_000).map(|index| format!("var a{index}=1;")).collect::<String>();
    let old = format!("{}{}", half(0), half(20_000));
    let new = format!("{}inert();{}", half(0), half(20_000));
    expect![[r#"
        # Long lines of min.js are folded, and the line numbers count the pieces.
        --- a/min.js
        +++ b/min.js
        @@ -19998,6 +19998,7 @@
         var a19997=1;
         var a19998=1;
         var a19999=1;
        +inert();
         var a20000=1;
         var a20001=1;
         var a20002=1;
    "#]]
    .assert_eq(&patch_of(&[("min.js", &old)], &[("min.js", &new)]));
}

#[test]
fn it_says_what_it_leaves_out() {
    let tarball = package(&[("a.js", &"line\n".repeat(1000))]);
    let text = patch(None, &tarball, 200);
    assert!(
        text.len() < 300 && text.ends_with("+line\n# The rest is left out, as the patch is over 200 B.\n")
    );
    assert!(patch(None, &tarball[..40], 200).contains("# The new tarball was not read to its end"));
}

#[test]
fn invisible_characters_are_shown() {
    let text = patch_of(&[], &[("a.js", "run('é\u{e0150}\u{e0041}')\n")]);
    assert!(text.ends_with("+run('é\\u{e0150}\\u{e0041}')\n"), "{text}");
}
