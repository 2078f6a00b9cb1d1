//! Every link between the project's own pages leads somewhere.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use walkdir::WalkDir;

/// Its links, and the anchors of its headings as GitHub makes them.
fn read(page: &Path) -> (Vec<String>, BTreeSet<String>) {
    let text = std::fs::read_to_string(page).unwrap();
    let (mut links, mut anchors, mut heading) = (Vec::new(), BTreeSet::new(), None::<String>);
    for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
        match event {
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                links.push(dest_url.to_string());
            }
            Event::Start(Tag::Heading { .. }) => heading = Some(String::new()),
            Event::Text(text) | Event::Code(text) => heading.iter_mut().for_each(|it| *it += &text),
            Event::End(TagEnd::Heading(_)) => {
                let mut anchor = heading.take().unwrap().to_lowercase().replace(' ', "-");
                anchor.retain(|it| it.is_alphanumeric() || "-_".contains(it));
                anchors.insert(anchor);
            }
            _ => {}
        }
    }
    (links, anchors)
}

fn pages(root: &Path) -> Vec<PathBuf> {
    let is_ours = |name: &str| !["target", "node_modules", ".git"].contains(&name);
    let entries = WalkDir::new(root).into_iter();
    let entries = entries.filter_entry(|it| is_ours(&it.file_name().to_string_lossy()));
    let paths = entries.map(|it| it.unwrap().into_path());
    paths.filter(|it| it.extension().is_some_and(|it| it == "md")).collect()
}

#[test]
fn links_and_anchors_exist_and_the_index_has_every_page() {
    let (root, mut broken) = (Path::new(env!("CARGO_MANIFEST_DIR")).join(".."), Vec::new());
    for page in pages(&root) {
        for link in read(&page).0.into_iter().filter(|it| !it.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((&link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !anchor.is_empty() && !read(&target).1.contains(anchor) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");

    let (mut index, manual) = (read(&root.join("docs/README.md")).0, pages(&root.join("docs")));
    index.push("README.md".into());
    assert!(manual.len() > 1);
    for page in manual {
        assert!(index.iter().any(|it| page.ends_with(it)), "the index lacks {}", page.display());
    }
}
