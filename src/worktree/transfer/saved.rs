//! The folder that a state is saved in: a manifest, and git packs. `docs/internals/formats.md` has the format.
//!
//! It may have come from a forged archive, so no link in it is followed.

use std::{
    collections::HashSet,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use crate::{
    error::{Code, Error, IoContext, Result, error, fail},
    fault,
    fs::{
        RepoPathBuf,
        atomic::{self, Survives},
        confined::{self, Kind},
        remove,
    },
    git::{Id, hex, lfs::Oid},
    tree::WorkState,
};

/// A manifest that needs no key of this format has the first one, which older workers read too.
const FORMAT: u32 = 2;
const MANIFEST: &str = "manifest.json";
const MOST_MANIFEST_BYTES: u64 = 256 << 20;
const NAME_DIGITS: usize = 32;

#[derive(Default, Serialize, Deserialize)]
pub struct Manifest {
    format: u32,
    #[serde(flatten)]
    pub state: WorkState,
    /// The commits that the packs build on, and that a clone must have.
    #[serde(with = "hex")]
    pub requires: Vec<Id>,
    pub packs: Vec<Pack>,
    /// Where the item's own work begins.
    #[serde(default, with = "hex", skip_serializing_if = "Option::is_none")]
    pub fork: Option<Id>,
    /// The files whose CRLF is only `core.autocrlf`'s.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub crlf: Vec<RepoPathBuf>,
}

/// It has either commits or blobs.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pack {
    /// The start of its BLAKE3.
    name: String,
    pub size: u64,
    /// With all that they need, but for what `requires` and the packs before this one have.
    #[serde(with = "hex")]
    pub commits: Vec<Id>,
    #[serde(with = "hex")]
    pub blobs: Vec<Id>,
    /// The contents that go with its Git LFS pointers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub lfs: Vec<Oid>,
}

fn name_of(pack: &[u8]) -> String {
    blake3::hash(pack).to_hex()[..NAME_DIGITS].to_owned()
}

pub fn damaged(flaw: impl std::fmt::Display) -> Error {
    error!(SnapshotDamaged, "Snapshot integrity check failed for the stored worktree: {flaw}")
}

impl Manifest {
    pub fn new(
        state: WorkState,
        requires: Vec<Id>,
        packs: Vec<Pack>,
        fork: Option<Id>,
        crlf: Vec<RepoPathBuf>,
    ) -> Self {
        let format = if crlf.is_empty() && state.submodules.is_empty() { 1 } else { FORMAT };
        Self { format, state, requires, packs, fork, crlf }
    }

    pub fn parse(text: &[u8]) -> Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }

        let text = text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text);
        let Versioned { format } = serde_json::from_slice(text).map_err(damaged)?;
        if !(1..=FORMAT).contains(&format) {
            fail!(UnsupportedFormat, "The stored worktree has the format {format}, which is from a later release");
        }
        let manifest: Self = serde_json::from_slice(text).map_err(damaged)?;
        let is_name = |name: &str| name.len() == NAME_DIGITS && name.bytes().all(|byte| byte.is_ascii_hexdigit());
        if !manifest.state.is_well_formed() || !manifest.packs.iter().all(|pack| is_name(&pack.name)) {
            return Err(damaged("its manifest contradicts itself"));
        }
        Ok(manifest)
    }

    pub fn ids(&self) -> impl Iterator<Item = Id> {
        let packed = self.packs.iter().flat_map(|pack| pack.commits.iter().chain(&pack.blobs));
        let named = self.state.tips().into_iter().chain(self.state.entries().map(|entry| entry.id));
        named.chain(self.requires.iter().chain(&self.fork).chain(packed).copied())
    }
}

pub struct Saved(pub PathBuf);

fn size_of_file(path: &Path) -> Option<u64> {
    fs::symlink_metadata(path).ok().filter(fs::Metadata::is_file).map(|found| found.len())
}

