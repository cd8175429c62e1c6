//! The conversation in a checkpoint, and the folder that holds the checkpoints.
//!
//! - `save`, `load`, `listing` and `delete` are the four calls, and `markdown` words their results.
//! - `folder` reads and writes the files, which `id` and `layout` name. `copies` chooses between a file and its backup,
//!   unless an `agreement` says that they are the same.
//! - `document` is the text of a checkpoint, and `summary` reads all of that text but the messages.
//! - `earlier` is what a new checkpoint must know of the others. It and `listing` remember their reads in a `memo`.
//! - `shared` stores each message once, for the checkpoints that ask for that.

mod agreement;
mod copies;
pub mod delete;
pub mod document;
mod earlier;
pub mod folder;
mod id;
pub mod layout;
pub mod listing;
pub mod load;
pub mod markdown;
mod memo;
pub mod save;
pub mod shared;
pub mod summary;
