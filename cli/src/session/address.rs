//! A console's URL.

use std::fmt::{self, Display};
use std::net::IpAddr;

use anyhow::{Result, bail};
use ureq::http::Uri;

/// It is displayed without its user and password.
pub(super) struct Address {
    /// What the API's paths are added to.
    pub(super) url: String,
    uri: Uri,
}

impl Address {
    pub(super) fn parse(text: &str) -> Result<Self> {
        // People paste the address that their browser shows.
        let url = text.split(['#', '?']).next().unwrap_or(text).trim().trim_end_matches('/');
        let url = url.strip_suffix("/ui").unwrap_or(url);
        match url.parse() {
            Ok(uri) if is_usable(&uri) => Ok(Self { url: url.into(), uri }),
            _ => bail!(
                "--url is not a console's URL; write it like http://127.0.0.1:7433, and \
                 percent-encode any password in it"
            ),
        }
    }

    pub(super) fn is_encrypted(&self) -> bool {
        self.uri.scheme_str() == Some("https")
    }

    pub(super) fn is_loopback(&self) -> bool {
        let address = self.host().trim_matches(['[', ']']).parse::<IpAddr>();
        address.is_ok_and(|address| address.is_loopback())
    }

    /// Whether both lead to one server, whatever their prefixes.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        self.uri.scheme() == other.uri.scheme()
            && self.host().eq_ignore_ascii_case(other.host())
            && self.uri.port_u16() == other.uri.port_u16()
    }

    fn host(&self) -> &str {
        let host = self.uri.host().unwrap_or_default();
        if host.eq_ignore_ascii_case("localhost") { "127.0.0.1" } else { host }
    }
}

/// A password that a `/`, `?` or `#` has cut short is left where the port would be.
fn is_usable(uri: &Uri) -> bool {
    let (Some(authority), Some(host)) = (uri.authority(), uri.host()) else { return false };
    let has_sound_port = uri.port().is_some() || authority.as_str().ends_with(host);
    matches!(uri.scheme_str(), Some("http" | "https")) && has_sound_port
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let authority = self.uri.authority().map_or("", |authority| authority.as_str());
        let server = authority.rsplit('@').next().unwrap_or_default();
        f.write_str(&self.url.replacen(authority, server, 1))
    }
}
