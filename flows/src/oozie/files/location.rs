//! Where a path leads: to the local disk, into a mount, or to the Hadoop client.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use musher::{Error, Failure};
use serde::{Deserialize, Serialize};

use crate::oozie::outcome::error;

/// A path with its file system, as Hadoop writes it: nothing in it is percent-encoded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Location {
    scheme: String,
    authority: String,
    pub(super) path: String,
}

/// A local folder that stands in for a cluster's. It is parsed from `URI=DIR`.
///
/// `hdfs://namenode:8020/data=local` covers what is under that URI, and `hdfs://=local` covers
/// every name node. The longest match wins.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mount {
    at: Location,
    folder: PathBuf,
}

impl FromStr for Mount {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let parts = text.rsplit_once('=').and_then(|(uri, it)| Some((Location::parse(uri)?, it)));
        let (at, folder) = parts
            .ok_or_else(|| Error::Invalid("write it like hdfs://namenode:8020=data".into()))?;
        let folder =
            std::path::absolute(folder).map_err(|cause| Error::Invalid(cause.to_string()))?;
        Ok(Self { at, folder })
    }
}

impl Mount {
    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Whether it is somewhere on that file system.
    pub(crate) fn serves(&self, location: &Location) -> bool {
        let is_default = self.at.authority.is_empty() || location.authority.is_empty();
        self.at.shares_file_system(location) || self.at.scheme == location.scheme && is_default
    }
}

