//! The servers that a connection string names, and how one of them is chosen.

use std::{net::IpAddr, path::Path, str::FromStr, time::Duration};

use deadpool::managed::{Manager, Metrics, RecycleError, RecycleResult};
use tokio_postgres::{
    Client, Config, SimpleQueryMessage,
    config::{ChannelBinding, SslMode, SslNegotiation},
};
use tokio_postgres_rustls::MakeRustlsConnect;
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    failure::explain,
    parameters::{Parameters, home_file, read_text},
    protection,
};
use crate::{
    error::{Code, Error, Result, error, fail},
    fs::special,
    snapshot::store::{
        Network,
        remote::{self, REPLY_TIME},
    },
};

const USUAL_PORT: u16 = 5432;
const USUAL_SOCKET_FOLDERS: [&str; 2] = ["/var/run/postgresql", "/tmp"];
/// Below the few minutes after which firewalls forget a quiet connection.
const USUAL_KEEPALIVE_SECONDS: u64 = 60;
/// How long a standby serves before the primary is tried again.
const SECOND_BEST_TIME: Duration = Duration::from_secs(5);

pub struct Servers {
    /// One for each host.
    configs: Vec<Config>,
    pub tls: MakeRustlsConnect,
    connect_time: Duration,
    is_order_random: bool,
    wanted: Wanted,
    /// Names the database in errors, with no secret.
    pub label: String,
    /// The same only for servers that are reached in the same way, by the same user and with the same protection.
    pub fingerprint: [u8; 32],
}

/// `target_session_attrs`.
#[derive(Clone, Copy)]
enum Wanted {
    Any,
    Preferably { read_only: bool },
    Only { read_only: bool },
}

pub struct Connection {
    pub client: Client,
    /// Whether its server is of the kind that `target_session_attrs` asks for.
    is_wanted: bool,
    /// Closes the socket even while a statement runs.
    _driver: DropGuard,
}

impl Servers {
    pub fn new(connection_string: &str, network: &Network) -> Result<Self> {
        let parameters = Parameters::read(connection_string, network)?;
        let (mode, tls) = protection::configure(&parameters, network)?;
        let mut common = common_config(&parameters)?;
        let connect_time = positive(&parameters, "connect_timeout")?.map_or(REPLY_TIME, Duration::from_secs);
        // The driver's limit is for one address of a host, and must leave time for another.
        common.ssl_mode(mode).connect_timeout(connect_time / 2);
        let addresses = addresses(&parameters)?;
        let database = parameters.get("dbname").or(parameters.get("user")).unwrap_or_default();
        let places: Vec<_> = addresses.iter().map(|(host, _, port)| format!("{host}:{port}")).collect();
        let config_for = |(host, address, port): &(String, Option<IpAddr>, u16)| {
            let mut config = common.clone();
            config.host(host).port(*port);
            if let Some(address) = address {
                config.hostaddr(*address);
            } else if host.starts_with('/') {
                // As in libpq: a socket's folder has no TLS, and no network to be protected from.
                config.ssl_mode(SslMode::Disable);
            }
            let filed = || filed_password(&parameters, network, [host, &port.to_string(), database]);
            if let Some(password) = parameters.get("password").map(str::to_owned).or_else(filed) {
                config.password(password);
            }
            config
        };
        let wanted = match parameters.get("target_session_attrs").unwrap_or("any") {
            "any" if addresses.len() == 1 => Wanted::Any,
            // A standby refuses a commit, and may not have the latest one.
            "any" => Wanted::Preferably { read_only: false },
            "read-write" | "primary" => Wanted::Only { read_only: false },
            "read-only" | "standby" => Wanted::Only { read_only: true },
            "prefer-standby" => Wanted::Preferably { read_only: true },
            _ => return Err(invalid("target_session_attrs")),
        };
        let configs: Vec<_> = addresses.iter().map(config_for).collect();
        let passwords: Vec<_> = configs.iter().map(Config::get_password).collect();
        let mut hasher = blake3::Hasher::new();
        hasher.update(format!("{parameters:?} {addresses:?} {passwords:?}").as_bytes());
        protection::describe_files(&parameters, network, &mut hasher);
        Ok(Self {
            fingerprint: hasher.finalize().into(),
            configs,
            tls,
            connect_time,
            is_order_random: parameters.get("load_balance_hosts") == Some("random"),
            wanted,
            label: format!("PostgreSQL database {database:?} at {}", places.join(",")),
        })
    }

