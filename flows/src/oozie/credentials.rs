//! The `<credentials>` section.

use super::{Element, properties};

pub(super) const SKIP: &str = "oozie.credentials.skip";

/// The names in an action's `cred`, each with its `<credential>` if there is one.
pub(super) fn of_action<'a>(
    root: &'a Element,
    action: &'a Element,
) -> impl Iterator<Item = (&'a str, Option<&'a Element>)> {
    let names = action.attribute("cred").split(',').map(str::trim).filter(|it| !it.is_empty());
    names.map(|name| {
        let mut defined = root.all("credentials").flat_map(|it| it.all("credential"));
        (name, defined.find(|it| it.attribute("name").eq_ignore_ascii_case(name)))
    })
}

/// The server's principal in an action's Hive2 credential, as it is written.
pub(super) fn hive_principal(root: &Element, action: &Element) -> Option<String> {
    let mut credentials = of_action(root, action).filter_map(|(_, credential)| credential);
    credentials.find_map(|it| properties::of_element(it).remove("hive2.server.principal"))
}

/// A URL is `jdbc:hive2://HOSTS/DATABASE;SESSION?CONFIGURATION#VARIABLES`.
pub(super) fn with_principal(url: &str, principal: &str) -> String {
    let (session, rest) = url.split_at(url.find(['?', '#']).unwrap_or(url.len()));
    let Some(address) = session.strip_prefix("jdbc:hive2://") else { return url.into() };
    if principal.is_empty() || session.contains(";principal=") {
        return url.into();
    }
    let (place, variables) = address.split_at(address.find(';').unwrap_or(address.len()));
    let slash = if place.contains('/') { "" } else { "/" };
    let variables = variables.trim_end_matches(';');
    format!("jdbc:hive2://{place}{slash}{variables};principal={principal}{rest}")
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_principal_joins_the_session_variables_once() {
        for (url, expected) in [
            ("h:1/db", "h:1/db;principal=P"),
            ("h:1", "h:1/;principal=P"),
            ("h/db;ssl=true;?a=b#c=d", "h/db;ssl=true;principal=P?a=b#c=d"),
            ("h/db;principal=own", "h/db;principal=own"),
        ] {
            let url = super::with_principal(&format!("jdbc:hive2://{url}"), "P");
            assert_eq!(url, format!("jdbc:hive2://{expected}"));
        }
    }
}
