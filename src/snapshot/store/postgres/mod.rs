//! PostgreSQL: a chain is one row, swapped in one statement.
//!
//! Statements go out unnamed, each in one round trip, so a pooler in transaction mode can stand in between.

mod connection;
mod options;
mod schema;
mod tls;

use std::{fs::File, io::Write, path::Path, sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::OnceCell;
use tokio_postgres::{
    Row,
    types::{ToSql, Type},
};

use self::{connection::Database, schema::Schema};
use super::{
    Backend, Stored, Swap, Upload,
    remote::{self, REPLY_TIME, Spool},
};
use crate::{
    error::{Code, Error, Result},
    snapshot::{Chain, SessionId, TurnKey, meta},
};

/// `octet_length` reads the length from the row, not the archive's bytes.
const DESCRIPTION: &str = "version, turn_key, content_hash, octet_length(archive)::bigint, raw_size_bytes";

type Parameter<'a> = (&'a (dyn ToSql + Sync), Type);

pub struct Postgres {
    database: Database,
    schema: Schema,
    prepared: OnceCell<()>,
}

impl Postgres {
    /// Connects only on first use.
    pub fn open(connection_string: &str, schema: &str) -> Result<Self> {
        Ok(Self {
            database: Database::new(connection_string)?,
            schema: Schema::new(schema)?,
            prepared: OnceCell::new(),
        })
    }

    async fn query(&self, limit: Duration, statement: &str, parameters: &[Parameter<'_>]) -> Result<Option<Row>> {
        if !self.prepared.initialized() {
            // Not `get_or_try_init`: with the server down, waiting calls would each time out in turn.
            self.schema.prepare(&self.database).await?;
            let _ = self.prepared.set(());
        }
        Ok(self.database.query(limit, statement, parameters).await?.pop())
    }

    async fn select(&self, limit: Duration, columns: &str, chain: &Chain) -> Result<Option<(Stored, Row)>> {
        let statement =
            format!("SELECT {columns} FROM {} WHERE session_id = $1 AND epoch = $2", self.schema.snapshots());
        let (id, epoch) = (chain.session.as_str(), chain.epoch.cast_signed());
        let Some(row) = self.query(limit, &statement, &[(&id, Type::TEXT), (&epoch, Type::INT8)]).await? else {
            return Ok(None);
        };
        let damaged = || {
            let message =
                format!("Cannot tell what is stored: the row of {chain} in {} is damaged", self.database.label);
            Error::new(Code::SnapshotDamaged, message)
        };
        Ok(Some((describe(&row).ok_or_else(damaged)?, row)))
    }
}

fn describe(row: &Row) -> Option<Stored> {
    let number = |column| u64::try_from(row.try_get::<_, i64>(column).ok()?).ok();
    let turn_key =
        row.try_get::<_, Option<&str>>(1).ok()?.map_or(Some(None), |json| TurnKey::from_json(json).map(Some));
    let content_hash: String = row.try_get(2).ok()?;
    Some(Stored {
        version: number(0)?,
        turn_key: turn_key?,
        content_hash: Some(content_hash.clone()),
        size: number(3)?,
        recorded_size: number(3),
        raw_size: number(4),
        tag: content_hash,
    })
}

#[async_trait]
impl Backend for Postgres {
    async fn head(&self, chain: &Chain) -> Result<Option<Stored>> {
        Ok(self.select(REPLY_TIME, DESCRIPTION, chain).await?.map(|(stored, _)| stored))
    }

    async fn fetch(&self, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        let Some(Stored { size, .. }) = self.head(chain).await? else { return Ok(None) };
        let _memory = remote::reserve_memory(size).await;
        let columns = format!("{DESCRIPTION}, archive");
        let Some((stored, row)) = self.select(remote::transfer_time(size), &columns, chain).await? else {
            return Ok(None);
        };
        let save = move |file: &mut File| file.write_all(row.try_get("archive").map_err(std::io::Error::other)?);
        Ok(Some((stored, Spool::new(scratch_root).await?.append(save).await?.into_file())))
    }

    async fn swap(&self, chain: &Chain, seen: Option<&Stored>, upload: &Arc<Upload>) -> Result<Swap> {
        // One snapshot without a version may replace any other. A row that has vanished is written anew, as the rule is.
        let statement = format!(
            "INSERT INTO {} AS stored (session_id, epoch, version, turn_key, content_hash, raw_size_bytes, meta, archive)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (session_id, epoch) DO UPDATE
             SET version = $3, turn_key = $4, content_hash = $5, raw_size_bytes = $6, meta = $7, archive = $8,
                 updated_at = now()
             WHERE stored.content_hash = $9 OR (stored.version = 0 AND $3 <= 1)
             RETURNING true",
            self.schema.snapshots()
        );
        let (new, size) = (upload.as_stored(), upload.packed.size);
        let _memory = remote::reserve_memory(size).await;
        let archive = remote::read_archive(upload).await?;
        let parameters: &[Parameter] = &[
            (&chain.session.as_str(), Type::TEXT),
            (&chain.epoch.cast_signed(), Type::INT8),
            (&new.version.cast_signed(), Type::INT8),
            (&new.turn_key.as_ref().map(TurnKey::json), Type::TEXT),
            (&new.content_hash, Type::TEXT),
            (&upload.packed.raw_size.cast_signed(), Type::INT8),
            (&meta::document(chain, upload, None), Type::TEXT),
            (&&archive[..], Type::BYTEA),
            (&seen.map(|seen| &seen.tag), Type::TEXT),
        ];
        let written = self.query(remote::transfer_time(size), &statement, parameters).await?;
        Ok(written.map_or(Swap::Stale, |_| Swap::Done))
    }

    async fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        let table = self.schema.snapshots();
        let statement = format!("DELETE FROM {table} WHERE session_id = $1 AND ($2 IS NULL OR epoch = $2)");
        let parameters: &[Parameter] = &[(&session.as_str(), Type::TEXT), (&only.map(u64::cast_signed), Type::INT8)];
        self.query(3 * REPLY_TIME, &statement, parameters).await.map(drop)
    }

    fn close(&self) {
        self.database.close();
    }
}
