//! Finding on this machine the files that an application names by their paths on a cluster.

use std::path::{Path, PathBuf};

use crate::oozie::definition::WORKFLOW_FILE;
use crate::oozie::files::Location;
use crate::oozie::{Mount, Properties};

pub(in crate::oozie) const COORDINATOR_PATH: &str = "oozie.coord.application.path";
pub(in crate::oozie) const BUNDLE_PATH: &str = "oozie.bundle.application.path";
pub(super) const COORDINATOR_FILE: &str = "coordinator.xml";
pub(super) const BUNDLE_FILE: &str = "bundle.xml";

/// A definition's folder, here and on the cluster.
#[derive(Clone)]
pub(super) struct Deployment<'a> {
    folder: PathBuf,
    deployed: Option<Location>,
    mounts: &'a [Mount],
}

/// The path of the bundle or coordinator that properties name, and its file's usual name.
pub(super) fn named_by(properties: &Properties) -> Option<(&str, &'static str)> {
    let named = |(name, file)| Some((properties.get(name)?.trim(), file));
    [(BUNDLE_PATH, BUNDLE_FILE), (COORDINATOR_PATH, COORDINATOR_FILE)].into_iter().find_map(named)
}

pub(super) fn name_node(properties: &Properties) -> Option<&str> {
    let names = ["nameNode", "name_node", "fs.defaultFS", COORDINATOR_PATH, BUNDLE_PATH];
    let mut values = names.into_iter().filter_map(|name| properties.get(name));
    values.find(|it| Location::parse(it).is_some()).map(String::as_str).or(Some("hdfs:///"))
}

pub(super) fn with_file_name(path: &str, usual: &str) -> String {
    match path.trim_end_matches('/') {
        file if file.to_lowercase().ends_with(".xml") => file.into(),
        folder => format!("{folder}/{usual}"),
    }
}

/// The file that a properties file in `folder` names. It is looked for under the end of its path, in
/// that folder and those above it, then in the mounts, and then by its name alone.
pub(super) fn find(path: &str, folder: &Path, mounts: &[Mount]) -> Option<PathBuf> {
    let location = Location::of_file(folder).join(path);
    let local = location.local(mounts).ok().flatten().filter(|it| it.is_file());
    if location.is_file_uri() && local.is_some() {
        return local;
    }
    let parts: Vec<_> = location.parts().collect();
    let mut endings = (0..parts.len().saturating_sub(1)).map(|at| PathBuf::from_iter(&parts[at..]));
    let under = |end: PathBuf| folder.ancestors().map(|it| it.join(&end)).find(|it| it.is_file());
    let beside = || Some(folder.join(location.name())).filter(|it| it.is_file());
    // A folder of the same name may be another copy, so the nearest one is preferred.
    let own = || {
        beside().filter(|it| parts.len() > 1 && it.ends_with(parts[parts.len() - 2..].join("/")))
    };
    own().or_else(|| endings.find_map(under)).or(local).or_else(beside)
}

impl<'a> Deployment<'a> {
    pub(super) fn new(file: &Path, properties: &Properties, mounts: &'a [Mount]) -> Self {
        let deployed = named_by(properties).map(|(path, usual)| with_file_name(path, usual));
        let deployed = deployed.and_then(|it| Location::on(name_node(properties), &it).ok());
        let folder = file.parent().unwrap_or(file).into();
        Self { folder, deployed: deployed.map(|it| it.parent()), mounts }
    }

    /// The application's own folder wins over a mount, and a mount over the folders around it.
    pub(super) fn locate(&self, path: &str) -> Location {
        let own = Location::of_file(&self.folder);
        let location =
            self.deployed.as_ref().filter(|_| path.starts_with('/')).unwrap_or(&own).join(path);
        let is_there = |path: &PathBuf| {
            path.is_file()
                || path.join(WORKFLOW_FILE).is_file()
                || path.join(COORDINATOR_FILE).is_file()
        };
        let mut copies = self.copies(&location);
        let mounted = || location.local(self.mounts).ok().flatten().filter(is_there);
        let found = copies.next().flatten().filter(is_there).or_else(mounted);
        let found = found.or_else(|| copies.flatten().find(is_there));
        found.map_or(location.clone(), |path| Location::of_file(&path))
    }

    /// Where it would be in the application's folder, and then in each folder above that one, as far
    /// as their names are the cluster's.
    fn copies(&self, location: &Location) -> impl Iterator<Item = Option<PathBuf>> {
        let first = self.deployed.clone().map(|deployed| (deployed, &*self.folder));
        let pairs = std::iter::successors(first, |(deployed, folder)| {
            let is_same = folder.file_name().is_some_and(|name| name == deployed.name());
            Some((deployed.parent(), folder.parent().filter(|_| is_same)?))
        });
        pairs.map(|(deployed, folder)| Some(folder.join(location.under(&deployed)?)))
    }
}
