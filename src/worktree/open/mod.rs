//! Making a worktree, or taking one up again. `item` decides which, `create` makes room and checks out, and `extras`
//! adds the submodules and the ignored files.

#[expect(
    clippy::disallowed_methods,
    clippy::disallowed_types,
    reason = "it only adds ignored files, and deletes only its own copies"
)]
mod copy_ignored;
pub mod create;
pub mod extras;
#[expect(clippy::disallowed_methods, clippy::disallowed_types, reason = "it only adds ignored files")]
mod ignored_file;
pub mod item;
