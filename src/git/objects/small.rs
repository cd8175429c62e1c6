//! Reading small loose objects. Gix-odb maps each file into memory, which is slower.

use std::{
    cell::{Cell, RefCell},
    collections::HashMap,
    fs::File,
    io::Read,
    path::PathBuf,
};

use flate2::{Decompress, FlushDecompress, Status};

use crate::git::model::{Id, ObjectKind};

const MOST_BYTES: usize = 64 << 10;
/// After this many misses in a row, the objects are taken to be packed.
const MOST_MISSES: u32 = 32;
/// The steps of one call read the same few commits and trees again and again.
const MOST_REMEMBERED: usize = 128;

#[derive(Default)]
pub struct SmallObjects {
    misses: Cell<u32>,
    /// Setting an inflater up takes as long as inflating a tree.
    inflater: RefCell<Option<Inflater>>,
    remembered: RefCell<HashMap<Id, (ObjectKind, Vec<u8>)>>,
}

struct Inflater {
    state: Decompress,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl SmallObjects {
    /// `None` unless the object is small, loose and sound. The caller then asks gix-odb, which reports any failure.
    pub fn read(&self, id: Id, file: impl FnOnce() -> PathBuf) -> Option<(ObjectKind, Vec<u8>)> {
        let mut remembered = self.remembered.borrow_mut();
        let misses = self.misses.get();
        if remembered.contains_key(&id) || misses == MOST_MISSES {
            return remembered.get(&id).cloned();
        }
        self.misses.set(misses + 1);
        let file = File::open(file()).ok()?;
        self.misses.set(0);
        let object = self.inflater.borrow_mut().get_or_insert_with(Inflater::new).read(file)?;
        if remembered.len() < MOST_REMEMBERED {
            remembered.insert(id, object.clone());
        }
        Some(object)
    }
}

impl Inflater {
    fn new() -> Self {
        Self { state: Decompress::new(true), input: vec![0; MOST_BYTES], output: vec![0; MOST_BYTES] }
    }

    fn read(&mut self, mut file: File) -> Option<(ObjectKind, Vec<u8>)> {
        let count = file.read(&mut self.input).ok()?;
        self.state.reset(true);
        let status = self.state.decompress(&self.input[..count], &mut self.output, FlushDecompress::Finish).ok()?;
        let object = &self.output[..self.state.total_out() as usize];
        let (kind, size, start) = gix_object::decode::loose_header(object).ok()?;
        (status == Status::StreamEnd && (object.len() - start) as u64 == size).then(|| (kind, object[start..].to_vec()))
    }
}
