//! The two forms of libpq's connection string: a URL, and `name=value` pairs.
//!
//! A password that was not escaped spills into what follows it, so errors quote no values.

use percent_encoding::percent_decode_str;

const UNESCAPED: &str = "a `@`, `/` or `?` in a name or password must be %40, %2F or %3F";

/// Parameters in the order written. A later one replaces an earlier one of its name.
pub(super) type Pairs = Vec<(String, String)>;

pub(super) fn parse(text: &str, is_known: fn(&str) -> bool) -> Result<Pairs, String> {
    let url = text.trim().split_once("://").filter(|(scheme, _)| !scheme.contains('='));
    let pairs = match url {
        Some((_, rest)) => parse_url(rest, is_known)?,
        None => parse_pairs(text)?,
    };
    let mut previous = "";
    for (name, _) in &pairs {
        if is_known(name) {
            previous = name;
        } else if previous.ends_with("password") {
            return Err("what follows the password is not a parameter; escape the password".into());
        } else {
            return Err(format!("there is no parameter `{name}`"));
        }
    }
    Ok(pairs)
}

/// Reads `user:password@host:port,host:port/database?name=value&…`, where any part may be absent.
fn parse_url(rest: &str, is_known: fn(&str) -> bool) -> Result<Pairs, String> {
    let (base, query) = rest.split_once('?').unwrap_or((rest, ""));
    let (authority, database) = base.split_once('/').unwrap_or((base, ""));
    let (credentials, servers) = authority.split_once('@').unwrap_or(("", authority));
    if servers.contains('@') || database.contains('@') {
        return Err(UNESCAPED.into());
    }
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(host_and_port).unzip();
    let (hosts, ports) = (hosts.join(","), ports.join(","));

    let mut pairs = Pairs::new();
    let names = ["user", "password", "host", "port", "dbname"];
    for (name, value) in names.into_iter().zip([user, password, &hosts, &ports, database]) {
        if !value.is_empty() {
            pairs.push((name.into(), decode(value)?));
        }
    }

    let parameters = parse_query(query);
    // A `@` in the query may be the one that ends a password with a `?` in it.
    let is_whole = |pairs: &Pairs| base.contains('/') && pairs.iter().all(|it| is_known(&it.0));
    if query.contains('@') && !parameters.as_ref().is_ok_and(is_whole) {
        return Err(UNESCAPED.into());
    }
    pairs.extend(parameters?);
    Ok(pairs)
}

fn host_and_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|bracketed| bracketed.split_once(']')) {
        Some((address, rest)) => (address, rest.strip_prefix(':').unwrap_or(rest)),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

fn parse_query(query: &str) -> Result<Pairs, String> {
    let mut pairs = Pairs::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty()) {
        pairs.push(match pair.split_once('=') {
            // JDBC's spelling, which libpq takes too.
            Some(("ssl", "true")) => ("sslmode".into(), "require".into()),
            Some((name, value)) => (decode(name)?, decode(value)?),
            None => return Err("a parameter has no `=`; a `&` in a value must be %26".into()),
        });
    }
    Ok(pairs)
}

fn decode(text: &str) -> Result<String, String> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(Into::into).map_err(|_| "an escape is not UTF-8; a `%` must be %25".into())
}

fn parse_pairs(text: &str) -> Result<Pairs, String> {
    let (mut pairs, mut rest) = (Pairs::new(), text.trim_ascii_start());
    if rest.is_empty() {
        return Err("it is empty".into());
    }
    while !rest.is_empty() {
        let is_name = |name: &str| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let pair = rest.split_once('=').filter(|(name, _)| is_name(name.trim_ascii_end()));
        let (name, after) =
            pair.ok_or("a word has no `=`; put a value that holds spaces in single quotes")?;
        let (value, after) = take_value(after.trim_ascii_start())?;
        pairs.push((name.trim_ascii_end().into(), value));
        rest = after.trim_ascii_start();
    }
    Ok(pairs)
}

/// The value at the start of the text, and what follows it.
fn take_value(text: &str) -> Result<(String, &str), String> {
    let quoted = text.strip_prefix('\'');
    let (mut value, mut chars) = (String::new(), quoted.unwrap_or(text).chars());
    loop {
        match (chars.next(), quoted.is_some()) {
            (None, true) => return Err("a single quote is not closed".into()),
            (None, false) | (Some('\''), true) => break,
            (Some(c), false) if c.is_ascii_whitespace() => break,
            (Some('\\'), _) => value.extend(chars.next()),
            (Some(c), _) => value.push(c),
        }
    }
    Ok((value, chars.as_str()))
}
