//! `params` and `user_defined_macros`: the names that a file gives to its templates.

use std::path::PathBuf;

use indexmap::IndexMap;
use serde_json::{Map, Value};

use super::keys::{Keys, Setting};
use super::signature::module_file;
use crate::dag::data::{Data, encode_map};

/// A `Param`'s keys that only shape Airflow's form.
const OF_THE_FORM: [&str; 8] = [
    "__type__",
    "__args__",
    "default",
    "description",
    "description_md",
    "title",
    "section",
    "examples",
];

/// As in Airflow, those in the `default_args` win over the owner's own.
pub(super) fn params(owner: &Keys<'_>, args: &Keys<'_>) -> Map<String, Value> {
    let layers = [owner, args].into_iter().filter_map(|keys| keys.get("params"));
    let mut params = IndexMap::new();
    for param in layers.flat_map(|layer| layer.members()) {
        if let (Some(name), Some(value)) = (param.of_key().by_reference(), default_of(&param)) {
            params.insert(name, value);
        }
    }
    encode_map(&params.into_iter().map(|(name, it)| (Data::Text(name), it)).collect::<Vec<_>>())
}

/// A `Param` with no default is left out, so a template fails unless the trigger gives it.
fn default_of(param: &Setting<'_>) -> Option<Data> {
    let Some(typed) = param.typed().filter(|typed| typed.class() == "Param") else {
        return param.data();
    };
    let given: Vec<_> = typed.keys.names().filter_map(|name| typed.keys.find(name)).collect();
    if let Some(rule) = given.iter().find(|it| !OF_THE_FORM.contains(&it.name())) {
        let message = format!("Musher does not hold a trigger's value to this `{}`", rule.name());
        rule.differs(message, "check the value in the first task that uses it");
    }
    typed.keys.stated(&["default"]).or(typed.positional().into_iter().next())?.data()
}

/// `folders` are those that Python imports from.
pub(super) fn macros(dag: &Keys<'_>, folders: &[PathBuf]) -> Map<String, Value> {
    let Some(macros) = dag.get("user_defined_macros") else { return Map::new() };
    check_imports(&macros, folders);
    encode_map(&macros.map().unwrap_or_default())
}

/// dag-factory imports each text as `module.name`.
fn check_imports(macros: &Setting<'_>, folders: &[PathBuf]) {
    if macros.node.dictionary().is_some() {
        return macros.members().iter().for_each(|member| check_imports(member, folders));
    }
    let is_name = |part: &str| {
        part.starts_with(|it: char| it.is_alphabetic() || it == '_')
            && part.chars().all(|it| it.is_alphanumeric() || it == '_')
    };
    let path = macros.node.scalar().filter(|text| text.split('.').all(is_name));
    let Some((module, _)) = path.and_then(|path| path.rsplit_once('.')) else { return };
    let remedy = "write the value itself, or work it out in a Python task";
    if module_file(macros.reader, module, folders).is_some() {
        macros.refuse::<()>("unsupported", "a template cannot use what is in Python", remedy);
    } else {
        macros.differs("this macro is plain text, though dag-factory would import it", remedy);
    }
}
