//! Taking a working tree's state to another repository. Libgit2 writes and indexes the packs.

use std::{fs, io::Write, time::Duration};

use super::{to_libgit2, tree};
use crate::{
    error::{Code, Error, IoContext, Result},
    fault,
    fs::{RepoPathBuf, body::Body, confined::Kind, remove},
    git::{
        failure,
        model::*,
        native::{Attempt, Native, Stop, allow::Topic},
    },
};

/// No pack takes this long to write.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

impl Native {
    /// `git gc` collects only git's own temporary packs.
    fn collect_abandoned_packs(&self) {
        let is_abandoned = |file: &fs::DirEntry| {
            let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
            file.file_name().as_encoded_bytes().starts_with(b"pack_git2_") && age() > Some(ABANDONED_AFTER)
        };
        let files = fs::read_dir(self.layout.common_dir.join("objects/pack")).into_iter().flatten().flatten();
        files.filter(is_abandoned).for_each(|file| drop(remove::file(&file.path())));
    }

    fn pack_failure(&self, action: &str, cause: &str) -> Error {
        failure::of_library(format!("Cannot {action} a pack in {}", self.layout.common_dir.display()), cause)
    }

    pub fn remote_tip(&self, name: &str) -> Attempt<Option<Id>> {
        self.read_ref(name)
    }

    pub fn missing(&self, kind: ObjectKind, ids: &[Id]) -> Attempt<Vec<Id>> {
        let mut missing = Vec::new();
        for id in ids {
            if !self.objects.holds(kind, *id)? {
                missing.push(*id);
            }
        }
        Ok(missing)
    }

    pub fn is_connected(&self, tips: &[Id], beyond: &[Id]) -> Attempt<bool> {
        let blobs = match self.added_blobs(tips, beyond) {
            Err(Stop::Failed(damage)) if damage.code == Code::GitFailed => return Ok(false),
            blobs => blobs?,
        };
        for (_, id) in blobs {
            if !self.objects.contains(id)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Reads every tree of those commits, and so refuses a tree that is too deep for libgit2's stack.
    fn added_blobs(&self, tips: &[Id], beyond: &[Id]) -> Attempt<Vec<(RepoPathBuf, Id)>> {
        let mut blobs = Vec::new();
        for tip in tips {
            for commit in self.commits(*tip, beyond)? {
                let changes = tree::changes(self, commit.parents.first().copied(), commit.id)?;
                self.allow_reading(&changes)?;
                let added = changes.into_iter().filter_map(|change| Some((change.path, change.new?)));
                blobs.extend(added.filter(|(_, new)| new.mode != Mode::Submodule).map(|(path, new)| (path, new.id)));
            }
        }
        Ok(blobs)
    }

    pub fn pack(&self, PackContent { tips, beyond, blobs }: PackContent<'_>) -> Attempt<Vec<u8>> {
        self.allow(&[Topic::History])?;
        let unnamed = blobs.iter().map(|id| (RepoPathBuf::default(), *id));
        let repository = self.objects.libgit2()?;
        for (path, id) in self.added_blobs(tips, beyond)?.into_iter().chain(unnamed) {
            let header = self.objects.header(id)?.ok_or_else(|| self.objects.absent(id))?;
            self.allow_size(&path, header.size)?;
        }
        let mut pack = Vec::new();
        let mut build = || {
            let mut builder = repository.packbuilder()?;
            let mut walk = repository.revwalk()?;
            tips.iter().try_for_each(|tip| walk.push(to_libgit2(*tip)?))?;
            beyond.iter().try_for_each(|commit| walk.hide(to_libgit2(*commit)?))?;
            builder.insert_walk(&mut walk)?;
            blobs.iter().try_for_each(|blob| builder.insert_object(to_libgit2(*blob)?, None))?;
            builder.foreach(|piece| {
                pack.extend_from_slice(piece);
                self.call.check().is_ok()
            })
        };
        let built = build();
        self.call.check()?;
        built.map_err(|cause| self.pack_failure("write", cause.message()))?;
        Ok(pack)
    }

    pub fn unpack(&self, pack: &[u8]) -> Attempt<()> {
        let failed = |cause: git2::Error| self.pack_failure("add", cause.message());
        let database = self.objects.libgit2()?.odb().map_err(failed)?;
        self.collect_abandoned_packs();
        let mut writer = database.packwriter().map_err(failed)?;
        for piece in pack.chunks(1 << 20) {
            fault::point("worktree-unpacking");
            self.call.check()?;
            // The writer's own error says nothing, but libgit2 remembers the cause.
            writer.write_all(piece).map_err(|_| failed(git2::Error::last_error(-1)))?;
        }
        Ok(writer.commit().map(drop).map_err(failed)?)
    }

    pub fn store_unfiltered(&self, files: &[(RepoPathBuf, Kind)]) -> Attempt<Vec<Option<Id>>> {
        let top = &self.layout.top;
        let call = &self.call;
        Ok(self.map(files, files.len(), |objects, (path, kind)| {
            let body = Body::open(&path.under(top), *kind).unless_missing("read", &path.under(top))?;
            body.map(|body| objects.write_large(call, &body)).transpose()
        })?)
    }

    pub fn each_blob(&self, ids: &[Id], take: &dyn Fn(usize, &[u8]) -> Result<()>) -> Attempt<()> {
        Ok(ids.iter().enumerate().try_for_each(|(position, id)| take(position, &self.objects.blob(*id)?))?)
    }
}
