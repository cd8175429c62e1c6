//! That a commit copies the previous archive's segments. Compressing them again would give the same bytes, so the
//! previous archive is first given a mark that only copying preserves.

use std::{fs, fs::File, path::Path, sync::Arc};

use async_trait::async_trait;
use bstr::ByteSlice;

use super::{
    Chain, SessionId, Sessions, Settings, TurnKey,
    archive::{Limits, with_marked_segments},
    store::{Backend, Filesystem, Stored, Swap, Upload},
};
use crate::error::Result;

const MARK: &str = "only a copy has this";

/// A folder that passes for a server.
struct Distant(Filesystem);

#[async_trait]
impl Backend for Distant {
    async fn head(&self, chain: &Chain) -> Result<Option<Stored>> {
        self.0.head(chain).await
    }

    async fn fetch(&self, chain: &Chain, scratch_root: &Path) -> Result<Option<(Stored, File)>> {
        self.0.fetch(chain, scratch_root).await
    }

    async fn swap(&self, chain: &Chain, seen: Option<&Stored>, upload: &Arc<Upload>) -> Result<Swap> {
        self.0.swap(chain, seen, upload).await
    }

    async fn delete(&self, session: &SessionId, only: Option<u64>) -> Result<()> {
        self.0.delete(session, only).await
    }
}

fn assert_reuse<B: Backend + 'static>(wrap: fn(Filesystem) -> B) {
    let root = tempfile::tempdir().unwrap();
    let at = |path: &str| root.path().join(path);
    let settings = Settings { state_dir: at("state"), required_files: Vec::new(), limits: Limits::default() };
    let sessions = Sessions::new(settings, || Filesystem::open(at("store")).map(wrap)).unwrap();
    let chain = Chain::new("s1", None).unwrap();
    let mut database = b"SQLite format 3\0".repeat(20 * 4096);
    fs::create_dir_all(at("state/s1")).unwrap();
    fs::write(at("state/s1/db"), &database).unwrap();
    let marks = |name| fs::read(at(name)).unwrap().find_iter(MARK).count();

    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        sessions.checkpoint(&chain).await.unwrap();
        fs::write(at("store/s1.tar.gz"), with_marked_segments(&at("store/s1.tar.gz"), MARK)).unwrap();
        sessions.hydrate(&chain).await.unwrap();
        for version in [1, 2] {
            database[version as usize * 300_000] ^= 1;
            fs::write(at("state/s1/db"), &database).unwrap();
            sessions.commit(&chain, version - 1, TurnKey::from_text("turn").unwrap()).await.unwrap();
        }
        sessions.hydrate(&chain).await.unwrap();
    });
    // Of the file's 20 pieces, 2 changed and 2 have those as context. The folder's header and the tar's end may be as before.
    assert!((16..=19).contains(&marks("store/s1.v2.tar.br")));
    assert_eq!(fs::read(at("state/s1/db")).unwrap(), database);
}

#[test]
fn a_folder_reuses_the_stored_archive() {
    assert_reuse(|folder| folder);
}

#[test]
fn a_remote_store_reuses_what_it_last_hydrated_or_committed() {
    assert_reuse(Distant);
}
