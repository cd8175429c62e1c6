//! PostgreSQL: a chain is one row, swapped in one transaction.
//!
//! Nothing is kept in a connection from one transaction to the next, so a pooler in transaction mode can stand in between.

mod catalog;
mod connection;
mod failure;
mod packs;
mod parameters;
mod pool;
mod protection;
mod schema;
mod servers;
mod write;

use std::{
    fs::File,
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
    time::SystemTime,
};

use async_trait::async_trait;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use self::{connection::Database, schema::Schema, servers::Servers, write::IfSameHash};
use super::{
    Backend, Form, Head, Network, PointOfNoReturn, Stored,
    remote::{CHUNK, REPLY_TIME, Spool},
};
use crate::{
    call::Call,
    error::{Error, Result, error},
    snapshot::{Chain, Epoch, SessionId, TurnKey, Version},
};

/// `octet_length` reads the length from the row, not the archive's bytes. The meta is searched rather than parsed, since
/// PostgreSQL refuses some JSON that JavaScript writes. The turn key follows these.
const DESCRIPTION: &str = r#"version, content_hash, octet_length(archive)::bigint, raw_size_bytes,
    CASE WHEN version > 0 THEN substring(meta FROM '"form":"([^"]*)"') END,
    CASE WHEN version > 0 THEN substring(meta FROM '"sizeBytes":([0-9]{1,18})')::bigint END, updated_at,
    CASE WHEN version > 0 THEN substring(meta FROM '"history":([0-9]{1,18})')::bigint END"#;
const TURN_KEY_COLUMN: usize = 8;

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub struct Postgres {
    database: Database,
    schema: Schema,
    is_prepared: AtomicBool,
}

impl Postgres {
    /// Connects only on first use.
    pub fn open(connection_string: &str, schema: &str, network: &Network) -> Result<Self> {
        let database = Database::new(Servers::new(connection_string, network)?)?;
        Ok(Self { database, schema: Schema::new(schema)?, is_prepared: false.into() })
    }

    /// The table's name, once it is known to exist.
    async fn table(&self, call: &Call) -> Result<String> {
        // Calls do not queue for this: with the server down, each would time out in turn.
        if !self.is_prepared.load(Ordering::Relaxed) {
            self.schema.prepare(call, &self.database).await?;
            self.is_prepared.store(true, Ordering::Relaxed);
        }
        Ok(self.schema.snapshots())
    }

    fn damaged(&self, chain: &Chain) -> Error {
        error!(
            SnapshotDamaged,
            "Cannot tell what is stored: the row of {chain} in {} is damaged",
            self.database.label()
        )
    }
}

fn describe(row: &Row) -> Option<Stored> {
    let number = |column| u64::try_from(row.try_get::<_, i64>(column).ok()?).ok();
    let turn_key = row
        .try_get::<_, Option<&str>>(TURN_KEY_COLUMN)
        .ok()?
        .map_or(Some(None), |json| TurnKey::from_json(json).map(Some));
    Some(Stored {
        version: Version::stored(number(0)? as f64)?,
        turn_key: turn_key?,
        content_hash: Some(row.try_get(1).ok()?),
        form: Form::named(row.try_get(4).ok()?),
        history: number(7).map(|count| count as usize),
        size: number(2)?,
        recorded_size: number(5).or(number(2)),
        raw_size: number(3),
        stored_at: row.try_get::<_, SystemTime>(6).ok()?.try_into().ok()?,
    })
}

#[async_trait]
impl Backend for Postgres {
    fn address(&self) -> String {
        format!("{} {}", self.database.address(), self.schema.snapshots())
    }

    async fn head<'a>(&'a self, call: &Call, chain: &'a Chain) -> Result<Head<'a>> {
        let table = self.table(call).await?;
        let sql = format!("SELECT {DESCRIPTION}, turn_key FROM {table} WHERE session_id = $1 AND epoch = $2");
        let key: &[Parameter] =
            &[(&chain.session.as_str(), Type::TEXT), (&chain.epoch.get().cast_signed(), Type::INT8)];
        let row = self.database.look(call, &format!("looking at {chain}"), &sql, key).await?;
        let stored = row.map(|row| describe(&row).ok_or_else(|| self.damaged(chain))).transpose()?;
        let hash = stored.as_ref().and_then(|stored| stored.content_hash.clone());
        Ok(Head { stored, write: Box::new(IfSameHash { database: &self.database, table, chain, hash }) })
    }

    /// One statement sees one state of the row, and gives its archive as a row for each piece.
    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        let sql = format!(
            "SELECT {DESCRIPTION}, CASE start WHEN 1 THEN turn_key END, substring(archive FROM start FOR {CHUNK})
             FROM {}, generate_series(1, greatest(octet_length(archive), 1), {CHUNK}) AS start
             WHERE session_id = $1 AND epoch = $2",
            self.table(call).await?
        );
        let key: [Parameter; 2] =
            [(&chain.session.as_str(), Type::TEXT), (&chain.epoch.get().cast_signed(), Type::INT8)];
        let mut found = None;
        let receive = |row: Row| {
            let (_, spool) = match &mut found {
                Some(found) => found,
                None => {
                    let stored = describe(&row).ok_or_else(|| self.damaged(chain))?;
                    let spool = Spool::new(call, scratch_root, &stored)?;
                    found.insert((stored, spool))
                }
            };
            spool.append(row.try_get(TURN_KEY_COLUMN + 1).map_err(|_| self.damaged(chain))?)
        };
        self.database.download(call, &format!("downloading {chain}"), &sql, &key, receive).await?;
        found.map(|(stored, spool)| Ok((stored, spool.finish(self.database.label())?))).transpose()
    }

    async fn delete(
        &self,
        call: &Call,
        session: &SessionId,
        only: Option<Epoch>,
        point: &PointOfNoReturn,
    ) -> Result<()> {
        let sql =
            format!("DELETE FROM {} WHERE session_id = $1 AND ($2 IS NULL OR epoch = $2)", self.table(call).await?);
        let only = only.map(|epoch| epoch.get().cast_signed());
        let parameters: &[Parameter] = &[(&session.as_str(), Type::TEXT), (&only, Type::INT8)];
        let lease = self.database.lease(call, &format!("deleting {session}")).await?;
        lease.commit(call, point, 3 * REPLY_TIME, lease.client().query_typed(&sql, parameters)).await?;
        lease.give_back();
        Ok(())
    }

    fn close(&self) {
        self.database.close();
    }
}