    pub fn user(&self) -> &str {
        self.configs.first().and_then(Config::get_user).unwrap_or_default()
    }

    async fn connect(&self, config: &Config) -> Result<Connection, tokio_postgres::Error> {
        let (client, driver) = config.connect(self.tls.clone()).await?;
        let closed = CancellationToken::new();
        tokio::spawn(closed.clone().run_until_cancelled_owned(driver));
        let connection = Connection { client, is_wanted: true, _driver: closed.drop_guard() };
        let (Wanted::Preferably { read_only } | Wanted::Only { read_only }) = self.wanted else {
            return Ok(connection);
        };
        let replies = connection.client.simple_query("SHOW transaction_read_only").await?;
        let is_on = |reply: &_| matches!(reply, SimpleQueryMessage::Row(row) if row.get(0) == Some("on"));
        Ok(Connection { is_wanted: replies.iter().any(is_on) == read_only, ..connection })
    }
}

impl Manager for Servers {
    type Type = Connection;
    type Error = Error;

    /// The driver's own loop over hosts would wait for ever on one that accepts a connection and then stays silent.
    async fn create(&self) -> Result<Connection> {
        let mut configs: Vec<_> = self.configs.iter().collect();
        if self.is_order_random {
            fastrand::shuffle(&mut configs);
        }
        let (mut second_best, mut failures) = (None, Vec::new());
        for config in configs {
            let attempt = remote::within(self.connect_time, &self.label, Box::pin(self.connect(config))).await;
            match attempt.and_then(|it| it.map_err(|cause| explain(&self.label, &cause))) {
                Ok(connection) if connection.is_wanted => return Ok(connection),
                Ok(connection) if matches!(self.wanted, Wanted::Preferably { .. }) => {
                    second_best.get_or_insert(connection);
                }
                Ok(_) => {}
                Err(failure) => failures.push(failure),
            }
        }
        // A refusal says more than a host that is down.
        let failure = failures.into_iter().min_by_key(|failure| failure.code == Code::StoreUnavailable);
        let none_fits = || error!(StoreUnavailable, "No server of {} fits target_session_attrs", self.label);
        second_best.ok_or_else(|| failure.unwrap_or_else(none_fits))
    }

    async fn recycle(&self, connection: &mut Connection, metrics: &Metrics) -> RecycleResult<Error> {
        let is_spent = connection.client.is_closed() || (!connection.is_wanted && metrics.age() > SECOND_BEST_TIME);
        if is_spent { Err(RecycleError::message("spent")) } else { Ok(()) }
    }
}

fn invalid(name: &str) -> Error {
    error!(InvalidArgument, "The PostgreSQL setting {name} has a value that it cannot have")
}

fn parse<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| invalid(name))
}

/// To libpq, zero and below mean that the setting is not given.
fn positive(parameters: &Parameters, name: &str) -> Result<Option<u64>> {
    let number = parameters.get(name).map(|text| parse::<i32>(name, text)).transpose()?;
    Ok(number.and_then(|number| u64::try_from(number).ok()).filter(|number| *number > 0))
}

