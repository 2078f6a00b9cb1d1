//! Finding the files in a folder, as dag-factory does.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use super::ignore::{self, IGNORE_FILE, Rules, Syntax, Verdict};
use super::kind::Kind;
use crate::dag::DagFile;
use crate::dag::read::paths::has_extension;
use crate::{FileLimits, Problem, Report};

/// What one look at a folder found.
#[derive(Debug, Default, PartialEq)]
pub(super) struct Listing {
    /// Those that are named like DAGs' files.
    pub(super) files: Vec<PathBuf>,
    /// Zip files, in which Airflow would look for DAGs too.
    pub(super) archives: Vec<PathBuf>,
    /// Files that may name an Oozie coordinator or bundle.
    pub(super) properties: Vec<PathBuf>,
    /// The folders of which nothing is known.
    pub(super) unread: Vec<PathBuf>,
    pub(super) reports: Vec<Report>,
}

/// What becomes of names that begin with a `.`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Hidden {
    Skipped,
    Listed,
}

/// A folder, from the root, and the rules of those above it.
type Pending = (PathBuf, Vec<Rc<Rules>>);

struct Walk<'a> {
    root: &'a Path,
    syntax: Syntax,
    hidden: Hidden,
    limits: &'a FileLimits,
    /// Links are followed, but no folder is entered twice.
    visited: HashSet<PathBuf>,
    listing: Listing,
}

pub(super) fn list(root: &Path, syntax: Syntax, hidden: Hidden, limits: &FileLimits) -> Listing {
    let (visited, listing) = Default::default();
    let mut walk = Walk { root, syntax, hidden, limits, visited, listing };
    let mut pending: Vec<Pending> = vec![Default::default()];
    while let Some((folder, rules)) = pending.pop() {
        match walk.enter(&folder, rules) {
            Ok(inner) => pending.extend(inner.into_iter().rev()),
            Err(report) => {
                walk.listing.unread.push(root.join(folder));
                walk.listing.reports.push(report);
            }
        }
    }
    walk.listing
}

impl Walk<'_> {
    /// Lists a folder's files, and gives its folders.
    fn enter(&mut self, folder: &Path, mut rules: Vec<Rc<Rules>>) -> Result<Vec<Pending>, Report> {
        let path: PathBuf = self.root.join(folder).components().collect();
        let refuse = |cause| unreadable(&path, &cause);
        if !self.visited.insert(path.canonicalize().map_err(refuse)?) {
            return Ok(Vec::new());
        }
        let names = path.read_dir().and_then(|all| all.map(|it| Ok(it?.file_name())).collect());
        let mut names: Vec<_> = names.map_err(refuse)?;
        names.sort();
        if names.iter().any(|name| name == IGNORE_FILE) {
            let file = path.join(IGNORE_FILE);
            rules.push(Rules::read(&file, folder, self.syntax, self.limits)?.into());
        }
        let (above, mut inner): (Vec<_>, _) = (rules.iter().map(|it| &**it).collect(), Vec::new());
        if self.hidden == Hidden::Skipped {
            names.retain(|name| !name.as_encoded_bytes().starts_with(b"."));
        }
        for name in &names {
            let (entry, found) = (path.join(name), path.join(name).metadata());
            let is_folder = found.as_ref().is_ok_and(|it| it.is_dir());
            let is_archive = has_extension(&entry, "zip");
            let is_properties = has_extension(&entry, "properties");
            let is_named = is_archive || is_properties || DagFile::is_named_like_one(&entry);
            // A pipe would block whoever read it.
            if found.as_ref().is_ok_and(|it| !(is_folder || is_named && it.is_file())) {
                continue;
            }
            match (ignore::judge(&above, &folder.join(name), is_folder, self.syntax), found) {
                (Verdict::Ignored, _) => {}
                (Verdict::Disputed(_), _)
                    if is_properties || self.is_python_without_dags(&entry) => {}
                (Verdict::Disputed(report), _) => self.add(report),
                (Verdict::Kept, _) if is_folder => inner.push((folder.join(name), rules.clone())),
                (Verdict::Kept, Err(cause)) if !is_named => self.pass_over(entry, &cause),
                (Verdict::Kept, _) if is_archive => self.listing.archives.push(entry),
                (Verdict::Kept, _) if is_properties => self.listing.properties.push(entry),
                (Verdict::Kept, _) => self.listing.files.push(entry),
            }
        }
        Ok(inner)
    }

    fn is_python_without_dags(&self, file: &Path) -> bool {
        has_extension(file, "py") && Kind::of(file, self.limits) == Kind::Neither
    }

    /// It may be a link to a folder that a deploy has yet to put there.
    fn pass_over(&mut self, entry: PathBuf, cause: &io::Error) {
        if cause.kind() != io::ErrorKind::NotFound {
            self.add(unreadable(&entry, cause));
        } else if entry.is_symlink() {
            let problem = Problem::warning("broken-link", "this link leads nowhere");
            self.add(Report::new(&entry, vec![problem.suggest("repoint it, or remove it")]));
        }
        self.listing.unread.push(entry);
    }

    fn add(&mut self, report: Report) {
        match self.listing.reports.iter_mut().find(|it| it.path == report.path) {
            Some(earlier) => earlier.problems.extend(report.problems),
            None => self.listing.reports.push(report),
        }
    }
}

fn unreadable(folder: &Path, cause: &io::Error) -> Report {
    let problem = Problem::error("unreadable", format!("cannot read the folder: {cause}"));
    let remedy = format!("check the path and its permissions, or name it in {IGNORE_FILE}");
    Report::new(folder, vec![problem.suggest(remedy)])
}
