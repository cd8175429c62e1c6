//! A remote store in memory, for the tests of the protocol. Its requests fail as they are told to, and can be made to
//! take turns.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
    task::Poll,
};

use async_trait::async_trait;
use bytes::Bytes;

use super::{
    Backend, Catalog, ConditionalWrite, Deliver, Head, Listed, PackName, PackRead, PackSizes, Packs, Pages,
    PointOfNoReturn, Stored, Swap, Upload,
    remote::{Chunks, Spool},
};
use crate::{
    call::{Call, CancellationToken},
    error::{Result, fail},
    snapshot::{Chain, Epoch, SessionId, privacy::Denied},
};

/// What becomes of one write.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The link breaks before the last byte.
    CutShort,
    /// The server finds that the chain has changed.
    LostRace,
    Refused {
        lands: bool,
    },
    ReplyLost {
        lands: bool,
    },
}

#[derive(Default)]
pub struct State {
    pub chains: BTreeMap<String, (Stored, Vec<u8>)>,
    /// For the next writes, in order.
    pub faults: VecDeque<Fault>,
    /// Cancelled as a fault strikes.
    pub abort: CancellationToken,
    pub packs: BTreeMap<(String, PackName), Bytes>,
    /// Each write that has landed, with its chain.
    pub landed: Vec<(String, Stored)>,
    /// How many reads found their pack gone.
    pub packs_missed: u32,
    /// As on MinIO, any precondition holds for a chain that is absent.
    pub is_lax: bool,
    /// Whether the next request fails, with no effect.
    pub is_down: bool,
    /// With a count here, each request adds to it, and then waits to be polled again.
    pub pauses: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<State>>);

impl Memory {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    async fn request(&self) -> Result<()> {
        let mut must_pause = self.state().pauses.as_mut().map(|count| *count += 1).is_some();
        std::future::poll_fn(|_| if std::mem::take(&mut must_pause) { Poll::Pending } else { Poll::Ready(()) }).await;
        if std::mem::take(&mut self.state().is_down) {
            fail!(StoreUnavailable, "The store is down");
        }
        Ok(())
    }
}

#[async_trait]
impl Backend for Memory {
    fn address(&self) -> String {
        "memory".to_owned()
    }

    async fn head<'a>(&'a self, _: &Call, chain: &'a Chain) -> Result<Head<'a>> {
        self.request().await?;
        let stored = self.state().chains.get(&chain.to_string()).map(|(stored, _)| stored.clone());
        Ok(Head { stored: stored.clone(), write: Box::new(IfEqual(self, chain, stored)) })
    }

    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        self.request().await?;
        let Some((stored, bytes)) = self.state().chains.get(&chain.to_string()).cloned() else { return Ok(None) };
        let mut spool = Spool::new(call, scratch_root, &stored)?;
        spool.append(&bytes)?;
        Ok(Some((stored, spool.finish("memory")?)))
    }

    async fn delete(
        &self,
        call: &Call,
        session: &SessionId,
        only: Option<Epoch>,
        point: &PointOfNoReturn,
    ) -> Result<()> {
        self.request().await?;
        point.pass(call)?;
        let is_wanted = |chain: Chain| only.is_none_or(|epoch| epoch == chain.epoch);
        self.state().chains.retain(|stem, _| !Chain::from_stem(session, stem).is_some_and(is_wanted));
        Ok(())
    }
}

#[async_trait]
impl Packs for Memory {
    async fn put_pack(&self, _: &Call, chain: &Chain, name: PackName, bytes: Bytes, _: Denied) -> Result<()> {
        self.request().await?;
        self.state().packs.insert((chain.to_string(), name), bytes);
        Ok(())
    }

    async fn read_packs(&self, _: &Call, chain: &Chain, reads: &[PackRead], deliver: &Deliver<'_>) -> Result<()> {
        for (number, read) in reads.iter().enumerate() {
            self.request().await?;
            let pack = self.state().packs.get(&(chain.to_string(), read.name)).cloned();
            self.state().packs_missed += u32::from(pack.is_none());
            // All of it, as a server may that ignores ranges.
            pack.iter().try_for_each(|bytes| deliver(number, 0, bytes))?;
        }
        Ok(())
    }

    async fn list_packs(&self, _: &Call, chain: &Chain) -> Result<PackSizes> {
        self.request().await?;
        let state = self.state();
        let own = state.packs.iter().filter(|((stem, _), _)| *stem == chain.to_string());
        Ok(own.map(|((_, name), bytes)| (*name, bytes.len() as u64)).collect())
    }

    async fn delete_packs(&self, _: &Call, chain: &Chain, names: &[PackName]) -> Result<()> {
        for name in names {
            self.request().await?;
            self.state().packs.remove(&(chain.to_string(), *name));
        }
        Ok(())
    }
}

#[async_trait]
impl Catalog for Memory {
    fn list(self: Arc<Self>, _: String) -> Box<dyn Pages> {
        let listed = |(stem, (stored, _)): (&String, &(Stored, _))| Listed::new(Chain::parse(stem).unwrap(), stored);
        Box::new(Some(self.state().chains.iter().map(listed).collect::<Vec<_>>()))
    }

    async fn later_epochs(&self, _: &Call, session: &SessionId) -> Result<Vec<Chain>> {
        self.request().await?;
        let state = self.state();
        let stems = state.chains.keys().chain(state.packs.keys().map(|(stem, _)| stem));
        Ok(stems.filter_map(|stem| Chain::from_stem(session, stem)).filter(|it| it.epoch != Epoch::FIRST).collect())
    }
}

#[async_trait]
impl Pages for Option<Vec<Listed>> {
    async fn next(&mut self, _: &Call) -> Result<Self> {
        Ok(self.take())
    }
}

struct IfEqual<'a>(&'a Memory, &'a Chain, Option<Stored>);

#[async_trait]
impl ConditionalWrite for IfEqual<'_> {
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap> {
        let (Self(memory, chain, seen), bytes) = (self, Chunks::new(call, upload).collect::<Result<Vec<_>>>()?);
        memory.request().await?;
        let (mut state, stem) = (memory.state(), chain.to_string());
        let fault = state.faults.pop_front();
        if fault != Some(Fault::CutShort) {
            point.pass(call)?;
        }
        let current = state.chains.get(&stem).map(|(stored, _)| stored);
        if fault == Some(Fault::LostRace) || (current != seen.as_ref() && !(state.is_lax && current.is_none())) {
            return Ok(Swap::Stale);
        }
        if let None | Some(Fault::Refused { lands: true } | Fault::ReplyLost { lands: true }) = fault {
            state.landed.push((stem.clone(), upload.as_stored()));
            state.chains.insert(stem, (upload.as_stored(), bytes.concat()));
        }
        let Some(fault) = fault else { return Ok(Swap::Done) };
        if let Fault::Refused { .. } = fault {
            point.note_answer();
        }
        state.abort.cancel();
        fail!(StoreUnavailable, "{fault:?}")
    }
}
