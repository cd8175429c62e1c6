//! Swapping a chain's row. The driver holds several copies of a parameter, so a large archive is streamed with `COPY`.

use std::pin::pin;

use async_trait::async_trait;
use bytes::{BufMut, Bytes};
use futures_util::SinkExt;
use tokio_postgres::{error::SqlState, types::Type};

use super::{
    Parameter,
    connection::{Database, SMALL_UPLOAD, begin_transfer, has_state},
};
use crate::{
    call::{Call, log},
    error::Result,
    snapshot::{
        Chain, meta, staging,
        store::{
            ConditionalWrite, PointOfNoReturn, Swap, Upload,
            remote::{self, CHUNK, Chunks, REPLY_TIME},
        },
    },
};

const COLUMNS: &str = "session_id, epoch, version, turn_key, content_hash, raw_size_bytes, meta, archive";

/// Writes if the row still has this hash, or is still absent.
pub struct IfSameHash<'a> {
    pub database: &'a Database,
    pub table: String,
    pub chain: &'a Chain,
    pub hash: Option<String>,
}

/// The columns between `session_id` and `archive`.
struct Values<'a> {
    epoch: i64,
    version: i64,
    turn_key: Option<&'a str>,
    content_hash: &'a str,
    raw_size: i64,
    meta: String,
}

#[async_trait]
impl ConditionalWrite for IfSameHash<'_> {
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap> {
        let values = Values {
            epoch: self.chain.epoch.get().cast_signed(),
            version: upload.version().get().cast_signed(),
            turn_key: upload.new.as_ref().map(|new| new.turn_key.json()),
            content_hash: &upload.packed.content_hash,
            raw_size: upload.packed.raw_size.cast_signed(),
            meta: meta::document(self.chain, upload, None),
        };
        if upload.packed.size > SMALL_UPLOAD {
            match self.streamed(call, &values, upload, point).await {
                Err(error) if has_state(&error, &SqlState::UNIQUE_VIOLATION) => return Ok(Swap::Stale),
                // As under row-level security.
                Err(error) if has_state(&error, &SqlState::FEATURE_NOT_SUPPORTED) => {
                    log!(call, "the server takes no COPY, so sending the archive in one piece");
                }
                outcome => return outcome,
            }
        }
        self.in_one_statement(call, &values, upload, point).await
    }
}

impl IfSameHash<'_> {
    async fn in_one_statement(
        &self,
        call: &Call,
        values: &Values<'_>,
        upload: &Upload,
        point: &PointOfNoReturn,
    ) -> Result<Swap> {
        let lease = self.database.lease(call, &format!("storing {}", self.chain)).await?;
        let (table, condition) = (&self.table, "stored.content_hash = $9");
        let set = "SET version = $3, turn_key = $4, content_hash = $5, raw_size_bytes = $6, meta = $7, archive = $8,
                   updated_at = now()";
        let sql = match self.hash.is_some() {
            true => format!(
                "UPDATE {table} AS stored {set} WHERE session_id = $1 AND epoch = $2 AND {condition} RETURNING true"
            ),
            false => format!(
                "INSERT INTO {table} AS stored ({COLUMNS}) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
                 ON CONFLICT (session_id, epoch) DO UPDATE {set} WHERE {condition} RETURNING true"
            ),
        };
        let archive = Chunks::new(call, upload).collect::<Result<Vec<_>>>()?.concat();
        let parameters: &[Parameter] = &[
            (&self.chain.session.as_str(), Type::TEXT),
            (&values.epoch, Type::INT8),
            (&values.version, Type::INT8),
            (&values.turn_key, Type::TEXT),
            (&values.content_hash, Type::TEXT),
            (&values.raw_size, Type::INT8),
            (&values.meta, Type::TEXT),
            (&archive, Type::BYTEA),
            (&self.hash, Type::TEXT),
        ];
        let limit = remote::transfer_time(upload.packed.size);
        let statement = lease.client().query_typed(&sql, parameters);
        let written = if upload.packed.size <= SMALL_UPLOAD {
            lease.commit(call, point, limit, statement).await?
        } else {
            let written = lease.transfer(call, limit, statement).await?;
            lease.commit(call, point, limit, lease.client().batch_execute("COMMIT")).await?;
            written
        };
        lease.give_back();
        Ok(if written.is_empty() { Swap::Stale } else { Swap::Done })
    }

    /// The new row arrives under an id that no session can have, so a slow upload locks nobody out. Then it takes the
    /// old row's place, which the primary key refuses unless the old row met the condition.
    async fn streamed(
        &self,
        call: &Call,
        values: &Values<'_>,
        upload: &Upload,
        point: &PointOfNoReturn,
    ) -> Result<Swap> {
        let lease = self.database.lease(call, &format!("storing {} by COPY", self.chain)).await?;
        let (client, table, limit) = (lease.client(), &self.table, remote::transfer_time(upload.packed.size));
        lease.ask(call, REPLY_TIME, client.batch_execute(&begin_transfer(limit))).await?;

        let staging_id = format!("/{}", staging::unique_name());
        let copy = format!("COPY {table} ({COLUMNS}) FROM STDIN (FORMAT binary)");
        let mut sink = pin!(lease.ask(call, REPLY_TIME, client.copy_in::<_, Bytes>(&copy)).await?);
        let start = values.start_of_copy(&staging_id, upload.packed.size);
        for chunk in [Ok(start)].into_iter().chain(Chunks::new(call, upload)).chain([Ok(END_OF_COPY)]) {
            lease.ask(call, remote::transfer_time(CHUNK), sink.send(chunk?)).await?;
        }
        lease.ask(call, limit, sink.as_mut().finish()).await?;

        let session = self.chain.session.as_str();
        let delete =
            format!("DELETE FROM {table} WHERE session_id = $1 AND epoch = $2 AND content_hash = $3 RETURNING true");
        let old: &[Parameter] = &[(&session, Type::TEXT), (&values.epoch, Type::INT8), (&self.hash, Type::TEXT)];
        if lease.ask(call, limit, client.query_typed(&delete, old)).await?.is_empty() && self.hash.is_some() {
            return Ok(Swap::Stale);
        }
        let rename = format!("UPDATE {table} SET session_id = $1 WHERE session_id = $2");
        let ids: &[Parameter] = &[(&session, Type::TEXT), (&staging_id, Type::TEXT)];
        lease.ask(call, limit, client.query_typed(&rename, ids)).await?;
        lease.commit(call, point, limit, client.batch_execute("COMMIT")).await?;
        lease.give_back();
        Ok(Swap::Done)
    }
}

const END_OF_COPY: Bytes = Bytes::from_static(&[0xff; 2]);

impl Values<'_> {
    /// The binary format of `COPY`, up to the archive's first byte.
    fn start_of_copy(&self, session_id: &str, archive_size: u64) -> Bytes {
        let [epoch, version, raw_size] = [self.epoch, self.version, self.raw_size].map(i64::to_be_bytes);
        let fields: [Option<&[u8]>; 7] = [
            Some(session_id.as_bytes()),
            Some(&epoch),
            Some(&version),
            self.turn_key.map(str::as_bytes),
            Some(self.content_hash.as_bytes()),
            Some(&raw_size),
            Some(self.meta.as_bytes()),
        ];
        let mut bytes = b"PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0".to_vec();
        bytes.put_i16(fields.len() as i16 + 1);
        for field in fields {
            bytes.put_i32(field.map_or(-1, |field| field.len() as i32));
            bytes.put_slice(field.unwrap_or_default());
        }
        bytes.put_i32(archive_size as i32);
        bytes.into()
    }
}
