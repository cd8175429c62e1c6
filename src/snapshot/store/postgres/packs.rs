//! A chain's packs are rows of a table of their own. A schema that an earlier release made lacks it until the first.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio_postgres::{Row, error::SqlState, types::Type};

use super::{Parameter, Postgres, connection::has_state};
use crate::{
    call::Call,
    error::Result,
    snapshot::{
        Chain,
        privacy::Denied,
        store::{
            Deliver, PackName, PackRead, PackSizes, Packs,
            remote::{CHUNK, REPLY_TIME},
        },
    },
};

/// A table that is not there has no rows.
pub(super) fn if_table_exists<T: Default>(outcome: Result<T>) -> Result<T> {
    outcome.or_else(|error| if has_state(&error, &SqlState::UNDEFINED_TABLE) { Ok(T::default()) } else { Err(error) })
}

impl Postgres {
    /// `$1` and `$2` are the chain's session and epoch.
    async fn about_packs(
        &self,
        call: &Call,
        (purpose, chain): (&str, &Chain),
        limit: Duration,
        sql: &str,
        further: &[Parameter<'_>],
    ) -> Result<Vec<Row>> {
        let key: &[Parameter] =
            &[(&chain.session.as_str(), Type::TEXT), (&chain.epoch.get().cast_signed(), Type::INT8)];
        self.database.query(call, &format!("{purpose} {chain}"), limit, sql, &[key, further].concat()).await
    }
}

#[async_trait]
impl Packs for Postgres {
    async fn put_pack(&self, call: &Call, chain: &Chain, name: PackName, bytes: Bytes, _: Denied) -> Result<()> {
        let table = self.schema.packs();
        let sql = format!(
            "INSERT INTO {table} (session_id, epoch, name, bytes) VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING"
        );
        let pack: &[Parameter] = &[
            (&chain.session.as_str(), Type::TEXT),
            (&chain.epoch.get().cast_signed(), Type::INT8),
            (&name.to_string(), Type::TEXT),
            (&&bytes[..], Type::BYTEA),
        ];
        let purpose = format!("storing a pack of {chain}");
        let insert = || self.database.upload(call, &purpose, bytes.len() as u64, &sql, pack);
        match insert().await {
            Err(error) if has_state(&error, &SqlState::UNDEFINED_TABLE) => {
                let added = self.schema.add_packs(call, &self.database).await;
                added.map_err(|error| error.context(format!("Cannot make the table {table}, which history needs")))?;
                insert().await
            }
            inserted => inserted,
        }
    }

    /// One statement, which gives a row for each piece of each range.
    async fn read_packs(&self, call: &Call, chain: &Chain, reads: &[PackRead], deliver: &Deliver<'_>) -> Result<()> {
        let sql = format!(
            "SELECT number - 1, start, substring(bytes FROM start::int + 1 FOR least({CHUNK}, stop - start)::int)
             FROM unnest($3, $4, $5) WITH ORDINALITY AS wanted (name, first, stop, number) JOIN {} USING (name),
                  generate_series(first, least(stop, octet_length(bytes)) - 1, {CHUNK}) AS start
             WHERE session_id = $1 AND epoch = $2",
            self.schema.packs()
        );
        let names: Vec<_> = reads.iter().map(|read| read.name.to_string()).collect();
        let (firsts, stops): (Vec<_>, Vec<_>) =
            reads.iter().map(|read| (read.range.start.cast_signed(), read.range.end.cast_signed())).unzip();
        let parameters: [Parameter; 5] = [
            (&chain.session.as_str(), Type::TEXT),
            (&chain.epoch.get().cast_signed(), Type::INT8),
            (&names, Type::TEXT_ARRAY),
            (&firsts, Type::INT8_ARRAY),
            (&stops, Type::INT8_ARRAY),
        ];
        let receive = |row: Row| {
            let number = |column| u64::try_from(row.try_get::<_, i64>(column).ok()?).ok();
            let (Some(read), Some(offset), Ok(bytes)) = (number(0), number(1), row.try_get(2)) else {
                return Err(self.damaged(chain));
            };
            deliver(read as usize, offset, bytes)
        };
        self.database.download(call, &format!("downloading packs of {chain}"), &sql, &parameters, receive).await
    }

    async fn list_packs(&self, call: &Call, chain: &Chain) -> Result<PackSizes> {
        let table = self.schema.packs();
        let sql = format!("SELECT name, octet_length(bytes) FROM {table} WHERE session_id = $1 AND epoch = $2");
        let rows =
            if_table_exists(self.about_packs(call, ("listing the packs of", chain), REPLY_TIME, &sql, &[]).await)?;
        let size = |row: &Row| row.try_get::<_, i32>(1).ok()?.try_into().ok();
        Ok(rows.iter().filter_map(|row| PackName::parse(row.try_get(0).ok()?).zip(size(row))).collect())
    }

    async fn delete_packs(&self, call: &Call, chain: &Chain, names: &[PackName]) -> Result<()> {
        let sql =
            format!("DELETE FROM {} WHERE session_id = $1 AND epoch = $2 AND name = ANY($3)", self.schema.packs());
        // A few at a time, so that no session is too large for a statement's time limit.
        for names in names.chunks(32) {
            let names: Vec<_> = names.iter().map(PackName::to_string).collect();
            let further: &[Parameter] = &[(&names, Type::TEXT_ARRAY)];
            self.about_packs(call, ("deleting packs of", chain), 3 * REPLY_TIME, &sql, further).await?;
        }
        Ok(())
    }
}
