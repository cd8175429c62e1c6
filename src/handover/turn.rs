//! A turn that may take a worktree along, so that code and transcript are stored in one swap.
//!
//! The item's state is saved inside the session's folder. So it is part of the snapshot in any layout, and whatever
//! copies, keeps or refuses the one does the same to the other.

use std::path::Path;

use tokio::task::block_in_place;

use crate::{
    call::Call,
    error::{Result, fail},
    fault,
    fs::{mutex::FileMutex, paths},
    snapshot::{self, Beginning, Body, Ending, local::WORKTREE_FOLDER},
    worktree::{
        IsolatedWorktree,
        transfer::{Saved, TurnNote, Unlisted, Visitor},
    },
};

pub struct Turn {
    // Released first, so that the session's next turn finds the item free.
    code: Option<Code>,
    session: snapshot::Turn,
    /// The session's folder does not have the code of its turn yet.
    lacks_code: bool,
}

/// An item that this turn has to itself.
struct Code {
    item: IsolatedWorktree,
    saved: Saved,
    /// Once the item is where the turn needs it.
    visit: Option<(TurnNote, Unlisted)>,
    _lock: FileMutex,
}

impl Code {
    async fn lock(call: &Call, item: IsolatedWorktree, saved: Saved) -> Result<Self> {
        let (file, what) = (block_in_place(|| item.turn_lock())?, format!("the turn in {}", item.folder.display()));
        let _lock = call.poll_until(what, || FileMutex::attempt(call, &file)).await?;
        // The call has a slot, which must be free while the body runs.
        let item = IsolatedWorktree { call: Call::default(), ..item };
        Ok(Self { item, saved, visit: None, _lock })
    }

    /// A worktree's step has a point of no return of its own, which is not the turn's.
    fn step<T>(&self, call: &Call, work: impl FnOnce(&IsolatedWorktree) -> T) -> T {
        block_in_place(|| work(&IsolatedWorktree { call: call.part(), ..self.item.clone() }))
    }

    /// `attempt` is the one whose body is to run, if one is.
    fn restore(&mut self, call: &Call, session: &snapshot::Turn, attempt: Option<&str>) -> Result<()> {
        let visitor = Visitor {
            session: &session.chain().to_string(),
            boot: &snapshot::boot(),
            attempt,
            last_stored: session.last_attempt(),
            has_stored: &|attempt| session.has_stored(attempt),
        };
        self.visit = Some(self.step(call, |item| item.restore(&self.saved, &visitor))?);
        fault::point("turn-worktree-restored");
        Ok(())
    }

    fn save(&mut self, call: &Call, session: &snapshot::Turn) -> Result<()> {
        let Some((_, unlisted)) = &self.visit else { fail!(Internal, "The turn has not begun") };
        session.check_folder()?;
        self.step(call, |item| item.save(&self.saved, unlisted, session.most_unpacked_bytes()))?;
        block_in_place(|| self.visit.iter_mut().try_for_each(|(note, _)| note.note_saved(&self.saved)))?;
        fault::point("turn-worktree-saved");
        Ok(())
    }

    fn note(&mut self, change: fn(&mut TurnNote)) {
        block_in_place(|| self.visit.iter_mut().for_each(|(note, _)| change(note)));
    }
}

/// What the caller has to do next.
pub enum Next {
    /// Its work, and then [`Turn::finish`].
    Run { start: snapshot::Start, base: snapshot::Version },
    /// Nothing. If an earlier attempt has done the work, this has the JSON of its key and result.
    Done(Ending, Option<String>),
}

impl Turn {
    pub fn new(session: snapshot::Turn) -> Self {
        Self { code: None, session, lacks_code: false }
    }

    pub fn session_dir(&self) -> &Path {
        self.session.session_dir()
    }

    pub async fn begin(&mut self, call: &Call, item: Option<IsolatedWorktree>) -> Result<Next> {
        if let Some(item) = &item {
            block_in_place(|| require_apart(self.session_dir(), &item.folder))?;
        }
        let mut beginning = self.session.prepare(call).await?;
        self.lacks_code = matches!(beginning, Beginning::Resume { lacks_code: true, .. });
        if let Some(item) = item {
            self.session.take_worktree_along();
            self.code = Some(Code::lock(call, item, Saved(self.session_dir().join(WORKTREE_FOLDER))).await?);
        }
        loop {
            beginning = match beginning {
                Beginning::Run { start, base } => {
                    return self.start(call, beginning).map(|()| Next::Run { start, base });
                }
                Beginning::Over(ending) => {
                    self.code.iter_mut().try_for_each(|code| code.restore(call, &self.session, None))?;
                    return Ok(Next::Done(ending, None));
                }
                Beginning::Resume { turn_commit, .. } => match self.resume(call).await? {
                    Some(ending) => return Ok(Next::Done(ending, Some(turn_commit))),
                    None => self.session.start_over(call).await?,
                },
            };
        }
    }

    fn start(&mut self, call: &Call, beginning: Beginning) -> Result<()> {
        self.lacks_code = self.code.is_some();
        let Some(code) = &mut self.code else { return self.session.start(call, beginning).map(drop) };
        code.restore(call, &self.session, Some(self.session.attempt()))?;
        let started = call.check().and_then(|()| self.session.start(call, beginning));
        started.map(drop).inspect_err(|_| code.note(TurnNote::settle))
    }

    /// Stores an earlier attempt whose body has returned. `None` if its code can no longer be saved.
    async fn resume(&mut self, call: &Call) -> Result<Option<Ending>> {
        if let Some(code) = &mut self.code {
            code.visit = code.step(call, |item| item.resume(&code.saved, self.session.attempt()))?;
        }
        if self.lacks_code {
            let Some(code) = self.code.as_mut().filter(|code| code.visit.is_some()) else { return Ok(None) };
            code.save(call, &self.session)?;
            self.lacks_code = false;
        }
        let ending = self.session.store(call).await?;
        self.conclude(call, ending).map(Some)
    }

    /// `turn_commit` is the JSON of the turn's key and result.
    pub async fn finish(&mut self, call: &Call, turn_commit: &str) -> Result<Ending> {
        self.code.iter_mut().try_for_each(|code| code.save(call, &self.session))?;
        self.lacks_code = false;
        let ending = self.session.finish(call, turn_commit).await?;
        self.conclude(call, ending)
    }

    fn conclude(&mut self, call: &Call, ending: Ending) -> Result<Ending> {
        match (&mut self.code, &ending) {
            (Some(code), Ending::Committed(_)) => code.note(TurnNote::note_stored),
            // The folder now holds what a twin stored, so an abort comes too late.
            (Some(code), Ending::Replayed { .. }) => code.restore(&call.shielded(), &self.session, None)?,
            _ => {}
        }
        Ok(ending)
    }

    /// Lets the next turn in. `body` matters only if the turn has failed.
    pub fn end(mut self, body: Body) {
        self.session.end(body, self.lacks_code);
    }
}

/// Restoring the outer one would replace the inner.
fn require_apart(session: &Path, worktree: &Path) -> Result<()> {
    let (session, worktree) = (paths::resolved(session), paths::resolved(worktree));
    if session.starts_with(&worktree) || worktree.starts_with(&session) {
        let (session, worktree) = (session.display(), worktree.display());
        fail!(InvalidArgument, "The session's folder {session} and the worktree {worktree} must not hold each other");
    }
    Ok(())
}
