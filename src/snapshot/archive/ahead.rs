//! Decodes an archive ahead of its reader, on threads of its own if they can be started.

use std::{
    collections::VecDeque,
    io::{self, BufRead, BufReader, Read},
    sync::mpsc::{self, Receiver, Sender},
    thread::{Builder, Scope},
};

use super::{
    Counted, Stream,
    decode::{CHUNK, Run, decoder},
};
use crate::{call::Phase, parallel::Budget};

/// More threads would wait for the one that writes the files. Each holds up to 9 MiB: its window, and its chunks.
const MOST_LANES: usize = 4;
const CHUNKS_AHEAD: usize = 8;
/// A thread goes on only if it has room for a whole run while the runs before it are read.
const CHUNKS_OF_A_RUN: usize = 18;

/// Decodes ahead of the reader, or else as it reads.
pub fn tar<'scope>(
    scope: &'scope Scope<'scope, '_>,
    archive: &'scope Stream,
    phase: &'scope Phase,
) -> Box<dyn BufRead + 'scope> {
    match Decoded::start(scope, archive, phase) {
        Ok(decoded) => Box::new(decoded),
        Err(_) => Box::new(BufReader::with_capacity(CHUNK, Counted(decoder(archive), phase))),
    }
}

/// The threads take the runs in turn, and are read in the same order. Dropping this stops them.
struct Decoded<'a> {
    /// The first has the run that is being read.
    lanes: VecDeque<Lane>,
    runs_left: usize,
    chunk: Vec<u8>,
    position: usize,
    phase: &'a Phase,
}

/// What one thread decodes. An empty chunk ends a run.
struct Lane {
    filled: Receiver<io::Result<Vec<u8>>>,
    spent: Sender<Vec<u8>>,
}

impl Lane {
    fn start<'scope>(scope: &'scope Scope<'scope, '_>, runs: Vec<Run<'scope>>, ahead: usize) -> io::Result<Self> {
        let (send, filled) = mpsc::sync_channel(ahead);
        let (spent, reusable) = mpsc::channel::<Vec<u8>>();
        let decode = move |run: &Run| {
            let mut decoder = run.decoder();
            loop {
                let mut chunk = reusable.try_recv().unwrap_or_default();
                chunk.resize(CHUNK, 0);
                let outcome = decoder.read(&mut chunk);
                let count = outcome.as_ref().ok().copied();
                chunk.truncate(count.unwrap_or(0));
                send.send(outcome.map(|_| chunk)).ok()?;
                if count? == 0 {
                    return Some(());
                }
            }
        };
        Builder::new().spawn_scoped(scope, move || runs.iter().try_for_each(decode))?;
        Ok(Self { filled, spent })
    }
}

impl<'scope> Decoded<'scope> {
    fn start(scope: &'scope Scope<'scope, '_>, archive: &'scope Stream, phase: &'scope Phase) -> io::Result<Self> {
        let budget = Budget::of_this_process();
        let runs = Run::all_of(archive);
        let count = if budget.is_tight() { 1 } else { budget.threads_per_call().min(MOST_LANES).min(runs.len()) };
        let ahead = if count == 1 { CHUNKS_AHEAD } else { CHUNKS_OF_A_RUN };
        let start = |lane| Lane::start(scope, runs.iter().skip(lane).step_by(count).cloned().collect(), ahead);
        let lanes = (0..count).map(start).collect::<io::Result<_>>()?;
        Ok(Self { lanes, runs_left: runs.len(), chunk: Vec::new(), position: 0, phase })
    }
}

impl BufRead for Decoded<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.position == self.chunk.len() && self.runs_left > 0 {
            let lane = &self.lanes[0];
            let _ = lane.spent.send(std::mem::take(&mut self.chunk));
            self.position = 0;
            self.chunk = lane.filled.recv().map_err(io::Error::other)??;
            self.phase.advance(self.chunk.len() as u64).map_err(io::Error::other)?;
            if self.chunk.is_empty() {
                self.runs_left -= 1;
                self.lanes.rotate_left(1);
            }
        }
        Ok(&self.chunk[self.position..])
    }

    fn consume(&mut self, count: usize) {
        self.position += count;
    }
}

impl Read for Decoded<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
