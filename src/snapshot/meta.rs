//! The JSON document that describes a stored snapshot to people and to TypeScript workers.

use serde::Serialize;

use super::{
    Chain, TurnKey,
    json::{self, Fields, Object},
    store::Upload,
};
use crate::{
    error::{Result, fail},
    timestamp,
};

/// What the store itself records. A caller's meta cannot set these.
const RESERVED: [&str; 11] = [
    "sessionId",
    "dehydratedAt",
    "worker",
    "sizeBytes",
    "version",
    "turnKey",
    "contentHash",
    "codec",
    "rawSizeBytes",
    "tarFile",
    "epoch",
];

/// The reason for a snapshot, and whatever else the caller wants to keep with it.
#[derive(Clone)]
pub struct Remarks(Fields);

impl Remarks {
    pub fn parse(json: &str) -> Result<Self> {
        let Some(Object { mut fields, .. }) = Object::parse(json.as_bytes()) else {
            fail!(InvalidArgument, "meta must be an object whose keys are well-formed text");
        };
        fields.retain(|name, _| !RESERVED.contains(&name.as_str()));
        Ok(Self(fields))
    }

    pub fn reason(reason: &str) -> Self {
        Self(serde_json::value::to_raw_value(reason).into_iter().map(|value| ("reason".to_owned(), value)).collect())
    }
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    session_id: &'a str,
    dehydrated_at: String,
    worker: String,
    size_bytes: u64,
    #[serde(flatten)]
    remarks: &'a Fields,
    #[serde(flatten)]
    versioned: Option<Versioned<'a>>,
    codec: &'a str,
    raw_size_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    tar_file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    epoch: Option<u64>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a> {
    version: u64,
    turn_key: &'a TurnKey,
    content_hash: &'a str,
}

pub fn host_name() -> String {
    gethostname::gethostname().to_string_lossy().into_owned()
}

pub fn document(chain: &Chain, upload: &Upload, tar_file: Option<&str>) -> String {
    json::to_text(&Document {
        session_id: chain.session.as_str(),
        dehydrated_at: timestamp::now(),
        worker: host_name(),
        size_bytes: upload.packed.size,
        remarks: &upload.remarks.0,
        versioned: upload.step.as_ref().map(|step| Versioned {
            version: step.version,
            turn_key: &step.turn_key,
            content_hash: &upload.packed.content_hash,
        }),
        codec: "brotli",
        raw_size_bytes: upload.packed.raw_size,
        tar_file,
        epoch: chain.later_epoch(),
    })
}
