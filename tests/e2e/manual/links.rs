//! Links within the repository. Others are not followed.

use crate::pages::{self, Page, assert_none};

/// The anchor that GitHub gives a heading.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

fn leads_somewhere(page: &Page, link: &str) -> bool {
    let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
    let target = if file.is_empty() { page.path.clone() } else { page.path.with_file_name(file) };
    target.exists()
        && (fragment.is_empty()
            || pages::read(target).headings.iter().any(|heading| anchor(heading) == fragment))
}

#[test]
fn every_link_leads_somewhere() {
    let mut faults = Vec::new();
    for page in pages::all() {
        let own = page.links.iter().filter(|link| !link.contains("://"));
        let dead = own.filter(|link| !leads_somewhere(&page, link));
        faults.extend(dead.map(|link| format!("{}: {link} leads nowhere", page.name)));
    }
    assert_none(faults);
}

#[test]
fn the_readme_links_to_every_page() {
    let pages = pages::all();
    let (readme, docs) = pages.split_first().unwrap();
    let top = docs.iter().filter(|page| page.name.matches('/').count() == 1);
    let missing = top.filter(|page| !readme.links.contains(&page.name));
    assert_none(missing.map(|page| format!("README.md lacks {}", page.name)).collect());
}
