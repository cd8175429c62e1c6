//! Filesystem building blocks. Everything that differs between platforms lives here.

pub mod apply;
pub mod atomic;
pub mod body;
pub mod cache;
pub mod confined;
pub mod copy;
pub mod database;
pub mod database_log;
pub mod in_use;
mod listings;
pub mod mutex;
pub mod paths;
pub mod platform;
pub mod privacy;
pub mod queue;
pub mod relocation;
pub mod remove;
mod repo_path;
pub mod special;
pub mod spelling;
pub mod stamp;
pub mod swap;
#[cfg(test)]
pub mod testing;
pub mod usage;
pub mod user_file;
pub mod walk;
pub mod watch;

pub use repo_path::{RepoPath, RepoPathBuf};
