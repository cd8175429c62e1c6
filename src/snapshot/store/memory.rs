//! A remote store in memory, for the tests of the protocol. Its writes fail as they are told to.

use std::{
    collections::{BTreeMap, VecDeque},
    fs::File,
    path::Path,
    sync::{Arc, Mutex, MutexGuard},
};

use async_trait::async_trait;

use super::{
    Backend, ConditionalWrite, Head, PointOfNoReturn, Stored, Swap, Upload,
    remote::{Chunks, Spool},
};
use crate::{
    call::{Call, CancellationToken},
    error::{Result, fail},
    snapshot::{Chain, Epoch, SessionId},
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
    pub writes_landed: u32,
}

#[derive(Clone, Default)]
pub struct Memory(Arc<Mutex<State>>);

impl Memory {
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }
}

#[async_trait]
impl Backend for Memory {
    async fn head<'a>(&'a self, _: &Call, chain: &'a Chain) -> Result<Head<'a>> {
        let stored = self.state().chains.get(&chain.to_string()).map(|(stored, _)| stored.clone());
        Ok(Head { stored: stored.clone(), write: Box::new(IfEqual(self, chain, stored)) })
    }

    async fn fetch(&self, call: &Call, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        let Some((stored, bytes)) = self.state().chains.get(&chain.to_string()).cloned() else { return Ok(None) };
        let mut spool = Spool::new(call, scratch_root, bytes.len() as u64)?;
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
        point.pass(call)?;
        let is_wanted = |chain: Chain| only.is_none_or(|epoch| epoch == chain.epoch);
        self.state().chains.retain(|stem, _| !Chain::from_stem(session, stem).is_some_and(is_wanted));
        Ok(())
    }
}

struct IfEqual<'a>(&'a Memory, &'a Chain, Option<Stored>);

#[async_trait]
impl ConditionalWrite for IfEqual<'_> {
    async fn swap(&self, call: &Call, upload: &Upload, point: &PointOfNoReturn) -> Result<Swap> {
        let (Self(memory, chain, seen), bytes) = (self, Chunks::new(call, upload).collect::<Result<Vec<_>>>()?);
        let (mut state, stem) = (memory.state(), chain.to_string());
        let fault = state.faults.pop_front();
        if fault != Some(Fault::CutShort) {
            point.pass(call)?;
        }
        if fault == Some(Fault::LostRace) || state.chains.get(&stem).map(|(stored, _)| stored) != seen.as_ref() {
            return Ok(Swap::Stale);
        }
        if let None | Some(Fault::Refused { lands: true } | Fault::ReplyLost { lands: true }) = fault {
            state.chains.insert(stem, (upload.as_stored(), bytes.concat()));
            state.writes_landed += 1;
        }
        let Some(fault) = fault else { return Ok(Swap::Done) };
        if let Fault::Refused { .. } = fault {
            point.note_answer();
        }
        state.abort.cancel();
        fail!(StoreUnavailable, "{fault:?}")
    }
}
