//! Storing an object in a repository.
//!
//! `git gc` deletes an object that is old and that no ref reaches, and the ref for a new object comes later. So an
//! object that is already there is touched, as by git, and is written again if that fails.

use super::{Objects, hash::CheckedHasher, loose::LooseObjects, packed::Pack};
use crate::{
    call::Call,
    error::Result,
    fs::{body::Body, platform},
    git::model::{Id, ObjectKind},
};

impl Objects {
    pub fn write(&self, kind: ObjectKind, content: &[u8]) -> Result<Id> {
        let mut hasher = CheckedHasher::new(self.hash_kind(), kind, content.len() as u64);
        hasher.update(content);
        let id = hasher.finish()?;
        if !self.keep_from_expiring(id) {
            self.loose.write(id, kind, content)?;
        }
        Ok(id)
    }

    /// Stores a blob from a file of any size.
    pub fn write_large(&self, call: &Call, body: &Body<'_>) -> Result<Id> {
        body.untorn(call, |body| match body.whole() {
            Some(content) => self.write(ObjectKind::Blob, content),
            None => self.loose.write_body(call, ObjectKind::Blob, body, |id| !self.keep_from_expiring(id)),
        })
    }

    /// Whether the object is stored, and now counts as new. A failure here only costs a second copy of the object.
    fn keep_from_expiring(&self, id: Id) -> bool {
        if !self.reader().is_ok_and(|reader| reader.exists_without_refresh(&id)) {
            return false;
        }
        let touch = |loose: &LooseObjects| platform::touch(&loose.file_of(id)).is_ok();
        let touch_in = |folder| touch(&LooseObjects::new(folder, self.hash_kind()));
        touch(&self.loose)
            || self.packs().is_ok_and(|packs| packs.holding(id).any(Pack::keep_from_expiring))
            || self.folders().is_ok_and(|folders| folders.into_iter().skip(1).any(touch_in))
    }
}
