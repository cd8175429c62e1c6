//! `commitSnapshot`, which stores a folder outside a turn or in the middle of one.

use tokio::task::block_in_place;

use super::{
    Chain, Commit, Sessions, TurnKey, holding::Holding, local, publish::Written, retry::Retry, staged::Requires,
    store::NewVersion,
};
use crate::{
    call::Call,
    error::{Code, Result, error},
};

impl Sessions {
    pub async fn commit(&self, call: &Call, chain: &Chain, mut new: NewVersion) -> Result<Commit> {
        let mut holding = block_in_place(|| Holding::read(self, chain))?;
        let (base, mut requires) = (new.base, Requires::Version);
        if holding.is_foreign() {
            // The session may move to this store, but not take the place of another.
            requires = Requires::NothingBut(holding.sources.snapshot_id());
        } else if holding.has_unfinished_turn() {
            requires = requires_in_turn(&holding)?;
            new.turn_key = block_in_place(|| key_in_turn(&holding, new.turn_key))?;
        } else if holding.ledger.last().is_some_and(|line| line.version < base) {
            self.note_key_of_base(call, &mut holding).await?;
        }
        let Written { commit, inventory } = self.commit_with(call, Retry::Outages, chain, new, requires).await?;
        match &commit {
            Commit::Landed(stored) => block_in_place(|| self.mark_by_hand(chain, stored, inventory.as_deref())),
            Commit::Conflict(stored) if stored.version == base && holding.is_foreign() => {
                return Err(holding.refusal_as_foreign());
            }
            _ => {}
        }
        Ok(commit)
    }

    /// The store names only its newest key, so the ledger must have that before the next version hides it.
    async fn note_key_of_base(&self, call: &Call, holding: &mut Holding<'_>) -> Result<()> {
        let stored = match self.probe(call, holding.chain).await {
            Err(error) if error.code == Code::SnapshotDamaged => None,
            stored => stored?,
        };
        let Some(stored) = stored.filter(|stored| holding.is_at(Some(stored))) else { return Ok(()) };
        let (ledger, path) = (&mut holding.ledger, &holding.folder.path);
        block_in_place(|| ledger.catch_up(path, &stored).and_then(|()| ledger.save(path)))
    }
}

/// A turn's work lands only on the snapshot that it began from, and only with its code.
fn requires_in_turn(holding: &Holding) -> Result<Requires> {
    if holding.lacks_code() {
        let path = holding.folder.path.display();
        let refusal = error!(SessionNotReady, "{path} has the work of a turn, but not the code of its worktree");
        return Err(refusal.advising("Let runTurn() store it"));
    }
    let (sources, id) = (&holding.sources, holding.sources.snapshot_id());
    let is_known = sources.epoch() == holding.chain.epoch && (id.is_some() || !sources.name_a_snapshot());
    Ok(if is_known { Requires::Exactly(id) } else { Requires::Version })
}

/// Progress that is stored under its turn's own key would pass for the whole turn.
fn key_in_turn(holding: &Holding, key: TurnKey) -> Result<TurnKey> {
    let path = &holding.folder.path;
    let running = local::read(path, local::SENTINEL_FILE)?.and_then(|it| TurnKey::from_json(it.raw("turnKey")?));
    if running.as_ref() != Some(&key) || local::read_turn_commit(path)?.is_some_and(|it| it.turn_key == key) {
        return Ok(key);
    }
    let marked = key.json().strip_suffix('"').and_then(|open| TurnKey::from_json(&format!("{open} (progress)\"")));
    Ok(marked.unwrap_or(key))
}