fn common_config(parameters: &Parameters) -> Result<Config> {
    let (mut config, positive) = (Config::new(), |name| positive(parameters, name));
    parameters.get("user").map(|user| config.user(user));
    parameters.get("dbname").map(|database| config.dbname(database));
    parameters.get("options").map(|options| config.options(options));
    let name = parameters.get("application_name").or(parameters.get("fallback_application_name"));
    config.application_name(name.unwrap_or("agent-state"));
    config.keepalives(parameters.get("keepalives") != Some("0"));
    config.keepalives_idle(Duration::from_secs(positive("keepalives_idle")?.unwrap_or(USUAL_KEEPALIVE_SECONDS)));
    positive("keepalives_interval")?.map(|seconds| config.keepalives_interval(Duration::from_secs(seconds)));
    positive("keepalives_count")?.or(positive("keepalives_retries")?).map(|it| config.keepalives_retries(it as u32));
    positive("tcp_user_timeout")?.map(|milliseconds| config.tcp_user_timeout(Duration::from_millis(milliseconds)));
    config.channel_binding(match parameters.get("channel_binding").unwrap_or("prefer") {
        "disable" => ChannelBinding::Disable,
        "prefer" => ChannelBinding::Prefer,
        "require" => ChannelBinding::Require,
        _ => return Err(invalid("channel_binding")),
    });
    config.ssl_negotiation(match parameters.get("sslnegotiation").unwrap_or("postgres") {
        "postgres" => SslNegotiation::Postgres,
        "direct" => SslNegotiation::Direct,
        _ => return Err(invalid("sslnegotiation")),
    });
    Ok(config)
}

/// Each server's name or socket folder, the address that stands in for a lookup, and its port.
fn addresses(parameters: &Parameters) -> Result<Vec<(String, Option<IpAddr>, u16)>> {
    let [hosts, numeric, ports] = ["host", "hostaddr", "port"].map(|name| {
        parameters.get(name).map(|list| list.split(',').map(str::trim).collect::<Vec<_>>()).unwrap_or_default()
    });
    let count = hosts.len().max(numeric.len()).max(1);
    if ![hosts.len(), numeric.len()].iter().all(|it| [0, count].contains(it)) || ![0, 1, count].contains(&ports.len()) {
        fail!(InvalidArgument, "The PostgreSQL settings host, hostaddr and port must list the same number of servers");
    }
    let address = |index: usize| {
        let [host, numeric, port] = [hosts.get(index), numeric.get(index), ports.get(index).or(ports.first())]
            .map(|item| item.copied().filter(|text| !text.is_empty()));
        let port = port.map_or(Ok(USUAL_PORT), |text| parse("port", text))?;
        let has_socket = |folder: &&str| Path::new(folder).join(format!(".s.PGSQL.{port}")).exists();
        let host = host.or(numeric).or_else(|| USUAL_SOCKET_FOLDERS.into_iter().find(has_socket));
        Ok((host.unwrap_or("localhost").to_owned(), numeric.map(|text| parse("hostaddr", text)).transpose()?, port))
    };
    (0..count).map(address).collect()
}

/// From `~/.pgpass`, which libpq ignores if others may read it.
fn filed_password(parameters: &Parameters, network: &Network, [host, port, database]: [&str; 3]) -> Option<String> {
    let path = parameters.get("passfile").map(Into::into).or_else(|| home_file(network, ".pgpass", "pgpass.conf"))?;
    if cfg!(unix) && special::mode(&path.metadata().ok()?) & 0o077 != 0 {
        return None;
    }
    let host = if USUAL_SOCKET_FOLDERS.contains(&host) { "localhost" } else { host };
    let user = parameters.get("user").or(network.variable("USER")).unwrap_or_default();
    find_password(&read_text(&path)?, [host, port, if database.is_empty() { user } else { database }, user])
}

fn find_password(file: &str, wanted: [&str; 4]) -> Option<String> {
    file.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let (mut fields, mut letters) = (vec![String::new()], line.chars());
        while let Some(letter) = letters.next() {
            match letter {
                ':' => fields.push(String::new()),
                _ => fields.last_mut()?.push(if letter == '\\' { letters.next().unwrap_or(letter) } else { letter }),
            }
        }
        let fits = fields.iter().zip(wanted).all(|(field, wanted)| field == "*" || field == wanted);
        fields.into_iter().nth(4).filter(|_| fits)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_line_of_a_password_file_that_fits_wins() {
        let file = "#*:*:*:*:comment\r\nother:*:*:*:no\r\nh:*:d:u:a\\:b\\\\\r\n*:*:*:*:later";
        assert_eq!(find_password(file, ["h", "1", "d", "u"]).as_deref(), Some("a:b\\"));
        assert_eq!(find_password("h:1:d:u", ["h", "1", "d", "u"]), None);
    }
}
