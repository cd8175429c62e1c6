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
    snapshot::{self, Beginning, Ending},
    worktree::{
        IsolatedWorktree,
        transfer::{Saved, Unlisted},
    },
};

/// In a session's folder.
const FOLDER: &str = ".agent-state-worktree";

pub struct Turn {
    // Released first, so that the session's next turn finds the item free.
    code: Option<Code>,
    session: snapshot::Turn,
}

/// An item that this turn has to itself.
struct Code {
    item: IsolatedWorktree,
    saved: Saved,
    unlisted: Unlisted,
    _lock: FileMutex,
}

impl Code {
    async fn lock(call: &Call, item: IsolatedWorktree, saved: Saved) -> Result<Self> {
        let (file, what) = (block_in_place(|| item.turn_lock())?, format!("the turn in {}", item.folder.display()));
        let _lock = call.poll_until(what, || FileMutex::attempt(call, &file)).await?;
        // The call has a slot, which must be free while the body runs.
        let item = IsolatedWorktree { call: Call::default(), ..item };
        Ok(Self { item, saved, unlisted: Unlisted::default(), _lock })
    }

    /// A worktree's step has a point of no return of its own, which is not the turn's.
    fn step<T>(&self, call: &Call, work: impl FnOnce(&IsolatedWorktree) -> T) -> T {
        block_in_place(|| work(&IsolatedWorktree { call: call.part(), ..self.item.clone() }))
    }

    fn restore(&mut self, call: &Call, session: &snapshot::Turn) -> Result<()> {
        self.unlisted = self.step(call, |item| item.restore(&self.saved, &session.chain().to_string()))?;
        fault::point("turn-worktree-restored");
        Ok(())
    }
}

impl Turn {
    pub fn new(session: snapshot::Turn) -> Self {
        Self { code: None, session }
    }

    pub fn session_dir(&self) -> &Path {
        self.session.session_dir()
    }

    pub async fn begin(&mut self, call: &Call, item: Option<IsolatedWorktree>) -> Result<Beginning> {
        let Some(item) = item else { return self.session.begin(call).await };
        block_in_place(|| require_apart(self.session_dir(), &item.folder))?;
        let beginning = self.session.prepare(call).await?;
        let saved = Saved(self.session_dir().join(FOLDER));
        let code = self.code.insert(Code::lock(call, item, saved).await?);
        code.restore(call, &self.session)?;
        match beginning {
            Beginning::Run { .. } => call.check()?,
            Beginning::Over(_) => code.step(call, IsolatedWorktree::forget_start),
        }
        self.session.start(call, beginning)
    }

    /// `turn_commit` is the JSON of the turn's key and result.
    pub async fn finish(&mut self, call: &Call, turn_commit: &str) -> Result<Ending> {
        let Some(code) = &mut self.code else { return self.session.finish(call, turn_commit).await };
        self.session.check_folder()?;
        code.step(call, |item| item.save(&code.saved, &code.unlisted, self.session.most_unpacked_bytes()))?;
        fault::point("turn-worktree-saved");
        let ending = self.session.finish(call, turn_commit).await?;
        match ending {
            Ending::Superseded(_) => return Ok(ending),
            // The folder now holds what a twin stored, so an abort comes too late.
            Ending::Replayed { .. } => code.restore(&call.shielded(), &self.session)?,
            Ending::Committed(_) => {}
        }
        code.step(call, IsolatedWorktree::forget_start);
        Ok(ending)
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
