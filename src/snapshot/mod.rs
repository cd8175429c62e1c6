//! Session snapshots: a session's folder, stored as one archive under a version that only ever advances by one.
//!
//! [`Sessions`] holds every rule, and runs on any [`store::Backend`]. TypeScript workers may use the same store at the
//! same time, so names, formats and the lock are theirs.
//!
//! Calls are asynchronous, so that one that waits holds no thread. Work on the disk runs in `block_in_place`, which
//! needs a runtime with several threads, and which an abort cannot cut off half-way.

mod absence;
pub mod archive;
mod aside;
mod by_hand;
mod cache;
mod evict;
mod exclude;
mod fetched;
mod folder;
mod folder_names;
pub mod history;
mod holding;
mod inheritance;
mod json;
mod ledger;
mod listing;
pub mod local;
mod machine;
pub mod marker;
mod meta;
mod names;
mod privacy;
mod publish;
mod reading;
mod replace;
mod retry;
mod sessions;
mod staged;
mod staging;
pub mod store;
#[cfg(test)]
mod tests;
mod turn;
mod unversioned;
mod versions;
mod waiting;

pub use absence::without_words_of_absence;
pub use exclude::Exclusions;
pub use listing::Listing;
pub use machine::boot;
pub use names::{Chain, Epoch, SessionId, TurnKey, Version};
pub use publish::Commit;
pub use sessions::{History, Sessions, Settings};
pub use turn::{Beginning, Body, Ending, Start, Turn};
pub use versions::KeptVersion;
