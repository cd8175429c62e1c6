//! How a connection is protected. What was asked for is done, or refused: never less.

use std::path::{Path, PathBuf};

use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::parameters::{Parameters, home_file};
use crate::{
    error::{Result, error, fail},
    snapshot::store::{
        Network,
        tls::{self, Check, Trust},
    },
};

/// `sslmode`, from the weakest up.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Level {
    Disable,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

fn level_named(name: &str) -> Result<Level> {
    Ok(match name {
        "disable" | "false" | "0" => Level::Disable,
        "allow" | "prefer" => Level::Prefer,
        "require" | "no-verify" => Level::Require,
        "verify-ca" => Level::VerifyCa,
        // What `ssl=true` means to node-postgres.
        "verify-full" | "true" | "1" => Level::VerifyFull,
        _ => fail!(InvalidArgument, "sslmode must be disable, allow, prefer, require, verify-ca or verify-full"),
    })
}

fn level(parameters: &Parameters) -> Result<Level> {
    let [mode, ssl] = ["sslmode", "ssl"].map(|name| parameters.get(name).map(level_named).transpose());
    let level = match mode? {
        // `sslmode` says how much to check, as in node-postgres, but does not undo `ssl=true`.
        Some(mode) => mode.max(ssl?.unwrap_or(mode).min(Level::Require)),
        None if parameters.get("sslrootcert") == Some("system") => Level::VerifyFull,
        None if parameters.get("requiressl") == Some("1") => Level::Require,
        None => Level::Prefer,
    };
    Ok(if parameters.get("sslaccept") == Some("strict") { Level::VerifyFull } else { level })
}

fn refuse_what_is_not_done(parameters: &Parameters) -> Result<()> {
    let is_required = |name: &&str| parameters.get(name) == Some("require");
    let is_given = |name: &&str| parameters.get(name).is_some();
    let always = ["require_auth", "requirepeer", "sslcrl", "sslcrldir", "sslidentity"].into_iter().find(is_given);
    match always.or_else(|| ["gssencmode", "sslcertmode"].into_iter().find(is_required)) {
        Some(name) => {
            fail!(InvalidArgument, "The PostgreSQL setting {name} asks for protection that this store cannot give")
        }
        None => Ok(()),
    }
}

fn read<T: PemObject>(name: &str, path: &Path) -> Result<Vec<T>> {
    // The complaint about a broken key can quote it.
    tls::read_pem(path).map_err(|cause| match error!(InvalidArgument, "Cannot read {name} {}", path.display()) {
        error if name == "sslkey" => error.advising("It must be a key in PEM, without a passphrase"),
        error => error.caused_by(cause),
    })
}

/// Adds the authorities and keys that [`configure`] may read, so that a store with other ones gets other connections.
pub fn describe_files(parameters: &Parameters, network: &Network, hasher: &mut blake3::Hasher) {
    let given = ["sslkey", "sslcert", "sslrootcert"].map(|name| parameters.get(name).map(PathBuf::from));
    let usual = ["postgresql.key", "postgresql.crt", "root.crt"];
    let usual = usual.map(|name| home_file(network, &format!(".postgresql/{name}"), name));
    let named =
        ["SSL_CERT_FILE", "SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS"].map(|it| network.variable(it).map(PathBuf::from));
    for path in [given, usual, named].into_iter().flatten() {
        let content = path.as_ref().filter(|path| path.is_file()).and_then(|path| std::fs::read(path).ok());
        hasher.update(format!("{path:?} {:?}", content.map(|bytes| blake3::hash(&bytes))).as_bytes());
    }
    hasher.update(network.node_roots.as_bytes());
}

pub fn configure(parameters: &Parameters, network: &Network) -> Result<(SslMode, MakeRustlsConnect)> {
    refuse_what_is_not_done(parameters)?;
    let level = level(parameters)?;
    let given = |name| parameters.get(name).map(PathBuf::from).filter(|_| level != Level::Disable);
    let usual =
        |name: &str| home_file(network, &format!(".postgresql/{name}"), name).filter(|_| level != Level::Disable);
    let key = given("sslkey").or_else(|| usual("postgresql.key"));
    let certificate = given("sslcert").or_else(|| usual("postgresql.crt"));
    // Prisma calls the authority's certificate `sslcert`. It comes without a key.
    let root_file = given("sslrootcert").or_else(|| given("sslcert").filter(|_| key.is_none()));
    let usual_roots = usual("root.crt");
    let has_roots = (root_file.is_some() || usual_roots.is_some()) && parameters.get("sslmode") != Some("no-verify");
    let check = match level {
        Level::Require if has_roots => Check::Issuer,
        Level::Disable | Level::Prefer | Level::Require => Check::Nothing,
        Level::VerifyCa => Check::Issuer,
        Level::VerifyFull => Check::IssuerAndName,
    };
    let trust = match root_file.filter(|path| path != Path::new("system")) {
        _ if check == Check::Nothing => Trust::Only(Vec::new()),
        Some(path) => Trust::Only(read("sslrootcert", &path)?),
        None => Trust::AsNode(network.clone(), usual_roots.and_then(|it| tls::read_pem(&it).ok()).unwrap_or_default()),
    };
    let versions = match parameters.get("ssl_min_protocol_version").map(str::to_lowercase).as_deref() {
        None | Some("tlsv1" | "tlsv1.1" | "tlsv1.2") => rustls::DEFAULT_VERSIONS,
        Some("tlsv1.3") => &[&rustls::version::TLS13],
        Some(_) => fail!(InvalidArgument, "ssl_min_protocol_version must be TLSv1.3 or an earlier version"),
    };
    let builder = tls::configure(check, trust, versions)?;
    let mut config = match certificate.zip(key) {
        None => builder.with_no_client_auth(),
        Some((certificate, key)) => builder
            .with_client_auth_cert(read("sslcert", &certificate)?, read::<PrivateKeyDer>("sslkey", &key)?.remove(0))
            .map_err(|cause| error!(InvalidArgument, "Cannot use sslcert with sslkey").caused_by(cause))?,
    };
    config.alpn_protocols = vec![b"postgresql".to_vec()];
    let mode = match level {
        Level::Disable => SslMode::Disable,
        Level::Prefer => SslMode::Prefer,
        _ => SslMode::Require,
    };
    Ok((mode, MakeRustlsConnect::new(config)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_spelling_gets_at_least_what_it_asks_for() {
        let expected = [
            ("", Level::Prefer),
            ("ssl=true", Level::VerifyFull),
            ("ssl=0", Level::Disable),
            ("ssl=true&sslmode=require", Level::Require),
            ("ssl=true&sslmode=disable", Level::Require),
            ("ssl=false&sslmode=verify-ca", Level::VerifyCa),
            ("sslmode=no-verify", Level::Require),
            ("requiressl=1", Level::Require),
            ("sslrootcert=system", Level::VerifyFull),
            ("sslmode=require&sslaccept=strict", Level::VerifyFull),
        ];
        for (query, wanted) in expected {
            let parameters = Parameters::read(&format!("postgres://h/d?{query}"), &Network::default()).unwrap();
            assert_eq!(level(&parameters).unwrap(), wanted, "{query}");
        }
    }
}
