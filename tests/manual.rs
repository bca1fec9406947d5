//! `src/lib.rs` has rustdoc compile the manual's code. No page or snippet may escape that.

use std::fs;
use std::path::Path;

const LIB: &str = include_str!("../src/lib.rs");

#[test]
fn every_rust_snippet_in_the_manual_is_compiled() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let docs = fs::read_dir(root.join("docs"))
        .unwrap()
        .map(|it| it.unwrap().path());
    let pages = (docs.filter(|it| it.extension() == Some("md".as_ref())))
        .chain(["README.md", "CHANGELOG.md"].map(|it| root.join(it)));
    let mut snippets = 0;
    for path in pages {
        let page = path.strip_prefix(root).unwrap();
        let text = fs::read_to_string(&path).unwrap();
        let fences = text
            .lines()
            .filter_map(|it| it.trim_start().strip_prefix("```"));
        for language in fences.step_by(2) {
            if language.is_empty() || language.starts_with("rust") {
                let include = format!("include_str!(\"../{}\")", page.display());
                assert!(LIB.contains(&include), "src/lib.rs lacks {include}");
                assert!(
                    !language.contains("ignore"),
                    "{page:?} has a snippet that is ignored"
                );
                snippets += 1;
            }
        }
    }
    assert!(snippets > 10);
}
