//! Evaluating a file's attributes and texts, and noting what is wrong with them.

use std::cell::Cell;
use std::fmt::Display;
use std::path::{Path, PathBuf};

use musher::Timestamp;
use musher::schedule::Zone;

use crate::oozie::check::{self, Findings};
use crate::oozie::coordinator::functions::{JobScope, evaluate};
use crate::oozie::coordinator::time::{self, Unit};
use crate::oozie::load::job_properties;
use crate::oozie::{Element, Oozie, Properties, configuration, el, encoding};
use crate::{Problem, Report, Source};

/// Whether a property that is not set is an error.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::oozie::coordinator) enum Rigor {
    /// A job may yet set it.
    Definition,
    Job,
}

/// One reading of a file, and of all that it names.
pub(in crate::oozie::coordinator) struct Visit<'a> {
    pub(in crate::oozie::coordinator) oozie: &'a Oozie,
    pub(in crate::oozie::coordinator) inputs: Vec<PathBuf>,
    needs_client: bool,
}

pub(in crate::oozie::coordinator) struct Reader<'v, 'a> {
    pub(in crate::oozie::coordinator) visit: &'v mut Visit<'a>,
    pub(in crate::oozie::coordinator) source: &'v Source,
    pub(in crate::oozie::coordinator) root: &'v Element,
    pub(in crate::oozie::coordinator) properties: Properties,
    pub(in crate::oozie::coordinator) rigor: Rigor,
    pub(in crate::oozie::coordinator) findings: Findings,
}

impl<'a> Visit<'a> {
    pub(super) fn new(oozie: &'a Oozie) -> Self {
        Self { oozie, inputs: Vec::new(), needs_client: false }
    }

    pub(in crate::oozie::coordinator) fn parse(
        &mut self,
        file: &Path,
    ) -> Result<(Source, Element), Report> {
        self.inputs.push(file.into());
        let source = encoding::read_xml(file, &self.oozie.settings.limits)?;
        let root = Element::read(&source, self.oozie.settings.limits.depth)?;
        Ok((source, root))
    }
}

impl<'v, 'a> Reader<'v, 'a> {
    /// Its properties are those given, over its file of defaults, over its `<parameters>`.
    pub(in crate::oozie::coordinator) fn new(
        visit: &'v mut Visit<'a>,
        source: &'v Source,
        root: &'v Element,
        given: Properties,
        rigor: Rigor,
    ) -> Self {
        let settings = &visit.oozie.settings;
        let (properties, findings) = Default::default();
        let mut reader = Self { visit, source, root, properties, rigor, findings };
        let defaults = match &*root.name {
            "bundle-app" => Some("bundle-config-default.xml"),
            "coordinator-app" => Some("coord-config-default.xml"),
            _ => None,
        };
        let file = defaults.map(|name| source.path().with_file_name(name));
        reader.visit.inputs.extend(file.clone());
        let read = |it: PathBuf| configuration::read_local(&it, &settings.limits, &settings.mounts);
        let defaults = file.filter(|it| it.exists()).map(read);
        let defaults =
            defaults.and_then(|it| it.map_err(|report| reader.include(root, report)).ok());
        let mut ignored = Findings::default();
        let findings = if rigor == Rigor::Job { &mut reader.findings } else { &mut ignored };
        reader.properties = job_properties(
            root,
            &defaults.unwrap_or_default(),
            given,
            settings.limits.bytes,
            findings,
        );
        reader
    }

    pub(in crate::oozie::coordinator) fn report(self) -> Report {
        let mut report = self.findings.report(self.source);
        report.problems.dedup();
        report
    }

    /// Gives `None` if the file is of another kind, or too malformed to read on.
    pub(in crate::oozie::coordinator) fn check_schema(&mut self, schema: &str) -> Option<()> {
        let (root, before) = (self.root, self.findings.len());
        if root.name.trim_end_matches("-app") != schema {
            let message = format!("`<{}>` is not the root of a {schema} file", root.name);
            return self.refuse(root, "E0701", message, "correct the path that leads here");
        }
        check::check_schema(root, schema, &mut self.findings);
        for element in root.descendants() {
            for text in element.values() {
                let calls = self.evaluated(element, el::calls(text)).unwrap_or_default();
                if let Some(call) = calls.iter().find(|it| el::is_for_hcatalog(it.function)) {
                    self.refuse_hcatalog::<()>(element, call.function);
                }
            }
        }
        (self.findings.len() == before).then_some(())
    }

