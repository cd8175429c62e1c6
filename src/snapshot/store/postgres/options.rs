//! Connection strings. The driver reads them, except for the settings that libpq has for checking certificates.

use std::{borrow::Cow, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex_lite::Regex;
use tokio_postgres::{Config, config::SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Check};
use crate::error::{Result, fail};

#[derive(Default, Debug, PartialEq)]
struct TlsSettings {
    mode: Option<String>,
    root_certificate: Option<String>,
}

impl TlsSettings {
    /// Whether the setting is one of these.
    fn take(&mut self, name: &str, value: Cow<str>) -> bool {
        let slot = match name {
            "sslmode" => &mut self.mode,
            "sslrootcert" => &mut self.root_certificate,
            // The driver does not know these, and they ask for nothing that it must do.
            "client_encoding" | "sslcompression" | "sslsni" => return true,
            "gssencmode" => return value != "require",
            _ => return false,
        };
        *slot = Some(value.into_owned());
        true
    }
}

/// No error quotes the string, since a mistake in it can put a password anywhere.
pub fn parse(connection_string: &str) -> Result<(Config, MakeRustlsConnect)> {
    let (rest, settings) = split(connection_string.trim_start_matches('\u{feff}').trim());
    let is_addressed = |config: &Config| {
        // After a stray at sign, the rest of a password would pass for a host or a database, which errors name.
        let is_mangled = is_url(&rest) && rest.matches('@').count() > 1;
        config.get_hosts().len() + config.get_hostaddrs().len() > 0 && !is_mangled
    };
    let Some(mut config) = rest.parse().ok().filter(is_addressed) else {
        fail!(
            InvalidArgument,
            "connectionString must be a postgres:// URL or key=value pairs, with a host, known settings only, and any @ in a URL's password as %40"
        );
    };
    let roots = settings.root_certificate.as_deref();
    let (mode, check) =
        match settings.mode.as_deref().unwrap_or(if roots == Some("system") { "verify-full" } else { "prefer" }) {
            "disable" => (SslMode::Disable, Check::Nothing),
            "allow" | "prefer" => (SslMode::Prefer, Check::Nothing),
            "require" if roots.is_none() => (SslMode::Require, Check::Nothing),
            "require" | "verify-ca" => (SslMode::Require, Check::Issuer),
            "verify-full" => (SslMode::Require, Check::IssuerAndName),
            _ => fail!(InvalidArgument, "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
        };
    config.ssl_mode(mode);
    if config.get_application_name().is_none() {
        config.application_name("agent-state");
    }
    Ok((config, tls::connector(check, roots.filter(|path| *path != "system"))?))
}

fn is_url(text: &str) -> bool {
    text.starts_with("postgres://") || text.starts_with("postgresql://")
}

fn split(text: &str) -> (String, TlsSettings) {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"(?s)(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\])+))").expect("the pattern is valid")
    });
    static ESCAPE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(?s)\\(.)").expect("the pattern is valid"));

    let mut settings = TlsSettings::default();
    if !is_url(text) {
        let rest = PAIR.replace_all(text, |pair: &regex_lite::Captures| {
            let value = pair.get(2).or(pair.get(3)).map_or("", |found| found.as_str());
            if settings.take(&pair[1], ESCAPE.replace_all(value, "$1")) { String::new() } else { pair[0].to_owned() }
        });
        return (rest.into_owned(), settings);
    }
    // As in libpq, a password may hold a question mark, and a setting an at sign.
    let authority = text.find("//").map_or(0, |at| at + 2);
    let after_password = authority + text[authority..].find(['@', '/']).unwrap_or(0);
    let Some(query_at) = text[after_password..].find('?').map(|at| after_password + at) else {
        return (text.to_owned(), settings);
    };
    let kept: Vec<_> = (text[query_at + 1..].split('&'))
        .filter(|pair| {
            !pair
                .split_once('=')
                .is_some_and(|(name, it)| settings.take(name, percent_decode_str(it).decode_utf8_lossy()))
        })
        .collect();
    (format!("{}?{}", &text[..query_at], kept.join("&").replace('@', "%40")), settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_settings_are_taken_out_of_both_forms_and_never_out_of_a_password() {
        let settings =
            || TlsSettings { mode: Some("verify-ca".into()), root_certificate: Some("/my certs/ca.pem".into()) };
        assert_eq!(
            split("postgres://u:a?sslmode=x@h/d?sslmode=verify-ca&port=1&sslrootcert=/my%20certs/ca.pem"),
            ("postgres://u:a?sslmode=x@h/d?port=1".to_owned(), settings())
        );
        assert_eq!(
            split(r"sslmode = verify-ca password='it\'s sslmode=disable' sslrootcert='/my certs/ca.pem' host=h"),
            (r" password='it\'s sslmode=disable'  host=h".to_owned(), settings())
        );
    }
}
