//! A launched action's working folder: its files, archives, libraries and configuration.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use musher::Failure;

use super::{Action, JobXml};
use crate::Secrets;
use crate::launch::{Program, Scratch};
use crate::oozie::files::{Files, Location, children, missing, output};
use crate::oozie::outcome::error;
use crate::oozie::{Element, Properties, Settings, el, properties};

const OWN_LIBRARY_PATH: &str = "oozie.launcher.oozie.libpath";
/// A file up to this size is copied, so that it can be made executable and is safe from edits.
const COPIED_BYTES_MAX: u64 = 1 << 20;

pub(super) struct Stage<'a> {
    pub(super) action: &'a Action,
    pub(super) body: &'a Element,
    pub(super) files: Files<'a>,
    pub(super) folder: &'a Path,
    /// The action's, over its `job-xml` files.
    pub(super) configuration: Properties,
    /// What `<file>` elements have put in the folder.
    pub(super) linked: Vec<String>,
    /// Each as `path#alias`.
    pub(super) archives: Vec<String>,
    /// The files of `lib` and of the library paths, which are in the folder too.
    pub(super) libraries: Vec<PathBuf>,
}

impl<'a> Stage<'a> {
    pub(super) fn set(
        settings: &'a Settings,
        scratch: &'a Scratch<'a>,
        action: &'a Action,
    ) -> Result<Self, Failure> {
        let mut stage = Self {
            action,
            body: &action.body,
            files: Files::new(scratch.attempt(), settings),
            folder: scratch.folder(),
            configuration: Properties::new(),
            linked: Vec::new(),
            archives: Vec::new(),
            libraries: Vec::new(),
        };
        stage.configure()?;
        let listed = |name| action.body.texts(name).flat_map(|it| it.split(',')).map(str::trim);
        for file in listed("file").filter(|file| !file.is_empty()) {
            let (source, place) = stage.place(file)?;
            link(&source, &place)?;
            stage.linked.push(text(&place));
        }
        for archive in listed("archive").filter(|archive| !archive.is_empty()) {
            stage.unpack(archive)?;
        }
        if !matches!(&*action.body.name, "git" | "ssh") {
            stage.link_libraries()?;
        }
        Ok(stage)
    }

    fn configure(&mut self) -> Result<(), Failure> {
        let action = self.action;
        self.configuration = JobXml::of(action).read(&self.files, self.cache())?;
        if !action.properties.is_empty() {
            for value in self.configuration.values_mut() {
                *value = el::evaluate(value, &action.properties).unwrap_or_else(|_| value.clone());
            }
        }
        self.configuration.extend(action.configuration.clone());
        if let Some(name_node) = action.name_node.as_deref().and_then(Location::parse)
            && name_node.local(self.files.mounts())?.is_none()
        {
            self.configuration.insert("fs.defaultFS".into(), name_node.join("/").to_string());
        }
        let mapped = |(name, value): (&String, &String)| Ok((name.clone(), self.mounted(value)?));
        self.configuration =
            self.configuration.iter().map(mapped).collect::<Result<_, Failure>>()?;
        Ok(())
    }

    /// Fetches `path#alias`, and gives it with its place in the folder.
    fn place(&self, written: &str) -> Result<(PathBuf, PathBuf), Failure> {
        let (path, alias) = written.split_once('#').unwrap_or((written, ""));
        let location = self.action.locate(path);
        let name = Path::new(if alias.is_empty() { location.name() } else { alias }).file_name();
        let name = name.ok_or_else(|| error("JA008", format!("`{written}` has no name")))?;
        let source = self.files.fetch(&location, self.cache())?;
        Ok((source.ok_or_else(|| missing("JA008", &location))?, self.folder.join(name)))
    }

    fn unpack(&mut self, written: &str) -> Result<(), Failure> {
        let (archive, place) = self.place(written)?;
        fs::create_dir_all(&place)?;
        let is_zip = archive.extension().is_some_and(|it| it == "zip" || it == "jar");
        let (program, option) = if is_zip { ("unzip", "-qo") } else { ("tar", "-xf") };
        let mut unpack = Command::new(program);
        unpack.arg(option).arg(&archive).current_dir(&place);
        output::of(&mut unpack, self.files.attempt)?.or_error("JA008")?;
        let alias = place.file_name().unwrap_or_default().display();
        self.archives.push(format!("{}#{alias}", archive.display()));
        Ok(())
    }

