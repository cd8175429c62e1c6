//! A connection's parameters under libpq's names: from the string, then a service file, then the `PG*` variables.
//!
//! No error quotes the string, since a mistake in it can put a password anywhere.

use std::{collections::BTreeMap, fs, path::PathBuf, sync::LazyLock};

use percent_encoding::percent_decode_str;
use regex_lite::Regex;

use crate::{
    error::{Result, error, fail},
    snapshot::store::Network,
};

/// The parameters that bear on a connection, each with the variable that gives its default.
const KNOWN: [(&str, &str); 37] = [
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("port", "PGPORT"),
    ("dbname", "PGDATABASE"),
    ("user", "PGUSER"),
    ("password", "PGPASSWORD"),
    ("passfile", "PGPASSFILE"),
    ("service", "PGSERVICE"),
    ("options", "PGOPTIONS"),
    ("application_name", "PGAPPNAME"),
    ("fallback_application_name", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("keepalives", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("keepalives_count", ""),
    ("keepalives_retries", ""),
    ("tcp_user_timeout", ""),
    ("channel_binding", "PGCHANNELBINDING"),
    ("sslmode", "PGSSLMODE"),
    ("requiressl", "PGREQUIRESSL"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslcert", "PGSSLCERT"),
    ("sslkey", "PGSSLKEY"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    // Those of node-postgres and of Prisma.
    ("ssl", ""),
    ("sslaccept", ""),
    // These ask for checks that are not made here, and so are refused.
    ("gssencmode", "PGGSSENCMODE"),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslidentity", ""),
];

/// Those of libpq that ask for nothing that must be done here.
const HARMLESS: [&str; 8] = [
    "client_encoding",
    "sslcompression",
    "sslsni",
    "sslpassword",
    "ssl_max_protocol_version",
    "krbsrvname",
    "gsslib",
    "gssdelegation",
];

#[derive(Debug, Default, PartialEq)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn read(connection_string: &str, network: &Network) -> Result<Self> {
        let text = connection_string.trim_start_matches('\u{feff}').trim();
        let parsed = Self::parse(text).filter(|_| !text.is_empty() || network.variable("PGHOST").is_some());
        let Some(mut parameters) = parsed else {
            fail!(
                InvalidArgument,
                "connectionString must be a postgres:// URL or key=value pairs, with no unknown setting that may ask for protection, and any @ in a URL's password as %40"
            );
        };
        // The string's other ways to ask for TLS also come before any default.
        let required = (parameters.get("requiressl") == Some("1")).then_some("require");
        let implied = parameters.get("ssl").or(required).map(str::to_owned);
        parameters.fill_from(implied.map(|mode| ("sslmode", mode)));
        if let Some(service) = parameters.get("service").or(network.variable("PGSERVICE")) {
            let defaults = service_file(service, network)?;
            parameters.fill_from(defaults);
        }
        parameters.fill_from(KNOWN.iter().filter_map(|(name, it)| Some((*name, network.variable(it)?))));
        Ok(parameters)
    }

    /// `None` also for an empty one.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str).filter(|value| !value.is_empty())
    }

    fn fill_from(&mut self, defaults: impl IntoIterator<Item = (impl AsRef<str>, impl Into<String>)>) {
        for (name, value) in defaults {
            if self.get(name.as_ref()).is_none() {
                self.set(name.as_ref(), value);
            }
        }
    }

    fn set(&mut self, name: &str, value: impl Into<String>) {
        self.0.insert(name.to_owned(), value.into());
    }

    fn parse(text: &str) -> Option<Self> {
        static SCHEME: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(?:(?:postgres(?:ql)?(?:\+\w+)?|pg)://|socket:/?/?)"));
        match SCHEME.find(text) {
            Some(scheme) => Self::parse_url(&text[scheme.end()..], text.starts_with("socket")),
            None => Self::parse_pairs(text),
        }
    }

    fn parse_pairs(mut text: &str) -> Option<Self> {
        static PAIR: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(?s)^(\w+)\s*=\s*(?:'((?:\\.|[^'\\])*)'|((?:\\.|[^\s\\'])(?:\\.|[^\s\\])*|$))\s*")
        });
        static ESCAPE: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)\\(.)"));
        let mut parameters = Self::default();
        while !text.is_empty() {
            let pair = PAIR.captures(text).filter(|pair| is_known(&pair[1]))?;
            parameters.set(&pair[1], ESCAPE.replace_all(pair.get(2).or(pair.get(3))?.as_str(), "$1"));
            text = &text[pair[0].len()..];
        }
        Some(parameters)
    }

    /// In the `socket:` form of node-postgres, the path is the socket's folder.
    fn parse_url(text: &str, is_socket: bool) -> Option<Self> {
        let decode = |text| percent_decode_str(text).decode_utf8().ok();
        let mut parameters = Self::default();
        // As in libpq, a password may hold a question mark, and a setting an at sign. A password may also hold a slash.
        let reaches_query = |text: &str| text.split_once('/').is_some_and(|(_, path)| path.contains('?'));
        let (account, rest) = text.split_once('@').filter(|(account, _)| !reaches_query(account)).unwrap_or(("", text));
        let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
        // After a stray at sign, the rest of a password would pass for a host or a database, which errors name.
        if address.contains('@') {
            return None;
        }
        let (user, password) = account.split_once(':').unwrap_or((account, ""));
        parameters.set("user", decode(user)?);
        parameters.set("password", decode(password)?);
        if is_socket {
            parameters.set("host", format!("/{}", decode(address.trim_start_matches('/'))?));
        } else {
            let (servers, database) = address.split_once('/').unwrap_or((address, ""));
            let (hosts, ports): (Vec<_>, Vec<_>) = servers.split(',').map(split_port).unzip();
            let (hosts, ports) = (hosts.join(","), ports.join(","));
            parameters.set("host", percent_decode_str(&hosts).decode_utf8().ok()?);
            parameters.set("port", if ports.bytes().all(|byte| byte == b',') { "" } else { &ports });
            parameters.set("dbname", decode(database)?);
        }
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=')?;
            let (name, value) = (decode(name)?, decode(value)?);
            match &*name {
                "db" | "database" => parameters.set("dbname", value),
                name if is_known(name) => parameters.set(name, value),
                // Other clients and hosting services add settings of their own.
                name if may_ask_for_protection(name, &value) => return None,
                _ => {}
            }
        }
        Some(parameters)
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("the pattern is valid")
}

