//! Reading arguments as people type them.

use std::net::{Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use musher::schedule::{Zone, parse_duration, parse_time};
use musher::{Status, Timestamp};
use musher_console::api::Json;

/// JSON itself, `@FILE`, or `-` for standard input.
pub(crate) fn json(argument: &str) -> Result<Json> {
    let text = match argument.strip_prefix('@') {
        Some(path) => std::fs::read_to_string(path).map_err(|cause| anyhow!("{path}: {cause}"))?,
        None if argument == "-" => std::io::read_to_string(std::io::stdin())?,
        None => argument.into(),
    };
    text.trim_start_matches('\u{feff}').parse().map_err(|cause| {
        anyhow!("it is not JSON: {cause}; text needs double quotes, as in '\"yes\"'")
    })
}

/// `NAME=VALUE`.
pub(crate) fn pair(argument: &str) -> Result<(String, String)> {
    let (name, value) = argument.split_once('=').context("write it as NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

pub(crate) fn time(argument: &str) -> Result<Timestamp> {
    Ok(parse_time(argument, &Zone::utc(), Timestamp::now())?)
}

pub(crate) fn duration(argument: &str) -> Result<Duration> {
    let length = parse_duration(argument)?;
    anyhow::ensure!(!length.is_zero(), "give more than zero");
    Ok(length)
}

/// A status, by its name in JSON.
pub(crate) fn status() -> impl TypedValueParser<Value = Status> {
    PossibleValuesParser::new(Status::ALL.iter().map(|status| status.name()))
        .try_map(|name| serde_json::from_value(name.to_lowercase().into()))
}

/// `HOST:PORT`, or a port on loopback.
pub(crate) fn address(argument: &str) -> Result<SocketAddr> {
    if let Ok(port) = argument.parse() {
        return Ok((Ipv4Addr::LOCALHOST, port).into());
    }
    let found = argument.to_socket_addrs().ok().and_then(|mut found| found.next());
    found.context("write it like 127.0.0.1:7433")
}
