//! A chain's packs are the objects below `CHAIN.packs/`.

use async_trait::async_trait;
use bytes::Bytes;
use reqwest::{Method, StatusCode, header};

use super::{Objects, failure::Failure, request::Request, side_by_side};
use crate::{
    call::Call,
    error::Result,
    snapshot::{
        Chain,
        privacy::Denied,
        store::{Deliver, PackName, PackRead, PackSizes, Packs, packs::FOLDER_SUFFIX, remote::CHUNK},
    },
};

impl Objects {
    fn pack_folder(&self, chain: &Chain) -> Result<String> {
        self.key(&format!("{chain}{FOLDER_SUFFIX}/"))
    }

    async fn read_pack(
        &self,
        call: &Call,
        folder: &str,
        (number, PackRead { name, range }): (usize, &PackRead),
        deliver: &Deliver<'_>,
    ) -> Result<()> {
        let (key, bytes) = (format!("{folder}{name}"), format!("bytes={}-{}", range.start, range.end - 1));
        let request = Request::new("downloading", Method::GET, &key).with(header::RANGE, bytes);
        let mut reply = match self.client.ask(call, request).await {
            Err(Failure::NoObject | Failure::Changed) => return Ok(()),
            reply => reply.map_err(|failure| self.client.unexpected(failure))?,
        };
        // A server is free to send all of it.
        let mut offset = if reply.status() == StatusCode::PARTIAL_CONTENT { range.start } else { 0 };
        let mut unsaved = Vec::new();
        loop {
            let chunk = call.unless_aborted(self.client.next_chunk(&mut reply)).await??;
            unsaved.extend_from_slice(chunk.as_deref().unwrap_or_default());
            if chunk.is_none() || unsaved.len() as u64 >= CHUNK / 2 {
                deliver(number, offset, &unsaved)?;
                offset += unsaved.len() as u64;
                unsaved.clear();
            }
            if chunk.is_none() || offset > range.end {
                return Ok(());
            }
        }
    }
}

#[async_trait]
impl Packs for Objects {
    async fn put_pack(&self, call: &Call, chain: &Chain, name: PackName, bytes: Bytes, _: Denied) -> Result<()> {
        self.put(call, "storing", &format!("{}{name}", self.pack_folder(chain)?), bytes).await
    }

    async fn read_packs(&self, call: &Call, chain: &Chain, reads: &[PackRead], deliver: &Deliver<'_>) -> Result<()> {
        let folder = self.pack_folder(chain)?;
        let requests = reads.iter().enumerate().map(|read| self.read_pack(call, &folder, read, deliver));
        side_by_side(requests.collect()).await.map(drop)
    }

    async fn list_packs(&self, call: &Call, chain: &Chain) -> Result<PackSizes> {
        let folder = self.pack_folder(chain)?;
        let objects = self.client.list(call, &folder).await?.objects;
        Ok(objects.iter().filter_map(|it| Some((PackName::parse(it.key.strip_prefix(&folder)?)?, it.size))).collect())
    }

    async fn delete_packs(&self, call: &Call, chain: &Chain, names: &[PackName]) -> Result<()> {
        let folder = self.pack_folder(chain)?;
        let keys: Vec<_> = names.iter().map(|name| format!("{folder}{name}")).collect();
        side_by_side(keys.iter().map(|key| self.client.delete(call, key)).collect()).await.map(drop)
    }
}
