//! Converting a content that is not in the working tree, as if it were the file at a path.

use super::{
    attributes::{Attributes, Conversion},
    eol::Endings,
};
use crate::{
    fs::RepoPath,
    git::{
        model::*,
        native::{Attempt, Native, allow::Topic, decline},
    },
};

impl Native {
    pub fn store_as_file(&self, path: &RepoPath, content: &[u8], tracked: Option<Id>) -> Attempt<Id> {
        let tracked_text = || tracked.map_or(Ok(None), |id| self.objects.text(id));
        self.store(ObjectKind::Blob, &self.endings_of(path)?.to_repository(content.to_vec(), tracked_text)?)
    }

    pub fn checked_out(&self, path: &RepoPath, blob: Id) -> Attempt<Vec<u8>> {
        let mut content = Vec::new();
        self.endings_of(path)?.check_out(self.objects.open_blob(blob)?, &mut |piece| {
            content.extend_from_slice(piece);
            self.call.check()
        })?;
        Ok(content)
    }

    fn endings_of(&self, path: &RepoPath) -> Attempt<Endings> {
        self.allow(&[Topic::Files])?;
        match Attributes::on_disk(self)?.of_regular_file(path)? {
            Conversion::Endings(endings) => Ok(endings),
            Conversion::ByGit(_) => decline!("a filter on {path}"),
        }
    }
}
