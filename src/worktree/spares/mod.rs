//! Spare checkouts, which save a new worktree from writing its files and a removal from deleting them.
//!
//! Only files pass from one item to the next: the registration, the index and the top folder are always new. No spare
//! is trusted. Each checkout leaves an [`inventory`] of what it wrote, a file is reused only while its `stat` still
//! matches that, and everything else is deleted. So a spare may be edited, or left half done by a kill, at no cost but
//! time. When anything here fails, the call goes on as it would without spares.

mod give_back;
mod ignored;
mod inventory;
mod optional;
mod pool;
mod prune;
mod relocate;
mod take;
mod upkeep;

pub use give_back::{Return, caches};
pub use pool::{Pool, Settings};
pub use take::SpareCheckout;
pub use upkeep::keep;
