//! Hadoop's configuration files, with the files that they include.

use std::path::{Path, PathBuf};

use musher::Failure;

use super::files::{Location, Mount};
use super::{Element, Properties, encoding, properties};
use crate::{FileLimits, Problem, Report, Source};

const XINCLUDE: &str = "http://www.w3.org/2001/XInclude";
/// For a file and all that it includes. It also ends a cycle.
const INCLUDES_MAX: usize = 32;
/// It picks the same properties as including the whole file does.
const EVERY_PROPERTY: [&str; 2] =
    ["xpointer(/configuration/*)", "xpointer(/configuration/property)"];

/// Gives the local path of a file, or `None` if there is no such file.
type Fetch<'a> = &'a dyn Fn(&Location) -> Result<Option<PathBuf>, Failure>;

struct Reader<'a> {
    limits: &'a FileLimits,
    fetch: Fetch<'a>,
    includes: usize,
    properties: Properties,
}

/// Reads `file`, which is a copy of what is at `location`. A later property overrides an earlier.
pub(super) fn read(
    file: &Path,
    location: &Location,
    limits: &FileLimits,
    fetch: Fetch,
) -> Result<Properties, Report> {
    let source = encoding::read_xml(file, limits)?;
    let root = Element::read(&source, limits.depth)?;
    if root.name != "configuration" {
        let message = format!("`<{}>` is not a configuration", root.name);
        return Err(refuse(&source, &root, message, "put the properties in `<configuration>`"));
    }
    let mut reader = Reader { limits, fetch, includes: 0, properties: Properties::new() };
    reader.take(&root, &source, location)?;
    Ok(reader.properties)
}

/// Like [`read`], for a file that is on this machine with all that it includes.
pub(super) fn read_local(
    file: &Path,
    limits: &FileLimits,
    mounts: &[Mount],
) -> Result<Properties, Report> {
    let fetch = |location: &Location| match location.local(mounts)? {
        Some(path) => Ok(path.exists().then_some(path)),
        None => Err(Failure::new("it is not on this machine")),
    };
    read(file, &Location::of_file(file), limits, &fetch)
}

impl Reader<'_> {
    fn take(&mut self, root: &Element, source: &Source, at: &Location) -> Result<(), Report> {
        let mut unread = vec![root];
        while let Some(element) = unread.pop() {
            match &*element.name {
                "configuration" => unread.extend(element.children.iter().rev()),
                "property" => {
                    if let Some(include) = element.descendants().find(|it| it.namespace == XINCLUDE)
                    {
                        let message = "a part of a property cannot be included".into();
                        return Err(refuse(source, include, message, "include the whole property"));
                    }
                    self.properties.extend(properties::of_property(element));
                }
                "include" if element.namespace == XINCLUDE => {
                    let fallback = self.include(element, source, at)?;
                    unread.extend(fallback.iter().rev());
                }
                other => {
                    let message = format!("`<{other}>` does not belong in a configuration");
                    return Err(refuse(source, element, message, "make it a `<property>`"));
                }
            }
        }
        Ok(())
    }

    /// Takes the file that it names, or else gives what its `<xi:fallback>` holds.
    fn include<'e>(
        &mut self,
        include: &'e Element,
        source: &Source,
        at: &Location,
    ) -> Result<&'e [Element], Report> {
        let refuse = |message: String, remedy| refuse(source, include, message, remedy);
        self.includes += 1;
        if self.includes > INCLUDES_MAX {
            let message = format!("over {INCLUDES_MAX} files are included");
            return Err(refuse(message, "look for a file that includes itself"));
        }
        if let Some(pointer) = include.attributes.get("xpointer")
            && !EVERY_PROPERTY.contains(&&**pointer)
        {
            let message = format!("`{pointer}` picks a part of a file");
            return Err(refuse(message, "remove `xpointer`, and include a whole file"));
        }
        let location = at.parent().join(include.attribute("href"));
        let unreadable = |cause: &str| {
            refuse(format!("`{location}` cannot be included: {cause}"), "correct `href`")
        };
        let file = (self.fetch)(&location).map_err(|failure| unreadable(failure.message()))?;
        let Some(file) = file else {
            let fallback = include.child("fallback").map(|it| &*it.children);
            return fallback.ok_or_else(|| unreadable("it does not exist"));
        };
        let included = encoding::read_xml(&file, self.limits)?;
        self.take(&Element::read(&included, self.limits.depth)?, &included, &location)?;
        Ok(&[])
    }
}

fn refuse(source: &Source, element: &Element, message: String, remedy: &str) -> Report {
    let problem = Problem::error("E0701", message).suggest(remedy);
    source.report(vec![source.place(element.offset, problem)])
}