    /// Puts the libraries in the folder, where a program finds them by their names alone. Of two
    /// with one name, the first counts.
    fn link_libraries(&mut self) -> Result<(), Failure> {
        let mut libraries = Vec::new();
        for location in self.library_locations()? {
            match self.files.fetch(&location, self.cache())? {
                Some(folder) if folder.is_dir() => libraries.extend(children(&folder)?),
                file => libraries.extend(file),
            }
        }
        for library in libraries.into_iter().filter(|path| path.exists()) {
            let place = self.folder.join(library.file_name().unwrap_or_default());
            if place.symlink_metadata().is_err() {
                link(&library, &place)?;
                self.libraries.extend(library.is_file().then_some(library));
            }
        }
        Ok(())
    }

    fn library_locations(&self) -> Result<Vec<Location>, Failure> {
        let lists = self.action.library_path.iter().chain(self.configuration.get(OWN_LIBRARY_PATH));
        let listed = lists.flat_map(|list| list.split(',')).map(str::trim);
        // Many jobs name Oozie's own share lib, which is large and holds only folders of clients.
        let is_wanted =
            |it: &&str| !it.is_empty() && !it.trim_end_matches('/').ends_with("/share/lib");
        // Beeline needs no Hadoop beside it, and a query seldom needs a library.
        let is_local_only = self.body.name == "hive2" && self.client("hadoop").locate().is_none();
        let mut locations = Vec::new();
        for folder in ["lib"].into_iter().chain(listed.filter(is_wanted)) {
            let location = self.action.locate(folder);
            if !is_local_only || location.local(self.files.mounts())?.is_some() {
                locations.push(location);
            }
        }
        Ok(locations)
    }

    /// Those of the libraries and of the action's files that are jars.
    pub(super) fn jars(&self) -> Vec<String> {
        let libraries = self.libraries.iter().map(|library| text(library));
        libraries.chain(self.linked.clone()).filter(|path| path.ends_with(".jar")).collect()
    }

    /// What a cluster's tasks need in their own folders: the action's files, and the libraries
    /// whose names have none of these endings.
    pub(super) fn files_except(&self, endings: &[&str]) -> Vec<String> {
        let libraries = self.libraries.iter().map(|library| text(library));
        let others = libraries.filter(|path| !endings.iter().any(|ending| path.ends_with(ending)));
        self.linked.iter().cloned().chain(others).collect()
    }

    /// A client's tool with Hadoop's generic options, which go between its name and its own.
    pub(super) fn hadoop_tool(
        &self,
        client: &str,
        tool: &str,
        configuration: &Properties,
    ) -> Result<Program, Failure> {
        let jars = self.jars();
        let program = self
            .client(client)
            .args([tool])
            .args(defines(configuration))
            .args(each("-libjars", uris(&jars)))
            .args(each("-files", uris(&self.files_except(&[".jar"]))))
            .args(each("-archives", uris(&self.archives)));
        Ok(with_class_path(program, "HADOOP_CLASSPATH", &jars))
    }

    /// The local path of a script or a key. If there is none, the client is left to say so.
    pub(super) fn resource(&self, written: &str) -> Result<String, Failure> {
        if let Some(linked) =
            self.linked.iter().find(|it| Path::new(it) == self.folder.join(written))
        {
            return Ok(linked.clone());
        }
        let location = self.action.locate(written.split('#').next().unwrap_or(written));
        let found =
            self.files.fetch(&location, self.cache())?.or(location.local(self.files.mounts())?);
        found.map(|path| text(&path)).ok_or_else(|| missing("JA008", &location))
    }

    /// Writes a file into the folder, and gives its path.
    pub(super) fn write(&self, name: &str, content: &str) -> Result<String, Failure> {
        let path = self.folder.join(name);
        fs::write(&path, content)?;
        Ok(text(&path))
    }

