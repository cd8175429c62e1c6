//! Having git convert single files, for the other route. One command takes them all, so a filter starts once.

use std::path::Path;

use bstr::ByteSlice;

use super::{Cli, output};
use crate::{
    error::Result,
    fs::{RepoPath, platform},
    git::model::Id,
};

impl Cli<'_> {
    /// The blobs that `git add` would make of these files, by the attributes that are on disk.
    pub fn hash_files(&self, paths: &[&RepoPath], stores: bool) -> Result<Vec<Id>> {
        let quoted = |path: &&RepoPath| {
            let escaped = path.replace("\\", "\\\\").replace("\"", "\\\"").replace("\n", "\\n");
            [b"\"", &escaped[..], b"\"\n"].concat()
        };
        let command = self.git("hash-object --stdin-paths")?.args(stores.then_some("-w"));
        let listed = command.input(&paths.iter().flat_map(quoted).collect::<Vec<_>>()).read()?;
        let ids = listed.lines().map(output::id).collect::<Result<Vec<_>>>()?;
        if ids.len() == paths.len() { Ok(ids) } else { Err(output::unexpected(&listed)) }
    }

    /// Writes all the files of `index` below `folder`, where none of them is yet.
    pub fn check_out_all(&self, index: &Path, folder: &Path) -> Result<()> {
        let prefix = [b"--prefix=", &*platform::to_bytes(folder), b"/"].concat();
        let prefix = (folder != self.layout.top).then(|| platform::argument(&prefix));
        self.git("checkout-index --all")?.args(prefix).on_index(index).run(&[])
    }
}
