//! The tables, which the first worker to need them makes.

use tokio_postgres::types::Type;

use super::connection::Database;
use crate::{
    call::Call,
    error::{Result, fail},
    snapshot::store::remote::REPLY_TIME,
};

const VERSION: i32 = 1;
/// PostgreSQL cuts a longer name short without an error, and two stores would become one.
const LONGEST_NAME: usize = 63;
/// The advisory lock that workers take to make the tables: "agstate" in ASCII.
const SETUP_LOCK: i64 = 0x61_67_73_74_61_74_65;

pub struct Schema {
    name: String,
    quoted: String,
}

impl Schema {
    pub fn new(name: &str) -> Result<Self> {
        if name.is_empty() || name.len() > LONGEST_NAME || name.contains('\0') {
            fail!(InvalidArgument, "schema must be a name of 1 to {LONGEST_NAME} bytes");
        }
        Ok(Self { name: name.to_owned(), quoted: format!("\"{}\"", name.replace('"', "\"\"")) })
    }

    pub fn snapshots(&self) -> String {
        format!("{}.agent_state_snapshots", self.quoted)
    }

    pub fn packs(&self) -> String {
        format!("{}.agent_state_packs", self.quoted)
    }

    /// For a schema that an earlier release made. Its version stays, so that release can go on using it.
    pub async fn add_packs(&self, call: &Call, database: &Database) -> Result<()> {
        make(call, database, &self.packs_definition()).await
    }

    fn packs_definition(&self) -> String {
        let packs = self.packs();
        format!(
            "CREATE TABLE IF NOT EXISTS {packs} (
                 session_id text NOT NULL,
                 epoch bigint NOT NULL,
                 name text NOT NULL,
                 bytes bytea NOT NULL,
                 PRIMARY KEY (session_id, epoch, name)
             );
             ALTER TABLE {packs} ALTER bytes SET STORAGE EXTERNAL"
        )
    }

    /// Creates only what is missing, so a role that may create nothing can use tables that another made.
    pub async fn prepare(&self, call: &Call, database: &Database) -> Result<()> {
        let (schema, snapshots) = (&self.quoted, self.snapshots());
        let look = "SELECT EXISTS (SELECT FROM pg_catalog.pg_class WHERE relnamespace = space.oid AND relname = 'agent_state_schema')
                    FROM pg_catalog.pg_namespace space WHERE nspname = $1";
        let found = database.look(call, "looking for the tables", look, &[(&self.name, Type::TEXT)]).await?;
        if !found.as_ref().is_some_and(|row| row.get(0)) {
            let create_schema =
                if found.is_none() { format!("CREATE SCHEMA IF NOT EXISTS {schema};") } else { String::new() };
            let packs = self.packs_definition();
            let setup = format!(
                "{create_schema}
                 CREATE TABLE IF NOT EXISTS {snapshots} (
                     session_id text NOT NULL,
                     epoch bigint NOT NULL,
                     version bigint NOT NULL,
                     turn_key text,
                     content_hash text NOT NULL,
                     raw_size_bytes bigint NOT NULL,
                     meta text NOT NULL,
                     archive bytea NOT NULL,
                     updated_at timestamptz NOT NULL DEFAULT now(),
                     PRIMARY KEY (session_id, epoch)
                 );
                 ALTER TABLE {snapshots} ALTER archive SET STORAGE EXTERNAL;
                 {packs};
                 CREATE TABLE IF NOT EXISTS {schema}.agent_state_schema AS SELECT {VERSION} AS version"
            );
            make(call, database, &setup).await?;
        }
        let latest = format!("SELECT max(version) FROM {schema}.agent_state_schema");
        let row = database.look(call, "reading the tables' version", &latest, &[]).await?;
        let version = row.and_then(|row| row.try_get::<_, i32>(0).ok()).unwrap_or_default();
        if version != VERSION {
            let store = database.label();
            fail!(
                UnsupportedFormat,
                "The schema {schema} in {store} has version {version}, and this release knows only {VERSION}"
            );
        }
        Ok(())
    }
}

/// One transaction. Without the lock, `IF NOT EXISTS` fails for all but one of several that start at once.
async fn make(call: &Call, database: &Database, statements: &str) -> Result<()> {
    let setup = format!(
        "SET TRANSACTION ISOLATION LEVEL READ COMMITTED; SELECT pg_advisory_xact_lock({SETUP_LOCK}); {statements}"
    );
    let lease = database.lease(call, "making the tables").await?;
    lease.ask(call, REPLY_TIME, lease.client().batch_execute(&setup)).await?;
    lease.give_back();
    Ok(())
}
