//! Commit objects, byte for byte.

use std::borrow::Cow;

use bstr::ByteSlice;
use encoding_rs::Encoding;

use crate::{
    error::{Result, error},
    git::model::Id,
};

pub struct StoredCommit {
    pub id: Id,
    pub tree: Id,
    pub parents: Vec<Id>,
    /// `Name <email> seconds +zone`
    pub author: Vec<u8>,
    /// Of the author and the message, unless that is UTF-8.
    pub encoding: Option<String>,
    /// All that precedes the message.
    pub header: Vec<u8>,
    pub message: Vec<u8>,
}

/// Who wrote a commit, and when.
pub struct Author {
    pub name: String,
    pub email: String,
    /// Since 1970.
    pub seconds: i64,
}

impl StoredCommit {
    /// Decodes the commit's author line or its message.
    pub fn decoded<'a>(&self, text: &'a [u8]) -> Cow<'a, str> {
        match self.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes())) {
            Some(encoding) => encoding.decode_without_bom_handling(text).0,
            None => text.to_str_lossy(),
        }
    }

    /// What a damaged author line lacks is empty.
    pub fn written_by(&self) -> Author {
        let line = self.decoded(&self.author);
        let (name, rest) = line.split_once('<').unwrap_or((&line, ""));
        let (email, time) = rest.split_once('>').unwrap_or((rest, ""));
        let seconds = time.split_whitespace().next().and_then(|seconds| seconds.parse().ok()).unwrap_or_default();
        Author { name: name.trim().to_owned(), email: email.to_owned(), seconds }
    }

    pub(in crate::git) fn parse(id: Id, content: &[u8]) -> Result<Self> {
        let (header, message) = content.split_at(content.find("\n\n").map_or(content.len(), |gap| gap + 2));
        let values = |key: &'static str| header.split_str("\n").filter_map(move |it| it.strip_prefix(key.as_bytes()));
        let parse = || {
            Some(Self {
                id,
                tree: Id::from_hex(values("tree ").next()?).ok()?,
                parents: values("parent ").map(|hex| Id::from_hex(hex).ok()).collect::<Option<_>>()?,
                author: values("author ").next()?.to_vec(),
                encoding: values("encoding ").next().map(|name| name.to_str_lossy().into_owned()),
                header: header.to_vec(),
                message: message.to_vec(),
            })
        };
        parse().ok_or_else(|| error!(GitFailed, "bad object {id}: it is no sound commit"))
    }
}

/// The content of a commit that only holds objects together. The same arguments give the same one.
pub fn stand_in_commit(tree: Id, parents: &[Id], message: &str) -> Vec<u8> {
    const SIGNATURE: &str = "agent-state <agent-state@localhost> 0 +0000";
    let parents: String = parents.iter().map(|parent| format!("parent {parent}\n")).collect();
    format!("tree {tree}\n{parents}author {SIGNATURE}\ncommitter {SIGNATURE}\n\n{message}\n").into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neither_a_signature_nor_the_message_passes_for_a_header() {
        let id = Id::empty_tree(gix_hash::Kind::Sha1);
        let content = format!("tree {id}\nauthor A <a@x> 1 +0000\ngpgsig x\n \n parent {id}\n\nencoding y\r\n\n\n");
        let commit = StoredCommit::parse(id, content.as_bytes()).unwrap();
        assert_eq!((commit.parents, commit.encoding), (vec![], None));
        assert_eq!(commit.message, b"encoding y\r\n\n\n");
        assert!(StoredCommit::parse(id, b"tree 12\n\n").is_err());
    }
}
