//! From an action as it is written to one that can run: its expressions, and what it inherits.

use musher::Failure;

use super::Job;
use crate::oozie::actions::{JOB_XML, JobXml, LAUNCHER_ENV, LAUNCHER_OPTIONS, with_hadoops_kept};
use crate::oozie::definition::{APPLICATION_PATH, LIBRARY_PATH};
use crate::oozie::el::EL_ERROR;
use crate::oozie::outcome::error;
use crate::oozie::{Action, Element, Properties, credentials, properties};

impl Job<'_> {
    pub(super) async fn resolve(&self, number: usize, body: &Element) -> Result<Action, Failure> {
        let (pinned, is_first_edition) = (self.pinned, self.is_first_edition());
        let is_configured = !matches!(&*body.name, "email" | "ssh");
        let mut layers = if is_configured { self.start.globals.clone() } else { Vec::new() };
        let has_defaults = body.name != "sub-workflow" && (is_configured || is_first_edition);
        let mut configuration =
            if has_defaults { pinned.defaults.clone() } else { Properties::new() };
        if !is_first_edition {
            let inherited = take_inherited(configuration, &mut layers, body);
            configuration = self.fill_in_properties(number, inherited).await?;
        }
        layers.push(body.clone());
        let (mut name_node, mut job_xml) = (None, Vec::new());
        for layer in &mut layers {
            self.fill_in(number, layer).await?;
            name_node = layer.text_of("name-node").map(Into::into).or(name_node);
            job_xml.extend(layer.texts("job-xml").map(String::from));
            configuration.extend(layer.all("configuration").flat_map(properties::of_element));
        }
        let mut action = Action {
            node: self.definition.nodes[number].name.into(),
            body: layers.pop().unwrap_or_default(),
            configuration,
            name_node,
            job_id: (!is_first_edition).then(|| self.id()),
            properties: match is_first_edition && !job_xml.is_empty() {
                true => pinned.properties.clone(),
                false => Properties::new(),
            },
            job_xml,
            job_xml_values: Properties::new(),
            user: pinned.properties.get("user.name").cloned().unwrap_or_default(),
            folder: pinned.file.parent(),
            deployed_at: pinned.properties.get(APPLICATION_PATH).cloned(),
            library_path: pinned.properties.get(LIBRARY_PATH).cloned(),
            setup: pinned.rules.setup.clone(),
            secrets: pinned.secrets.clone(),
        };
        if !is_first_edition {
            self.add_principal(number, &mut action).await?;
            self.evaluate_job_xml(number, &mut action).await?;
        }
        action.find_secrets();
        self.board.borrow_mut().secrets.include(&action.secrets);
        Ok(action)
    }

    async fn fill_in_properties(
        &self,
        number: usize,
        written: Properties,
    ) -> Result<Properties, Failure> {
        let mut filled = Properties::new();
        for (name, value) in written {
            let place = |failure| in_place(&format!("the property `{name}`"), failure);
            let value = self.evaluate(number, &value).await.map_err(place)?;
            if !value.is_empty() {
                filled.insert(self.evaluate(number, &name).await?, value);
            }
        }
        Ok(filled)
    }

    /// Oozie hands Beeline a token. Here it uses the engine's own ticket, and needs the principal.
    async fn add_principal(&self, number: usize, action: &mut Action) -> Result<(), Failure> {
        let (root, node) = (self.definition.root, self.definition.nodes[number].element);
        let layers = [&action.configuration, &self.pinned.properties];
        let skips = layers.into_iter().find_map(|it| it.get(credentials::SKIP));
        if action.body.name != "hive2" || skips.is_some_and(|it| it.eq_ignore_ascii_case("true")) {
            return Ok(());
        }
        let Some(principal) = credentials::hive_principal(root, node) else { return Ok(()) };
        let principal = self.evaluate(number, &principal).await?;
        for url in action.body.children.iter_mut().filter(|it| it.name == "jdbc-url") {
            url.text = credentials::with_principal(&url.text, &principal);
        }
        Ok(())
    }

    /// Only the texts that hold expressions pass through the history, since such files are large
    /// and hold passwords.
    async fn evaluate_job_xml(&self, number: usize, action: &mut Action) -> Result<(), Failure> {
        let (kind, rules) = (&*action.body.name, &self.pinned.rules);
        let is_built_in = !rules.remotes.contains_key(kind) && !rules.added_types.contains(kind);
        if action.job_xml.is_empty() || kind == "sub-workflow" || !is_built_in {
            return Ok(());
        }
        let files = (JobXml::of(action), action.setup.clone());
        for text in self.calls.call(JOB_XML, files, None).await? {
            let value = self.evaluate(number, &with_hadoops_kept(&text)).await;
            let value = value.map_err(|failure| in_place("a `job-xml` file", failure))?;
            action.job_xml_values.insert(text, value);
        }
        Ok(())
    }
}

/// What an action inherits, over `defaults`, as it is written. A value that is overridden is left
/// out, so that its expressions are never evaluated.
fn take_inherited(defaults: Properties, globals: &mut [Element], body: &Element) -> Properties {
    let mut inherited = defaults;
    for global in globals {
        inherited.extend(global.all("configuration").flat_map(properties::of_element));
        inherited.extend(launcher_properties(global));
        global.children.retain(|child| child.name != "configuration");
    }
    inherited.extend(launcher_properties(body));
    for (name, _) in body.all("configuration").flat_map(properties::of_element) {
        inherited.remove(&name);
    }
    inherited
}

/// The parts of a `<launcher>` that its program can see.
fn launcher_properties(holder: &Element) -> impl Iterator<Item = (String, String)> {
    [("java-opts", LAUNCHER_OPTIONS), ("env", LAUNCHER_ENV)].into_iter().filter_map(
        |(tag, name)| Some((name.into(), holder.child("launcher")?.text_of(tag)?.into())),
    )
}

fn in_place(place: &str, failure: Failure) -> Failure {
    match failure.code() {
        Some(EL_ERROR) => error(EL_ERROR, format!("in {place}, {failure}")),
        _ => failure,
    }
}
