//! How the caller wants an item to land.

use crate::{
    error::{Result, fail},
    worktree::commit::staging::require_message,
};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Merge,
    Squash,
    Rebase,
}

pub struct Request {
    pub(super) strategy: Strategy,
    pub(super) message: Option<String>,
}

impl Strategy {
    pub fn name(self) -> &'static str {
        match self {
            Self::Merge => "merge",
            Self::Squash => "squash",
            Self::Rebase => "rebase",
        }
    }
}

impl Request {
    pub fn new(strategy: Option<&str>, message: Option<String>) -> Result<Self> {
        message.as_deref().map_or(Ok(()), require_message)?;
        let name = strategy.unwrap_or("merge");
        let Some(strategy) =
            [Strategy::Merge, Strategy::Squash, Strategy::Rebase].into_iter().find(|it| it.name() == name)
        else {
            fail!(InvalidArgument, "strategy must be 'merge', 'squash' or 'rebase', but got {name:?}");
        };
        Ok(Self { strategy, message })
    }
}
