//! The life of a step: it is noted, and then either committed or rolled back.

use std::path::{Path, PathBuf};

use super::{
    note,
    step::{Removal, Step},
};
use crate::{
    call::Call,
    error::{Code, Error, Result},
    fs::remove,
    git::Layout,
};

#[derive(Clone)]
pub struct Journal(PathBuf);

/// A step that is under way. To drop it is to leave its note for the next call, as a kill does.
#[must_use]
pub struct Guard<'a> {
    journal: &'a Journal,
    call: &'a Call,
    /// What is still to be done if this step is rolled back.
    outer: Option<Step>,
}

/// Where an undo has kept the edits that were in its way, if there were any.
pub type Displaced = Option<PathBuf>;

impl Journal {
    pub const EXTENSION: &str = "journal";

    pub fn of(layout: &Layout, folder: &Path) -> Self {
        Self(layout.private_file(folder, Self::EXTENSION))
    }

    pub fn at(file: PathBuf) -> Self {
        Self(file)
    }

    /// Whether it names a removal that has not had its second look, or cannot be read.
    pub fn awaits_look(&self) -> bool {
        matches!(self.pending(), Err(_) | Ok(Some(Step::Remove(Removal { look: Some(_), .. }))))
    }

    pub fn file(&self) -> &Path {
        &self.0
    }

    pub fn pending(&self) -> Result<Option<Step>> {
        note::read(&self.0)
    }

    pub fn begin<'a>(&'a self, call: &'a Call, step: &Step) -> Result<Guard<'a>> {
        self.write(step)?;
        Ok(Guard { journal: self, call, outer: step.outer() })
    }

    /// For a step that is noted already, or that can do without its note.
    pub fn resume<'a>(&'a self, call: &'a Call) -> Guard<'a> {
        Guard { journal: self, call, outer: None }
    }

    /// Says more of the step that is under way.
    pub fn write(&self, step: &Step) -> Result<()> {
        note::write(&self.0, step)
    }

    /// Gives up on the step that is noted.
    pub fn clear(&self) -> Result<()> {
        remove::file(&self.0)
    }
}

impl Guard<'_> {
    /// The point of no return: the step counts, and an abort comes too late. If `finish` fails, the note stays, and the
    /// next call does what is left.
    pub fn commit<T>(self, finish: impl FnOnce() -> Result<T>) -> Result<T> {
        self.call.pass_point_of_no_return();
        self.commit_part(finish)
    }

    /// As [`commit`](Self::commit), for a step whose point of no return is not the whole call's.
    pub fn commit_part<T>(self, finish: impl FnOnce() -> Result<T>) -> Result<T> {
        let value = self.call.shielding(finish)?;
        self.journal.clear().map(|()| value)
    }

    /// Follows a failure or an abort, and gives the error for the caller. If `undo` fails too, the note stays.
    pub fn roll_back(self, failure: Error, undo: impl FnOnce() -> Result<Displaced>) -> Error {
        let end = || self.outer.as_ref().map_or_else(|| self.journal.clear(), |outer| self.journal.write(outer));
        let retried = "Undoing it failed too, and the next call will try again";
        match self.call.shielding(undo).and_then(|displaced| end().map(|()| displaced)) {
            Ok(None) => failure,
            Ok(Some(place)) => {
                failure.advising(format!("The files that were edited meanwhile are kept in {}", place.display()))
            }
            // An abort promises that all is as it was.
            Err(stuck) if stuck.code == Code::Interrupted || failure.code == Code::Aborted => {
                stuck.context(format!("{failure}. {retried}"))
            }
            Err(stuck) => failure.advising(format!("{retried}: {stuck}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{call::CancellationToken, error::error};

    const STEP: Step = Step::Commit { from: None };

    #[test]
    fn the_note_stays_only_if_the_undo_fails() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal(folder.path().join("a.journal"));
        let fail_then = |undo: Result<Displaced>| {
            let failure = journal.begin(&Call::default(), &STEP).unwrap().roll_back(error!(NoSpace, "full"), || undo);
            (failure.code, journal.pending().unwrap().is_some())
        };
        assert_eq!(fail_then(Ok(None)), (Code::NoSpace, false));
        assert_eq!(fail_then(Err(error!(Io, "broken"))), (Code::NoSpace, true));
        assert_eq!(fail_then(Err(error!(Interrupted, "edited"))), (Code::Interrupted, true));
    }

    #[test]
    fn an_abort_comes_too_late_for_a_step_that_is_committed() {
        let folder = tempfile::tempdir().unwrap();
        let journal = Journal(folder.path().join("a.journal"));
        let token = CancellationToken::new();
        let call = Call::default().aborted_by(token.clone());
        let guard = journal.begin(&call, &STEP).unwrap();
        token.cancel();
        assert!(call.check().is_err());
        guard.commit(|| call.check()).unwrap();
        assert!(journal.pending().unwrap().is_none());
    }
}