    pub(super) fn write_configuration(&self) -> Result<String, Failure> {
        self.write(".action.xml", &properties::to_xml(&self.configuration))
    }

    /// Points a URI under a mount at its local folder: alone, after `name=`, or in a comma list.
    pub(super) fn mounted(&self, argument: &str) -> Result<String, Failure> {
        let piece = |piece: &str| {
            let start =
                piece.find("://").and_then(|at| piece[..at].rfind('=')).map_or(0, |at| at + 1);
            let location =
                Location::parse(&piece[start..]).filter(|_| !piece[start..].starts_with("file:"));
            let is_served =
                |it: &Location| self.files.mounts().iter().any(|mount| mount.serves(it));
            let local =
                location.filter(is_served).map(|it| it.local(self.files.mounts())).transpose()?;
            // A script may append a name to a path that ends with a slash.
            let local =
                local.flatten().map(|it| if piece.ends_with('/') { it.join("") } else { it });
            Ok(local
                .map_or(piece.into(), |it| format!("{}file://{}", &piece[..start], it.display())))
        };
        Ok(argument.split(',').map(piece).collect::<Result<Vec<String>, Failure>>()?.join(","))
    }

    /// The text of each element of this name, [mounted](Self::mounted).
    pub(super) fn arguments(&self, name: &str) -> Result<Vec<String>, Failure> {
        self.body.texts(name).map(|argument| self.mounted(argument)).collect()
    }

    pub(super) fn required(&self, name: &str) -> Result<&'a str, Failure> {
        self.body.text_of(name).ok_or_else(|| error("JA018", format!("`<{name}>` is empty")))
    }

    pub(super) fn client(&self, name: &str) -> Program {
        self.files.settings.program(name)
    }

    pub(super) fn secrets(&self) -> Secrets {
        let mut secrets = self.action.secrets.clone();
        self.configuration.iter().for_each(|(name, value)| secrets.search_property(name, value));
        secrets
    }

    /// Where copies from a cluster go, out of the program's sight.
    fn cache(&self) -> &Path {
        self.folder.parent().unwrap_or(self.folder)
    }
}

pub(super) fn link(source: &Path, place: &Path) -> Result<(), Failure> {
    if place.symlink_metadata().is_ok() {
        return Ok(());
    }
    if source.is_dir() || source.metadata()?.len() > COPIED_BYTES_MAX {
        return Ok(symlink(source, place)?);
    }
    fs::copy(source, place)?;
    Ok(fs::set_permissions(place, Permissions::from_mode(0o700))?)
}

/// Each property as `name=value`, but for those that are meant for Oozie or for us.
pub(super) fn settings_of(configuration: &Properties) -> impl Iterator<Item = String> {
    let is_ours = |name: &str| name.starts_with("oozie.") || name.starts_with("musher.");
    let theirs = configuration.iter().filter(move |(name, _)| !is_ours(name));
    theirs.map(|(name, value)| format!("{name}={value}"))
}

/// Each property as Hadoop's generic option.
pub(super) fn defines(configuration: &Properties) -> impl Iterator<Item = String> {
    each("-D", settings_of(configuration))
}

/// Local paths as the list that Hadoop takes, unless there are none.
pub(super) fn uris(paths: &[String]) -> Option<String> {
    let uris: Vec<_> =
        paths.iter().map(|it| format!("file://{}", it.replace(' ', "%20"))).collect();
    (!uris.is_empty()).then(|| uris.join(","))
}

/// Puts jars in front of what the engine's own environment has in this variable.
pub(super) fn with_class_path(mut program: Program, variable: &str, jars: &[String]) -> Program {
    if !jars.is_empty() {
        let entries: Vec<_> = jars.iter().cloned().chain(std::env::var(variable)).collect();
        program.env.insert(variable.into(), entries.join(":"));
    }
    program
}

/// Puts an option before each value.
pub(super) fn each(
    option: &str,
    values: impl IntoIterator<Item = impl Into<String>>,
) -> impl Iterator<Item = String> {
    values.into_iter().flat_map(move |value| [option.into(), value.into()])
}

pub(super) fn text(path: &Path) -> String {
    path.display().to_string()
}
