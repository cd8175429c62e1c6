//! Putting an item's commits on the base branch.
//!
//! A `plan` says how the two branches relate. `integrate` merges by it into the root. A `landing` works wherever the
//! base branch is checked out: it locks both branches, works a `candidate` out, has the `writer` make its commits, by
//! `squash` or `rebase` if the `request` says so, and moves the base branch. That is the step that counts, and the item
//! then follows. With `verify`, the item tries the candidate on first.

mod candidate;
pub mod floor;
pub mod integrate;
mod landing;
pub mod plan;
pub mod rebase;
mod reports;
pub mod request;
mod squash;
pub mod verify;
pub mod writer;