    pub(super) fn refuse_hcatalog<T>(&mut self, place: &Element, what: &str) -> Option<T> {
        let message = format!("`{what}` is for HCatalog, which Musher cannot ask");
        self.refuse(place, "unsupported", message, "wait for the partition's folder instead")
    }

    pub(in crate::oozie::coordinator) fn refuse<T>(
        &mut self,
        place: &Element,
        code: &'static str,
        message: impl Display,
        remedy: impl Display,
    ) -> Option<T> {
        let mut secrets = crate::Secrets::default();
        self.properties.iter().for_each(|(name, it)| secrets.search_property(name, it));
        let problem = Problem::error(code, secrets.mask(&message.to_string()));
        self.findings.add(place, problem.suggest(remedy));
        None
    }

    pub(super) fn evaluated<T>(&mut self, place: &Element, value: Result<T, String>) -> Option<T> {
        match value {
            Ok(value) => Some(value),
            Err(cause) if self.rigor == Rigor::Definition && el::is_undefined(&cause) => None,
            Err(cause) => match cause.split_once("; ") {
                Some((cause, remedy)) => self.refuse(place, "E1004", cause, remedy),
                None => self.refuse(place, "E1004", cause, "correct the expression"),
            },
        }
    }

    /// Adds the problems of another file, at the element that names it.
    pub(in crate::oozie::coordinator) fn include(&mut self, place: &Element, report: Report) {
        for problem in report.problems {
            let line = problem.line.map(|line| format!(":{line}")).unwrap_or_default();
            let message = format!("in {}{line}, {}", report.path.display(), problem.message);
            self.findings.add(place, Problem { message, ..problem });
        }
    }

    pub(super) fn need_client(&mut self, place: &Element, what: &str) {
        let program = self.visit.oozie.settings.program("hadoop");
        if !std::mem::replace(&mut self.visit.needs_client, true) && program.locate().is_none() {
            let path = program.path.display();
            let message = format!("{what} needs the program `{path}`, which is missing");
            let remedy = "install it, give its path with `--program hadoop=PATH`, or name a local \
                          folder with `--mount URI=DIR`";
            let problem = Problem::warning(Problem::MISSING_PROGRAM, message);
            self.findings.add(place, problem.suggest(remedy));
        }
    }

    /// Its value, with the unit that a function such as `coord:days` has given it.
    pub(super) fn measure(
        &mut self,
        place: &Element,
        text: &str,
    ) -> Option<(String, (Unit, bool))> {
        let scope =
            JobScope { properties: &self.properties, unit: Cell::new((Unit::Minute, false)) };
        let (value, unit) = (evaluate(text, &scope), scope.unit.get());
        Some((self.evaluated(place, value)?.trim().into(), unit))
    }

    pub(in crate::oozie::coordinator) fn text(
        &mut self,
        place: &Element,
        text: &str,
    ) -> Option<String> {
        Some(self.measure(place, text)?.0)
    }

    pub(in crate::oozie::coordinator) fn attribute(
        &mut self,
        element: &Element,
        name: &str,
    ) -> Option<String> {
        self.text(element, element.attribute(name))
    }

    pub(super) fn time(
        &mut self,
        element: &Element,
        name: &str,
        code: &'static str,
    ) -> Option<Timestamp> {
        let text = self.attribute(element, name)?;
        self.parse_time(element, name, &text, code)
    }

    pub(in crate::oozie::coordinator) fn parse_time(
        &mut self,
        place: &Element,
        name: &str,
        text: &str,
        code: &'static str,
    ) -> Option<Timestamp> {
        time::parse(text).map(Some).unwrap_or_else(|cause| {
            self.refuse(
                place,
                code,
                format!("in `{name}`, {cause}"),
                "give a date and a time, in UTC",
            )
        })
    }

    pub(super) fn zone(&mut self, element: &Element) -> Option<Zone> {
        time::zone(&self.attribute(element, "timezone")?).map(Some).unwrap_or_else(|cause| {
            let (cause, remedy) = cause.split_once("; ").unwrap_or((&cause, "write `UTC`"));
            self.refuse(element, "E1002", cause, remedy)
        })
    }
}