impl Location {
    /// Gives `None` if there is no scheme.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        let (scheme, rest) = text.split_once(":/")?;
        let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.chars().all(|it| it.is_ascii_alphanumeric() || "+-.".contains(it));
        let (authority, path) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        let (scheme, path) = (scheme.to_lowercase(), format!("/{}", path.trim_start_matches('/')));
        is_scheme.then(|| Self { scheme, authority: authority.into(), path })
    }

    pub(crate) fn of_file(path: &Path) -> Self {
        let path = std::path::absolute(path).as_deref().unwrap_or(path).display().to_string();
        Self { scheme: "file".into(), authority: String::new(), path }
    }

    /// Resolves the path of a file command, which may lean on a name node.
    pub(crate) fn on(name_node: Option<&str>, text: &str) -> Result<Self, Failure> {
        match (Self::parse(text), name_node.and_then(Self::parse)) {
            (Some(own), Some(base)) if own.authority.is_empty() && own.scheme == base.scheme => {
                Ok(base.join(&own.path))
            }
            (Some(own), _) => Ok(own),
            (None, Some(base)) if text.starts_with('/') => Ok(base.join(text)),
            (None, Some(_)) => {
                Err(error("FS011", format!("`{text}` is relative; begin it with /")))
            }
            (None, None) => Err(error(
                "FS001",
                format!(
                    "`{text}` has no scheme; begin it with hdfs:// or file://, or set name-node"
                ),
            )),
        }
    }

    /// Resolves a URI, an absolute path or a relative one against this folder.
    pub(crate) fn join(&self, text: &str) -> Self {
        let path = match text.starts_with('/') {
            true => text.into(),
            false => format!("{}/{text}", self.path.trim_end_matches('/')),
        };
        Self::parse(text).unwrap_or_else(|| Self { path, ..self.clone() })
    }

    /// Where a file is that the application in this folder reads. What lies under the application's
    /// path on a cluster is read from this folder.
    pub(crate) fn locate(
        &self,
        path: &str,
        deployed_at: Option<&str>,
        name_node: Option<&str>,
    ) -> Self {
        let deployed = deployed_at.and_then(Self::parse);
        let deployed =
            deployed.map(|it| if it.name().ends_with(".xml") { it.parent() } else { it });
        // A sub-workflow under `wf:appPath()` has a local path, though its files are a cluster's.
        let cluster =
            deployed.clone().filter(|it| !it.is_file_uri()).or_else(|| Self::parse(name_node?));
        let location =
            cluster.as_ref().filter(|_| path.starts_with('/')).unwrap_or(self).join(path);
        let inside = deployed.and_then(|folder| location.under(&folder));
        let inside = inside.filter(|rest| !rest.split('/').any(|part| part == ".."));
        inside.map_or_else(|| location.clone(), |rest| self.join(rest))
    }

    /// As Hadoop's client prints it.
    pub(super) fn normalized(&self) -> Self {
        Self { path: format!("/{}", self.parts().collect::<Vec<_>>().join("/")), ..self.clone() }
    }

    pub(crate) fn name(&self) -> &str {
        self.parts().last().unwrap_or_default()
    }

    /// Whether it comes to `/` once each `..` is followed.
    pub(super) fn is_root(&self) -> bool {
        let step = |depth: usize, part: &str| match part {
            ".." => depth.saturating_sub(1),
            _ => depth + 1,
        };
        self.parts().fold(0, step) == 0
    }

    pub(crate) fn parent(&self) -> Self {
        let path = self.path.trim_end_matches('/').rsplit_once('/').map_or("", |(path, _)| path);
        Self { path: format!("/{}", path.trim_start_matches('/')), ..self.clone() }
    }

    pub(crate) fn is_file_uri(&self) -> bool {
        self.scheme == "file"
    }

    pub(crate) fn shares_file_system(&self, other: &Self) -> bool {
        self.scheme == other.scheme && self.authority.eq_ignore_ascii_case(&other.authority)
    }

    /// The rest of the path, if it lies in that folder.
    pub(crate) fn under(&self, folder: &Self) -> Option<&str> {
        let rest = self.path.strip_prefix(folder.path.trim_end_matches('/'))?;
        let is_inside =
            self.shares_file_system(folder) && (rest.is_empty() || rest.starts_with('/'));
        is_inside.then(|| rest.trim_start_matches('/'))
    }

    /// Its place on this machine, or `None` if it is the Hadoop client's.
    pub(crate) fn local(&self, mounts: &[Mount]) -> Result<Option<PathBuf>, Failure> {
        let split = self.split(mounts)?;
        Ok(split.map(|(root, parts)| parts.iter().fold(root, |path, part| path.join(part))))
    }

    /// Like [`local`](Self::local), as the mount's folder and the names below it.
    pub(super) fn split(&self, mounts: &[Mount]) -> Result<Option<(PathBuf, Vec<&str>)>, Failure> {
        let serves = |mount: &&Mount| mount.serves(self);
        let roots: Vec<(Vec<_>, _)> =
            mounts.iter().filter(serves).map(|it| (it.at.parts().collect(), &it.folder)).collect();
        let mut parts = Vec::new();
        for part in self.parts() {
            if part != ".." {
                parts.push(part);
            } else if roots.iter().any(|(root, _)| *root == parts) || parts.pop().is_none() {
                return Err(error("FS011", format!("`{self}` leaves its mount; remove the `..`")));
            }
        }
        let around = roots.iter().filter(|(root, _)| parts.starts_with(root));
        match around.max_by_key(|(root, _)| root.len()) {
            Some((root, folder)) => Ok(Some((folder.into(), parts.split_off(root.len())))),
            None if self.scheme != "file" => Ok(None),
            None if self.authority.is_empty() => Ok(Some(("/".into(), parts))),
            None => Err(error("FS011", format!("`{self}` names a host; begin it with file:///"))),
        }
    }

    pub(crate) fn parts(&self) -> impl Iterator<Item = &str> {
        self.path.split('/').filter(|part| !matches!(*part, "" | "."))
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}{}", self.scheme, self.authority, self.path)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_stays_in_its_mount_or_goes_to_the_client() {
        let mounts = ["hdfs://nn/a=/one", "hdfs://nn/a/b=/two"].map(|it| it.parse().unwrap());
        let local = |uri| Location::parse(uri).unwrap().local(&mounts).map_err(drop);
        assert_eq!(local("hdfs://NN//a/x/../y"), Ok(Some("/one/y".into())));
        assert_eq!(local("hdfs://nn/a/b//etc"), Ok(Some("/two/etc".into())));
        assert_eq!(local("file:/tmp"), Ok(Some("/tmp".into())));
        assert_eq!((local("hdfs://nn/ab"), local("hdfs://other/a")), (Ok(None), Ok(None)));
        assert_eq!((local("hdfs://nn/a/x/../../a"), local("hdfs://nn/..")), (Err(()), Err(())));
    }
}
