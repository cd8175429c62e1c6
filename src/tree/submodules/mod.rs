//! A working tree's submodules. Git leaves each where it is when its pointer moves, and the next commit of everything
//! then takes that move back.
//!
//! - `check_out` gives a submodule its files, from the `copies` that other working trees have.
//! - `follow` brings the submodules along when their pointers move, come or go.
//! - `lagging` tells a submodule that has stayed behind from one that was moved on purpose.
//! - `remove` takes away the checkout of a submodule that has gone.
//! - `unstage` takes a lagging submodule out of an item's index again.

mod check_out;
mod copies;
mod follow;
mod lagging;
mod remove;
mod unstage;

pub use check_out::{IfLost, check_out, check_out_if_wanted};
pub use follow::catch_up;
pub(super) use follow::{follow, follow_except, follow_reset, making_room};
pub(super) use lagging::is_lagging;
pub(super) use remove::{pointers_if_any, replaced_by_files};
pub use unstage::unstage_lagging;