impl Saved {
    /// `None` if nothing was saved here.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        let Some(found) = fs::symlink_metadata(&self.0).unless_missing("inspect", &self.0)? else { return Ok(None) };
        let file = self.0.join(MANIFEST);
        if !found.is_dir() || size_of_file(&file).is_none_or(|size| size > MOST_MANIFEST_BYTES) {
            return Err(damaged(format!("{} is missing or too large", file.display())));
        }
        Manifest::parse(&confined::read(&file, Kind::File).cannot("read", &file)?).map(Some)
    }

    /// Stands for the saved state. `None` if nothing was saved here.
    pub(super) fn digest(&self) -> Result<Option<String>> {
        let file = self.0.join(MANIFEST);
        Ok(confined::read(&file, Kind::File).unless_missing("read", &file)?.map(|text| name_of(&text)))
    }

    /// `None` also if it is damaged.
    pub(super) fn manifest_if_sound(&self) -> Result<Option<Manifest>> {
        match self.manifest() {
            Err(flaw) if matches!(flaw.code, Code::SnapshotDamaged | Code::UnsupportedFormat) => Ok(None),
            other => other,
        }
    }

    fn path_of(&self, name: &str) -> PathBuf {
        self.0.join(format!("{name}.pack"))
    }

    pub fn has(&self, pack: &Pack) -> bool {
        size_of_file(&self.path_of(&pack.name)) == Some(pack.size) && pack.lfs.iter().all(|oid| self.has_content(oid))
    }

    pub fn content_path(&self, oid: &Oid) -> PathBuf {
        let name = oid.as_str();
        self.0.join(format!("{name}.lfs"))
    }

    pub fn has_content(&self, oid: &Oid) -> bool {
        size_of_file(&self.content_path(oid)).is_some()
    }

    pub fn staging(&self) -> PathBuf {
        self.0.join("staging")
    }

    pub fn read(&self, pack: &Pack) -> Result<Vec<u8>> {
        let file = self.path_of(&pack.name);
        let bytes = self.has(pack).then(|| confined::read(&file, Kind::File).cannot("read", &file)).transpose()?;
        let sound = bytes.filter(|bytes| name_of(bytes) == pack.name);
        sound.ok_or_else(|| damaged(format!("{} is missing or has other content", file.display())))
    }

    pub(super) fn delete(&self) -> Result<()> {
        remove::tree(&self.0)
    }

    /// Makes the folder, in the place of anything else.
    pub fn prepare(&self) -> Result<()> {
        if fs::symlink_metadata(&self.0).is_ok_and(|found| !found.is_dir()) {
            remove::file(&self.0)?;
        }
        fs::create_dir_all(&self.0).cannot("create", &self.0)?;
        remove::as_much_as_possible(&self.staging());
        Ok(())
    }

    pub fn add(&self, bytes: &[u8], commits: &[Id], blobs: &[Id], lfs: Vec<Oid>) -> Result<Pack> {
        let [commits, blobs] = [commits, blobs].map(<[Id]>::to_vec);
        let pack = Pack { name: name_of(bytes), size: bytes.len() as u64, commits, blobs, lfs };
        self.write(&self.path_of(&pack.name), bytes)?;
        fault::point("worktree-packed");
        Ok(pack)
    }

    /// Also deletes whatever the manifest does not name.
    pub fn finish(&self, manifest: &Manifest) -> Result<()> {
        let file = self.0.join(MANIFEST);
        let text = serde_json::to_vec(manifest).map_err(Into::into).cannot("write", &file)?;
        if text.len() as u64 > MOST_MANIFEST_BYTES {
            fail!(LimitExceeded, "The list of the worktree's uncommitted files passes {MOST_MANIFEST_BYTES} bytes");
        }
        self.write(&file, &text)?;
        let contents = manifest.packs.iter().flat_map(|pack| &pack.lfs).map(|oid| self.content_path(oid));
        let packs = manifest.packs.iter().map(|pack| self.path_of(&pack.name));
        let named: HashSet<_> = packs.chain(contents).chain([file]).collect();
        let listed = fs::read_dir(&self.0).cannot("list", &self.0)?.flatten().map(|entry| entry.path());
        listed.filter(|path| !named.contains(path)).for_each(|path| _ = remove::as_much_as_possible(&path));
        Ok(())
    }

    fn write(&self, file: &Path, bytes: &[u8]) -> Result<()> {
        atomic::write(file, &self.staging(), bytes, Survives::Kill)
    }
}
