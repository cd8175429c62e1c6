//! Reading the words that git puts into the reflog.

use crate::git::HeadMove;

/// What a line of the reflog stands for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    Commit,
    /// A commit that concludes a merge. It may hold any edits besides.
    Resolution,
    /// A merge that git made by itself, or a fast-forward.
    Merge,
    /// A landing or a sync by rebase, which puts the agent's commits on top of others.
    Landing,
    /// A copy of a commit from elsewhere.
    Import,
    Switch,
    RebaseStart,
    RebasePick,
    /// A step of a rebase in which the agent had a hand.
    RebaseEdit,
    RebaseFinish,
    /// A reset, or a move that says nothing of itself.
    Jump,
}

impl Move {
    pub fn of(HeadMove { reason, .. }: &HeadMove) -> Self {
        let (action, subject) = reason.split_once(": ").unwrap_or((reason, ""));
        let step = action.strip_suffix(')').and_then(|rest| rest.rsplit_once(" (")).map(|(_, step)| step);
        match (action.split(' ').next().unwrap_or_default(), step) {
            ("commit", Some("merge")) => Self::Resolution,
            ("commit", Some("cherry-pick")) | ("cherry-pick" | "am", _) => Self::Import,
            ("land" | "sync", _) => Self::Landing,
            ("commit" | "revert", _) => Self::Commit,
            ("checkout", _) => Self::Switch,
            ("rebase" | "pull", Some("start")) => Self::RebaseStart,
            ("rebase" | "pull", Some("pick")) => Self::RebasePick,
            ("rebase" | "pull", Some("finish")) => Self::RebaseFinish,
            ("rebase" | "pull", Some("abort")) => Self::Jump,
            ("rebase" | "pull", Some(_)) => Self::RebaseEdit,
            ("rebase", None) if subject == "fast-forward" => Self::RebasePick,
            ("merge" | "pull", _) => Self::Merge,
            _ => Self::Jump,
        }
    }

    /// A rebase passes old commits on its way, and may then copy others' commits onto them.
    pub fn is_passing(self) -> bool {
        matches!(self, Self::RebaseStart | Self::RebasePick | Self::RebaseEdit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::git::Id;

    #[test]
    fn only_the_words_before_the_subject_say_what_a_move_was() {
        let to = Id::null(gix_hash::Kind::Sha1);
        let of = |reason: &str| Move::of(&HeadMove { from: None, to, reason: reason.to_owned() });
        assert_eq!(of("commit: merge main (start): x"), Move::Commit);
        assert_eq!(of("pull --rebase origin a:b (start): checkout 1234"), Move::RebaseStart);
        assert_eq!(of("pull --rebase: Fast-forward"), Move::Merge);
        assert_eq!(of(""), Move::Jump);
    }
}
