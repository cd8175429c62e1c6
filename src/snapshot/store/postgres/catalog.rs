//! Lists the table's chains in the order of its key, so that no page needs a transaction or an offset.

use std::sync::Arc;

use async_trait::async_trait;
use tokio_postgres::{Row, types::Type};

use super::{DESCRIPTION, Parameter, Postgres, TURN_KEY_COLUMN, describe, packs::if_table_exists};
use crate::{
    call::Call,
    error::Result,
    snapshot::{
        Chain, SessionId,
        store::{Catalog, Listed, Pages, catalog::PAGE, remote::REPLY_TIME},
    },
};

/// A session's id and an epoch, from `column` on.
fn key(row: &Row, column: usize) -> Option<(String, i64)> {
    Some((row.try_get(column).ok()?, row.try_get(column + 1).ok()?))
}

fn chain_at(row: &Row, column: usize) -> Option<Chain> {
    key(row, column).and_then(|(session, epoch)| Chain::new(&session, Some(epoch as f64)).ok())
}

#[async_trait]
impl Catalog for Postgres {
    fn list(self: Arc<Self>, prefix: String) -> Box<dyn Pages> {
        Box::new(Rows { store: self, prefix, after: Some((String::new(), 0)) })
    }

    async fn later_epochs(&self, call: &Call, session: &SessionId) -> Result<Vec<Chain>> {
        let (mut chains, purpose) = (Vec::new(), format!("listing the epochs of {session}"));
        for table in [self.table(call).await?, self.schema.packs()] {
            let sql = format!("SELECT DISTINCT session_id, epoch FROM {table} WHERE session_id = $1 AND epoch > 0");
            let rows = self.database.query(call, &purpose, REPLY_TIME, &sql, &[(&session.as_str(), Type::TEXT)]).await;
            chains.extend(if_table_exists(rows)?.iter().filter_map(|row| chain_at(row, 0)));
        }
        Ok(chains)
    }
}

struct Rows {
    store: Arc<Postgres>,
    prefix: String,
    /// The last key so far. `None` after the last page.
    after: Option<(String, i64)>,
}

#[async_trait]
impl Pages for Rows {
    async fn next(&mut self, call: &Call) -> Result<Option<Vec<Listed>>> {
        const KEY_COLUMN: usize = TURN_KEY_COLUMN + 1;
        let Self { store, prefix, after: Some((session, epoch)) } = &*self else { return Ok(None) };
        let sql = format!(
            "SELECT {DESCRIPTION}, NULL::text, session_id, epoch FROM {}
             WHERE (session_id, epoch) > ($1, $2) AND starts_with(session_id, $3)
             ORDER BY session_id, epoch LIMIT {PAGE}",
            store.table(call).await?
        );
        let parameters: &[Parameter] = &[(session, Type::TEXT), (epoch, Type::INT8), (prefix, Type::TEXT)];
        let rows = store.database.query(call, "listing sessions", 3 * REPLY_TIME, &sql, parameters).await?;
        self.after = rows.get(PAGE - 1).and_then(|last| key(last, KEY_COLUMN));
        let listed = |row| Some(Listed::new(chain_at(row, KEY_COLUMN)?, &describe(row).unwrap_or_default()));
        Ok(Some(rows.iter().filter_map(listed).collect()))
    }
}
