//! Filling a folder that a [`FileSupplier`] supplies with most of its files.

use std::path::Path;

use super::Files;
use crate::{
    call::Phase,
    error::Result,
    fs::RepoPath,
    git::{
        FileSupplier, Recipe, Reusable,
        config::{Config, settings},
        convert::{
            attributes::{AttributeState, Values},
            eol::Endings,
        },
        index::{EntryUpdate, Index},
        layout::Layout,
        model::*,
        names::ATTRIBUTES,
        native::{Attempt, Native, OWN_SETTINGS, Plan, allow::Topic},
        objects::tree,
    },
};

impl Native {
    pub fn check_out_unregistered<'a>(
        &'a self,
        folder: &Path,
        tip: Id,
        supplier: &'a dyn FileSupplier,
    ) -> Attempt<Plan<'a>> {
        let common_dir = self.layout.common_dir.clone();
        let layout = Layout { top: folder.to_owned(), git_dir: common_dir.join("worktrees/spare"), common_dir };
        let config = settings::load(&layout, &self.call, None, &self.layout.git_dir.join(OWN_SETTINGS))?;
        let linked = Self::with(config.into(), layout, &self.call, None)?;
        linked.allow(&[Topic::Files, Topic::History])?;

        let changes = tree::changes(&linked, None, tip)?;
        linked.allow_reading(&changes)?;
        let mut index = Index::empty(&linked.config);
        linked.allow_spellings(&index, changes.iter().map(|change| &*change.path))?;
        index.apply(changes.iter().map(EntryUpdate::pending));
        let files = Files { filtered: Vec::new(), ..linked.sort_out(&index, &changes)? };
        Plan::to(move || {
            let phase = self.call.phase("checkout", Some(changes.len() as u64));
            linked.fill_with(supplier, &index, files, &phase).map(|_| phase.finish())
        })
    }

    /// As `fill`, but writes only what `supplier` lacks.
    pub fn fill_with(
        &self,
        supplier: &dyn FileSupplier,
        index: &Index,
        Files { by_folder, filtered }: Files,
        phase: &Phase,
    ) -> Result<Vec<EntryUpdate>> {
        let (mut places, mut rest) = (Vec::new(), vec![Vec::new(); by_folder.len()]);
        for (folder, files) in by_folder.iter().enumerate() {
            for file @ (path, entry, endings) in files {
                match reusable(index, path, *entry, *endings) {
                    Some(reusable) => places.push((reusable, (folder, file))),
                    None => rest[folder].push(file.clone()),
                }
            }
        }
        places.sort_by_key(|(file, _)| file.path);
        let (files, places): (Vec<_>, Vec<_>) = places.into_iter().unzip();

        let (mut stamps, mut updates) = (supplier.supply(&files)?, Vec::with_capacity(files.len()));
        for (&stamp, (folder, file @ (path, entry, _))) in stamps.iter().zip(places) {
            match stamp {
                Some(_) => updates.push(EntryUpdate { path: path.clone(), entry: Some(*entry), stamp }),
                None => rest[folder].push(file.clone()),
            }
        }
        phase.advance(updates.len() as u64)?;
        rest.retain(|files| !files.is_empty());
        for written in self.fill(index, &Files { by_folder: rest, filtered }, phase)? {
            if let Ok(at) = files.binary_search_by_key(&&*written.path, |file| file.path) {
                stamps[at] = written.stamp;
            }
            updates.push(written);
        }
        supplier.remember(&files, &stamps).map(|()| updates)
    }
}

/// Attributes files are left out, since git reads one on disk a little otherwise than one in the index.
fn reusable<'a>(index: &Index, path: &'a RepoPath, entry: Entry, endings: Endings) -> Option<Reusable<'a>> {
    let Mode::Blob(kind) = entry.mode else { return None };
    let recipe = Recipe { blob: entry.id, kind: index.kind_on_disk(kind), crlf: endings.crlf_on_disk() };
    (path.name() != ATTRIBUTES).then_some(Reusable { path, recipe })
}

/// The attributes that [`reusable_by`] needs.
pub const CONVERTING: [&str; 6] = ["text", "crlf", "eol", "filter", "ident", "working-tree-encoding"];

/// For the other route. `answers` is what `git check-attr` says of the file, for each of [`CONVERTING`].
pub fn reusable_by<'a>(answers: [&[u8]; 6], file: &'a Change, index: &Index, config: &Config) -> Option<Reusable<'a>> {
    let entry = file.new?;
    if !entry.mode.is_regular_file() {
        return reusable(index, &file.path, entry, Endings::UNTOUCHED);
    }
    let state = |answer: &[u8]| match answer {
        b"unspecified" => AttributeState::Unspecified,
        b"set" => AttributeState::Set,
        b"unset" => AttributeState::Unset,
        value => AttributeState::Value(String::from_utf8_lossy(value).into()),
    };
    let values: Values = CONVERTING.into_iter().zip(answers.map(state)).collect();
    let is_plain = CONVERTING[3..]
        .iter()
        .all(|name| matches!(values.get(name), AttributeState::Unspecified | AttributeState::Unset));
    reusable(index, &file.path, entry, Endings::of(&values, config)).filter(|_| is_plain)
}
