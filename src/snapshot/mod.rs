//! Session snapshots: a session's folder, stored as one archive under a version that only ever advances by one.
//!
//! [`Sessions`] holds every rule, and runs on any [`store::Backend`]. TypeScript workers may use the same store at the
//! same time, so names, formats and the lock are theirs.

pub mod archive;
mod cache;
mod folder;
mod json;
pub mod local;
mod meta;
mod names;
mod publish;
mod retry;
mod sessions;
mod staging;
pub mod store;
#[cfg(test)]
mod tests;
mod threads;
mod turn;

pub use names::{Chain, SessionId, TurnKey};
pub use publish::Commit;
pub use sessions::{Sessions, Settings};
pub use turn::{Beginning, Ending, Start, Turn, TurnLock};
