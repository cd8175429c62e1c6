//! The JSON document that describes a stored snapshot to people and to TypeScript workers.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::{Chain, Epoch, TurnKey, Version, json, machine, store::Upload};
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

type Fields = BTreeMap<String, Box<RawValue>>;

/// The reason for a snapshot, and whatever else the caller wants to keep with it.
#[derive(Clone)]
pub struct Remarks(Fields);

impl Remarks {
    pub fn parse(json: &str) -> Result<Self> {
        // With room for the store's own fields, so that the meta file can be read back.
        if json.len() as u64 > json::MOST_BYTES / 2 {
            fail!(LimitExceeded, "meta passes the limit of {} bytes", json::MOST_BYTES / 2);
        }
        let Ok(mut fields) = serde_json::from_str::<Fields>(json) else {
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
    epoch: Option<Epoch>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versioned<'a> {
    version: Version,
    turn_key: &'a TurnKey,
    content_hash: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    form: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    history: Option<usize>,
}

pub fn document(chain: &Chain, upload: &Upload, tar_file: Option<&str>) -> String {
    json::to_text(&Document {
        session_id: chain.session.as_str(),
        dehydrated_at: timestamp::now(),
        worker: machine::host_name(),
        size_bytes: upload.archive_size,
        remarks: &upload.remarks.0,
        versioned: upload.new.as_ref().map(|new| Versioned {
            version: new.version(),
            turn_key: &new.turn_key,
            content_hash: &upload.packed.content_hash,
            form: upload.form.name(),
            history: upload.history,
        }),
        codec: "brotli",
        raw_size_bytes: upload.packed.raw_size,
        tar_file,
        epoch: chain.epoch.if_later(),
    })
}
