//! What a commit holds. `paths` turns what the caller names into a scope, `conflicts` and `unwanted` say what must stay
//! out, and `staging` puts those together.

pub mod conflicts;
mod paths;
pub mod staging;
pub mod unwanted;