fn is_known(name: &str) -> bool {
    KNOWN.iter().any(|(known, _)| *known == name) || HARMLESS.contains(&name)
}

/// Ignoring a misspelt `sslmode` would connect in the clear.
fn may_ask_for_protection(name: &str, value: &str) -> bool {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| pattern("(?i)ssl|tls|cert|crypt|secur|auth|binding|requir|verif"));
    WORDS.is_match(name) || value.starts_with("require") || value.starts_with("verify")
}

fn split_port(server: &str) -> (&str, &str) {
    match server.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((address, port)) => (address, port.trim_start_matches(':')),
        None => server.split_once(':').unwrap_or((server, "")),
    }
}

/// A file of libpq's in the user's home, by its names on Unix and on Windows.
pub fn home_file(network: &Network, on_unix: &str, on_windows: &str) -> Option<PathBuf> {
    let path = match cfg!(windows) {
        true => PathBuf::from_iter([network.variable("APPDATA")?, "postgresql", on_windows]),
        false => PathBuf::from_iter([network.variable("HOME")?, on_unix]),
    };
    path.exists().then_some(path)
}

pub fn read_text(path: &std::path::Path) -> Option<String> {
    Some(encoding_rs::UTF_8.decode(&fs::read(path).ok()?).0.into_owned())
}

fn service_file(service: &str, network: &Network) -> Result<Vec<(String, String)>> {
    let own = network.variable("PGSERVICEFILE").map(PathBuf::from);
    let own = own.or_else(|| home_file(network, ".pg_service.conf", ".pg_service.conf"));
    let shared = network.variable("PGSYSCONFDIR").map(|folder| PathBuf::from_iter([folder, "pg_service.conf"]));
    let section = |text: String| {
        let mut lines = text.lines().map(str::trim).filter(|line| !line.starts_with('#'));
        lines.find(|line| *line == format!("[{service}]"))?;
        let pairs = lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
        Some(pairs.map(|(name, value)| (name.trim().to_owned(), value.trim().to_owned())).collect::<Vec<_>>())
    };
    let found = own.into_iter().chain(shared).find_map(|path| section(read_text(&path)?));
    found.filter(|pairs| pairs.iter().all(|(name, _)| is_known(name))).ok_or_else(|| {
        error!(InvalidArgument, "No service file defines the PostgreSQL service with known settings only")
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::call::Environment;

    fn read(text: &str, variables: &str) -> Option<String> {
        let network = Network { environment: Environment::parse(&variables.replace(' ', "\0")), ..Network::default() };
        let Parameters(found) = Parameters::read(text, &network).ok()?;
        let given = found.iter().filter(|(_, value)| !value.is_empty());
        Some(given.map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn strings_as_libpq_and_other_clients_write_them() {
        let expected = [
            (
                "postgres://u:a?sslmode=x@h/d?sslrootcert=/my%20ca",
                "dbname=d host=h password=a?sslmode=x sslrootcert=/my ca user=u",
            ),
            ("postgresql://a:1,[::1]:2,c/d", "dbname=d host=a,::1,c port=1,2,"),
            ("postgres://u:a/b@h/d", "dbname=d host=h password=a/b user=u"),
            ("postgres://%2Frun%2Fpg/d", "dbname=d host=/run/pg"),
            (
                "postgres://u@localhost/d?host=/cloudsql/a:b&schema=public&pgbouncer=true",
                "dbname=d host=/cloudsql/a:b user=u",
            ),
            ("socket://u:p@/run/pg?db=d", "dbname=d host=/run/pg password=p user=u"),
            (r"host = h password='it\'s sslmode=disable' user=", "host=h password=it's sslmode=disable"),
        ];
        for (text, meaning) in expected {
            assert_eq!(read(text, "").as_deref(), Some(meaning));
        }
    }

    #[test]
    fn variables_fill_only_what_the_string_leaves_out() {
        let found = read("postgres://h/?sslmode=require", "PGHOST=other PGPORT=1 PGSSLMODE=disable PGUSER=u");
        assert_eq!(found.as_deref(), Some("host=h port=1 sslmode=require user=u"));
        assert_eq!(read("postgres://h?ssl=true", "PGSSLMODE=prefer").as_deref(), Some("host=h ssl=true sslmode=true"));
    }

    #[test]
    fn an_unknown_setting_is_refused_if_it_may_ask_for_protection() {
        for query in ["sslmod=1", "slmode=require", "TLS=true", "sslmode"] {
            assert_eq!(read(&format!("postgres://h/d?{query}"), ""), None, "{query}");
        }
    }
}
