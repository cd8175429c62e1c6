//! Changing the workspace's files, one atomic step at a time, and changing them back if a step fails.

use std::{
    collections::BTreeSet,
    fs::{self, Metadata},
    io::Write,
    path::Path,
};

use bstr::ByteSlice;

use super::{
    objects::{self, ObjectKind, Objects},
    plan::Step,
    tree::{self, Content, Folders},
};
use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::{
        confined::{self, Kind},
        platform, remove,
    },
};

/// The bytes of a file, provided that it still is what the survey saw.
pub fn read_unchanged(workspace: &Path, path: &[u8], expected: Option<Content>) -> Result<Option<(Metadata, Vec<u8>)>> {
    let full = confined::join(workspace, path);
    // Where a folder stands, no file does. Replacing the folder fails unless it holds none.
    match (confined::inspect(workspace, path)?.filter(|metadata| !metadata.is_dir()), expected) {
        (None, None) => return Ok(None),
        (Some(metadata), Some(Content { kind, id })) if Kind::of(&metadata) == Some(kind) => {
            let bytes = confined::read(&full, kind).cannot("read", &full)?;
            if objects::id_of(ObjectKind::Blob, &bytes) == id {
                return Ok(Some((metadata, bytes)));
            }
        }
        _ => {}
    }
    fail!(FileChanged, "{} changed during the restore, and was left alone. Try again", path.as_bstr())
}

/// The state before the steps, which a failure goes back to.
pub struct Undo {
    pub id: String,
    pub folders: Folders,
}

/// Takes the steps. Folders that they leave empty go too, but for `folders_to_keep`.
pub fn run(workspace: &Path, objects: &Objects, steps: &[Step], folders_to_keep: &Folders, undo: &Undo) -> Result<()> {
    let writer = Writer { workspace, objects };
    let mut taken = Vec::new();
    for (index, step) in steps.iter().enumerate() {
        fault::point("restore-step");
        match writer.change(&step.path, step.from, step.to, None) {
            Ok(previous) => taken.push((step, previous)),
            Err(cause) => {
                let turn_back = |(step, previous): (&Step, _)| writer.change(&step.path, step.to, step.from, previous);
                let state = match taken.into_iter().rev().map(turn_back).filter(Result::is_err).count() {
                    0 => "The files are as they were".to_owned(),
                    stuck => format!("{stuck} files stay changed: restore the checkpoint {} to undo that", undo.id),
                };
                writer.remove_emptied(steps[..=index].iter().filter(|step| step.from.is_none()), &undo.folders);
                return Err(cause.advising(state));
            }
        }
    }
    writer.remove_emptied(steps.iter().filter(|step| step.to.is_none()), folders_to_keep);
    Ok(())
}

struct Writer<'a> {
    workspace: &'a Path,
    objects: &'a Objects,
}

impl Writer<'_> {
    /// Returns the metadata of what was there. A new file gets the permissions of `like`, or of the one it replaces.
    fn change(
        &self,
        path: &[u8],
        from: Option<Content>,
        to: Option<Content>,
        like: Option<Metadata>,
    ) -> Result<Option<Metadata>> {
        let new = to.map(|Content { kind, id }| Ok((kind, self.objects.get(&id, ObjectKind::Blob)?))).transpose()?;
        let previous = read_unchanged(self.workspace, path, from)?.map(|(metadata, _)| metadata);
        let Some((kind, bytes)) = new else {
            return remove::file(&confined::join(self.workspace, path)).map(|()| previous);
        };
        let like = like.as_ref().or(previous.as_ref()).filter(|metadata| metadata.is_file() && kind != Kind::Symlink);
        confined::replace_with(self.workspace, path, tree::STAGING_NAME, |staging| {
            match like {
                Some(like) => platform::create_new_like(staging, like, kind == Kind::Executable)?.write_all(&bytes)?,
                None => confined::create(staging, kind, &bytes).map(drop)?,
            }
            fault::point("restore-staged");
            Ok(())
        })?;
        Ok(previous)
    }

    fn remove_emptied<'a>(&self, steps: impl Iterator<Item = &'a Step>, keep: &Folders) {
        let above: BTreeSet<_> = steps.flat_map(|step| confined::parents(&step.path)).collect();
        // Backwards, a folder comes after those inside it. Only the empty ones go.
        for folder in above.into_iter().rev().filter(|folder| !keep.contains(*folder)) {
            if confined::inspect(self.workspace, folder).is_ok_and(|found| found.is_some_and(|found| found.is_dir())) {
                let _ = fs::remove_dir(confined::join(self.workspace, folder));
            }
        }
    }
}
