//! What a commit holds. `paths` turns what the caller names into a scope, `conflicts` and `unwanted` say what must stay
//! out, and `staging` puts those together. `committed` finds the conflicts that got into commits all the same. Both
//! searches for conflicts read a file's `versions`, and judge them by their `markers`.

pub mod committed;
pub mod conflicts;
mod markers;
mod paths;
pub mod staging;
pub mod unwanted;
mod versions;
