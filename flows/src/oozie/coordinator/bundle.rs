//! Reading a bundle, which lists coordinators.

use std::collections::BTreeSet;

use super::deployment::{
    BUNDLE_PATH, COORDINATOR_FILE, COORDINATOR_PATH, Deployment, with_file_name,
};
use super::read::{Reader, Rigor, absolute, not_found};
use super::{Bundle, Coordinator};
use crate::oozie::Element;
use crate::oozie::files::Location;

pub(super) fn read(reader: &mut Reader, name: &str) -> Option<Vec<Coordinator>> {
    reader.check_schema("bundle")?;
    let (root, file) = (reader.root, absolute(reader.source.path()));
    let mut kick_off = Some(None);
    for element in root.all("controls").flat_map(|it| it.all("kick-off-time")) {
        let text = reader.text(element, &element.text);
        kick_off =
            text.and_then(|it| reader.parse_time(element, "kick-off-time", &it, "E1301")).map(Some);
    }
    let deployment =
        Deployment::new(&file, &reader.properties, &reader.visit.oozie.settings.mounts);
    let (mut members, mut names) = (Vec::new(), BTreeSet::new());
    for entry in root.all("coordinator") {
        if reader.attribute(entry, "enabled").is_some_and(|it| it.eq_ignore_ascii_case("false")) {
            continue;
        }
        let name = reader.attribute(entry, "name");
        if let Some(name) = name.as_ref().filter(|name| !names.insert((*name).clone())) {
            let message = format!("two coordinators have the name `{name}`");
            reader.refuse::<()>(entry, "E1304", message, "rename one");
        }
        members.push(name.and_then(|name| member(reader, entry, &name, &deployment)));
    }
    if members.is_empty() {
        return reader.refuse(root, "E1302", "no coordinator is enabled", "enable one");
    }
    let bundle = Bundle { id: name.into(), name: name.into(), file, kick_off: kick_off? };
    members
        .into_iter()
        .map(|it| Some(Coordinator { bundle: Some(bundle.clone()), ..it? }))
        .collect()
}

fn member(
    reader: &mut Reader,
    entry: &Element,
    name: &str,
    deployment: &Deployment,
) -> Option<Coordinator> {
    let mut properties = reader.properties.clone();
    properties.remove(BUNDLE_PATH);
    for property in entry.all("configuration").flat_map(|it| it.all("property")) {
        let mut text = |name| reader.text(property, property.text_of(name).unwrap_or_default());
        properties.insert(text("name")?, text("value")?);
    }
    let place = entry.child("app-path")?;
    let written = with_file_name(&reader.text(place, &place.text)?, COORDINATOR_FILE);
    let located = deployment.locate(&written);
    let Ok(Some(file)) = located.local(&reader.visit.oozie.settings.mounts) else {
        (reader.rigor == Rigor::Job).then(|| reader.findings.add(place, not_found(&written)));
        return None;
    };
    let is_relative = !written.starts_with('/') && Location::parse(&written).is_none();
    let beside = reader.properties.get(BUNDLE_PATH).filter(|_| is_relative);
    let beside = beside.and_then(|it| Location::parse(&with_file_name(it, "bundle.xml")));
    let deployed = beside.map_or(written.clone(), |it| it.parent().join(&written).to_string());
    properties.insert(COORDINATOR_PATH.into(), deployed);
    let (source, root) = reader.visit.parse(&file).map_err(|it| reader.include(place, it)).ok()?;
    let mut inner = Reader::new(reader.visit, &source, &root, properties, reader.rigor);
    let coordinator = inner.coordinator(name);
    let report = inner.report();
    reader.include(place, report);
    coordinator
}
