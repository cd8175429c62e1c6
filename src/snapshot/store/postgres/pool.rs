//! The stores of a process that connect in the same way share one pool, and a connection that is not used is closed.

use std::{
    collections::BTreeMap,
    sync::{
        Arc, Mutex, PoisonError, Weak,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use deadpool::managed::Pool;

use super::servers::Servers;
use crate::error::{Result, error};

const MOST_CONNECTIONS: usize = 8;
/// As in node-postgres.
const IDLE_TIME: Duration = Duration::from_secs(10);

/// The connections end with the last store that has this. Statements that are running finish first.
pub struct SharedPool {
    pub pool: Pool<Servers>,
    is_tended: AtomicBool,
}

impl SharedPool {
    pub fn of(servers: Servers) -> Result<Arc<Self>> {
        static POOLS: Mutex<BTreeMap<[u8; 32], Weak<SharedPool>>> = Mutex::new(BTreeMap::new());
        let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
        pools.retain(|_, pool| pool.strong_count() > 0);
        let key = servers.fingerprint;
        if let Some(shared) = pools.get(&key).and_then(Weak::upgrade) {
            return Ok(shared);
        }
        let pool = Pool::builder(servers).max_size(MOST_CONNECTIONS).build();
        let pool = pool.map_err(|cause| error!(Internal, "Cannot make a pool of connections").caused_by(cause))?;
        let shared = Arc::new(Self { pool, is_tended: false.into() });
        pools.insert(key, Arc::downgrade(&shared));
        Ok(shared)
    }

    /// Starts the task that closes idle connections, unless it is running.
    pub fn tend(self: &Arc<Self>) {
        if self.is_tended.swap(true, Ordering::Relaxed) {
            return;
        }
        let shared = Arc::downgrade(self);
        tokio::spawn(async move {
            while shared.upgrade().map(|it| it.pool.retain(|_, metrics| metrics.last_used() < IDLE_TIME)).is_some() {
                tokio::time::sleep(IDLE_TIME / 5).await;
            }
        });
    }
}

impl Drop for SharedPool {
    fn drop(&mut self) {
        self.pool.close();
    }
}
