//! The pool of connections, and what their failures mean.

use std::{error::Error as _, time::Duration};

use deadpool_postgres::{Manager, Object, Pool, PoolError, Runtime};
use tokio_postgres::{Row, config::Host, error::SqlState};

use super::{Parameter, options};
use crate::{
    error::{Code, Error, Result, fail},
    snapshot::store::remote::{self, REPLY_TIME},
};

const MOST_CONNECTIONS: usize = 8;

pub struct Database {
    pool: Pool,
    /// Names the database in errors, with no secret.
    pub label: String,
}

impl Database {
    pub fn new(connection_string: &str) -> Result<Self> {
        let (config, tls) = options::parse(connection_string)?;
        let host = if let Some(Host::Tcp(host)) = config.get_hosts().first() { host } else { "a local socket" };
        let port = config.get_ports().first().unwrap_or(&5432);
        let name = config.get_dbname().or(config.get_user()).unwrap_or_default();
        let label = format!("PostgreSQL database {name:?} at {host}:{port}");
        let pool = Pool::builder(Manager::new(config, tls))
            .max_size(MOST_CONNECTIONS)
            .create_timeout(Some(REPLY_TIME))
            .wait_timeout(Some(3 * REPLY_TIME))
            .runtime(Runtime::Tokio1)
            .build();
        let Ok(pool) = pool else { fail!(Internal, "Cannot make a pool of connections to {label}") };
        Ok(Self { pool, label })
    }

    pub async fn query(&self, limit: Duration, statement: &str, parameters: &[Parameter<'_>]) -> Result<Vec<Row>> {
        let client = self.connect().await?;
        let reply = remote::within(limit, &self.label, client.query_typed(statement, parameters)).await;
        self.settle(client, reply)
    }

    /// Runs several statements as one transaction.
    pub async fn run_script(&self, script: &str) -> Result<()> {
        let client = self.connect().await?;
        let reply = remote::within(REPLY_TIME, &self.label, client.batch_execute(script)).await;
        self.settle(client, reply)
    }

    /// Statements that are running finish first.
    pub fn close(&self) {
        self.pool.close();
    }

    async fn connect(&self) -> Result<Object> {
        match self.pool.get().await {
            Ok(client) => Ok(client),
            Err(PoolError::Backend(cause)) => Err(self.explain(&cause)),
            Err(PoolError::Closed) => fail!(StoreClosed, "The store on {} is closed", self.label),
            Err(_) => fail!(StoreUnavailable, "Cannot reach {}: timed out waiting for a connection", self.label),
        }
    }

    /// A connection that failed may still be busy with its statement, or be in the middle of a reply. It is dropped.
    fn settle<T>(&self, client: Object, reply: Result<Result<T, tokio_postgres::Error>>) -> Result<T> {
        reply.and_then(|it| it.map_err(|cause| self.explain(&cause))).inspect_err(|_| drop(Object::take(client)))
    }

    fn explain(&self, cause: &tokio_postgres::Error) -> Error {
        let store = &self.label;
        let why = cause.as_db_error().map_or_else(|| remote::root_cause(cause), |reply| reply.message().to_owned());
        let is_broken_link = cause.is_closed()
            || cause
                .source()
                .and_then(|it| it.downcast_ref::<std::io::Error>())
                .is_some_and(|it| it.kind() != std::io::ErrorKind::InvalidData);
        let state = cause.code().map_or("", SqlState::code);
        // The classes of SQLSTATE: 28 is authorisation, 08 the connection, 40 a rollback, 57 a shutdown.
        let (code, message) = match (state.get(..2).unwrap_or_default(), state) {
            ("28", _) | (_, "42501") => (Code::StoreAccessDenied, format!("Access to {store} was denied")),
            _ if why == "password missing" => (Code::StoreAccessDenied, format!("Access to {store} was denied")),
            (_, "3D000" | "3F000" | "42P01") => (Code::StoreNotFound, format!("The store in {store} was not found")),
            ("08" | "40" | "57", _) | (_, "53300") => (Code::StoreUnavailable, format!("{store} is unavailable")),
            ("", _) if is_broken_link => (Code::StoreUnavailable, format!("Cannot reach {store}")),
            ("", _) => (Code::StoreFailed, format!("Cannot use {store} ({cause})")),
            _ => (Code::StoreFailed, format!("{store} refused the request")),
        };
        Error::new(code, format!("{message}: {why}"))
    }
}
