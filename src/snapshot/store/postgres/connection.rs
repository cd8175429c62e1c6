//! Requests on a connection from the pool.

use std::{
    pin::pin,
    sync::{
        Arc, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use deadpool::managed::{Object, Pool, PoolError};
use futures_util::{
    FutureExt, TryStreamExt,
    future::{Either, poll_immediate, select, try_join, try_join3},
};
use tokio::{runtime::Handle, time::sleep};
use tokio_postgres::{Client, Row, error::SqlState};

use super::{
    Parameter,
    failure::{Refusal, explain},
    pool::SharedPool,
    servers::Servers,
};
use crate::{
    call::{Call, log},
    error::{Code, Error, Result, error},
    snapshot::{
        retry::through_outages,
        store::{
            MOST_REMOTE_BYTES, PointOfNoReturn,
            remote::{self, CHUNK, REPLY_TIME},
        },
    },
};

/// For a free connection, and for a new one to any of several hosts.
const POOL_TIME: Duration = Duration::from_secs(40);
/// Up to this many bytes go in a statement without a transaction around it, which takes one round trip.
pub const SMALL_UPLOAD: u64 = 2 << 20;

type Reply<T> = Result<T, tokio_postgres::Error>;

pub struct Database {
    pool: Pool<Servers>,
    /// Keeps the pool open, until this store is closed.
    share: Mutex<Option<Arc<SharedPool>>>,
}

impl Database {
    pub fn new(servers: Servers) -> Result<Self> {
        let share = SharedPool::of(servers)?;
        Ok(Self { pool: share.pool.clone(), share: Some(share).into() })
    }

    pub fn label(&self) -> &str {
        &self.pool.manager().label
    }

    pub fn address(&self) -> String {
        format!("{} as {}", self.label(), self.pool.manager().user())
    }

    fn share(&self) -> MutexGuard<'_, Option<Arc<SharedPool>>> {
        self.share.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// `purpose` is for the log.
    pub async fn lease(&self, call: &Call, purpose: &str) -> Result<Lease<'_>> {
        log!(call, "{purpose} in {}", self.label());
        let closed = || error!(StoreClosed, "The store on {} is closed", self.label());
        self.share().as_ref().ok_or_else(closed)?.tend();
        if self.pool.status().available == 0 {
            log!(call, "waiting for a connection");
        }
        // Boxed, since a handshake is a large future, and each that wraps it has room for two.
        let taking = Box::pin(self.pool.get());
        match call.unless_aborted(remote::within(POOL_TIME, self.label(), taking)).await?? {
            Ok(connection) => Ok(Lease { database: self, connection: Some(connection), is_busy: false.into() }),
            Err(PoolError::Backend(failure)) => Err(failure),
            Err(_) => Err(closed()),
        }
    }

    /// The last row of a statement that changes nothing.
    pub async fn look(
        &self,
        call: &Call,
        purpose: &str,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Option<Row>> {
        Ok(self.query(call, purpose, REPLY_TIME, sql, parameters).await?.pop())
    }

    /// For a statement that is harmless to repeat, and whether or not an abort stops it.
    pub async fn query(
        &self,
        call: &Call,
        purpose: &str,
        limit: Duration,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<Vec<Row>> {
        through_outages(call, || async {
            let lease = self.lease(call, purpose).await?;
            let rows = lease.ask(call, limit, lease.client().query_typed(sql, parameters)).await?;
            lease.give_back();
            Ok(rows)
        })
        .await
    }

    /// For a statement that is harmless to repeat, and that carries `bytes` to the server.
    pub async fn upload(
        &self,
        call: &Call,
        purpose: &str,
        bytes: u64,
        sql: &str,
        parameters: &[Parameter<'_>],
    ) -> Result<()> {
        let limit = remote::transfer_time(bytes);
        if bytes <= SMALL_UPLOAD {
            return self.query(call, purpose, limit, sql, parameters).await.map(drop);
        }
        through_outages(call, || async {
            let lease = self.lease(call, purpose).await?;
            lease.transfer(call, limit, lease.client().query_typed(sql, parameters)).await?;
            lease.ask(call, limit, lease.client().batch_execute("COMMIT")).await?;
            lease.give_back();
            Ok(())
        })
        .await
    }

    /// Hands the rows of a statement over as they arrive. Each may hold a [`CHUNK`].
    pub async fn download(
        &self,
        call: &Call,
        purpose: &str,
        sql: &str,
        parameters: &[Parameter<'_>],
        mut receive: impl FnMut(Row) -> Result<()>,
    ) -> Result<()> {
        let lease = self.lease(call, purpose).await?;
        let (client, limit) = (lease.client(), remote::transfer_time(MOST_REMOTE_BYTES));
        let (begin, mut commit) = (begin_transfer(limit), Box::pin(client.batch_execute("COMMIT")));
        // Each is sent when it is first polled. So the three take one round trip, and the server never waits for us.
        let start = try_join3(
            client.batch_execute(&begin),
            client.query_typed_raw(sql, parameters.iter().cloned()),
            poll_immediate(&mut commit).map(Option::transpose),
        );
        let ((), rows, committed) = lease.ask(call, REPLY_TIME, start).await?;
        let mut rows = pin!(rows);
        while let Some(row) = lease.ask(call, remote::transfer_time(CHUNK), rows.try_next()).await? {
            receive(row)?;
        }
        if committed.is_none() {
            lease.ask(call, REPLY_TIME, &mut commit).await?;
        }
        drop(commit);
        lease.give_back();
        Ok(())
    }

    /// Statements that are running finish first.
    pub fn close(&self) {
        self.share().take();
    }
}

/// One connection. Unless it is given back, it is closed: it may be in a statement or a transaction.
pub struct Lease<'a> {
    database: &'a Database,
    connection: Option<Object<Servers>>,
    /// Whether the server may be at work on a statement, which closing the connection would not stop.
    is_busy: AtomicBool,
}

impl Lease<'_> {
    pub fn client(&self) -> &Client {
        &self.connection.as_ref().expect("it is taken only as the lease ends").client
    }

    /// For a request that is safe to drop on an abort.
    pub async fn ask<T>(&self, call: &Call, limit: Duration, request: impl Future<Output = Reply<T>>) -> Result<T> {
        call.check()?;
        call.unless_aborted(self.reply(limit, request)).await?
    }

    /// Begins a transaction that the caller commits, and sends its first `request` without waiting for that.
    pub async fn transfer<T>(
        &self,
        call: &Call,
        limit: Duration,
        request: impl Future<Output = Reply<T>>,
    ) -> Result<T> {
        let begin = begin_transfer(limit);
        Ok(self.ask(call, limit, try_join(self.client().batch_execute(&begin), request)).await?.1)
    }

    /// For a request that commits. On an abort the server is asked to cancel it, and its reply says whether it did.
    pub async fn commit<T>(
        &self,
        call: &Call,
        point: &PointOfNoReturn,
        limit: Duration,
        request: impl Future<Output = Reply<T>>,
    ) -> Result<T> {
        point.pass(call)?;
        let mut reply = pin!(self.reply(limit, request));
        let outcome = match call.unless_aborted(&mut reply).await {
            Ok(outcome) => outcome,
            Err(abort) => {
                log!(call, "asking the server to cancel the write");
                let outcome = match select(reply, pin!(self.keep_cancelling())).await {
                    Either::Left((outcome, _)) => outcome,
                    Either::Right(((), reply)) => reply.await,
                };
                // A cancellation that comes late would hit the connection's next statement.
                self.is_busy.store(true, Ordering::Relaxed);
                if outcome.as_ref().is_err_and(|error| has_state(error, &SqlState::QUERY_CANCELED)) {
                    point.note_answer();
                    return Err(abort);
                }
                outcome
            }
        };
        // After a pooler's complaint about its own connection, the server may still be at work.
        let refusal = outcome.as_ref().err().and_then(Error::source_of_type::<Refusal>);
        if refusal.is_some_and(|refusal| !refusal.state.starts_with("08")) {
            point.note_answer();
        }
        outcome
    }

    /// The server ignores a cancellation that overtakes its statement.
    async fn keep_cancelling(&self) {
        for doublings in 0..8 {
            let _ = self.client().cancel_token().cancel_query(self.database.pool.manager().tls.clone()).await;
            sleep(Duration::from_millis(50 << doublings)).await;
        }
    }

    async fn reply<T>(&self, limit: Duration, request: impl Future<Output = Reply<T>>) -> Result<T> {
        let label = self.database.label();
        self.is_busy.store(true, Ordering::Relaxed);
        let reply = remote::within(limit, label, request).await;
        self.is_busy.store(reply.is_err(), Ordering::Relaxed);
        reply.and_then(|reply| reply.map_err(|cause| explain(label, &cause))).inspect_err(|error| {
            // After a failover, or a firewall's forgetting, the idle connections are no better than this one.
            if error.code == Code::StoreUnavailable {
                self.database.pool.retain(|_, _| false);
            }
        })
    }

    pub fn give_back(mut self) {
        if !*self.is_busy.get_mut() {
            self.connection = None;
        }
    }
}

impl Drop for Lease<'_> {
    fn drop(&mut self) {
        let Some(connection) = self.connection.take().map(Object::take) else { return };
        if let (true, Ok(runtime)) = (*self.is_busy.get_mut(), Handle::try_current()) {
            let tls = self.database.pool.manager().tls.clone();
            // The connection stays open meanwhile, since a pooler passes on the cancellations of its clients only.
            runtime.spawn(async move {
                let _ = tokio::time::timeout(REPLY_TIME, connection.client.cancel_token().cancel_query(tls)).await;
                sleep(Duration::from_millis(100)).await;
                drop(connection);
            });
        }
    }
}

/// A role's time limits are meant for queries, and would cut a large archive off. Ours take their place for one
/// transaction, and still end that of a worker that has vanished. Only PostgreSQL 17 and later know the last setting.
pub fn begin_transfer(statement_time: Duration) -> String {
    format!(
        "BEGIN ISOLATION LEVEL READ COMMITTED;
         SET LOCAL statement_timeout = {}; SET LOCAL idle_in_transaction_session_timeout = {};
         SELECT set_config('transaction_timeout', '0', true) WHERE current_setting('transaction_timeout', true) <> '0'",
        statement_time.as_millis(),
        REPLY_TIME.as_millis()
    )
}

pub fn has_state(error: &Error, state: &SqlState) -> bool {
    error.source_of_type::<Refusal>().is_some_and(|refusal| refusal.state == state.code())
}
