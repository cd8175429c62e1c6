//! The text of a checkpoint's file: byte for byte what `JSON.stringify(checkpoint, null, 2)` gives.

use memchr::memmem;
use serde::Serialize;

use super::layout::Layout;
use crate::error::{Result, fail};

/// This is far above real use, and below the depth at which `JSON.stringify` runs out of stack.
const MOST_NESTING: usize = 1000;
/// V8's longest string. A longer file could be written, but never loaded.
pub const MOST_BYTES: usize = (1 << 29) - 24;

/// What the caller gives for a new checkpoint.
pub struct Draft {
    /// The name is JSON, since it may hold half a surrogate pair.
    pub name: Option<String>,
    pub conversation: Conversation,
    pub layout: Layout,
}

/// The keys from `sessionId` to `filesTouched`. Only JavaScript knows how its values become JSON, but it is slow to
/// escape long strings, so it leaves the long strings to us.
pub struct Conversation {
    /// A JSON object with two-space indents, cut wherever one of `long_strings` belongs.
    pub pieces: Vec<String>,
    pub long_strings: Vec<String>,
}

/// What saving adds to a draft.
pub struct Header {
    pub id: String,
    pub created_at: String,
    pub git_head: Option<String>,
    pub extra_keys: ExtraKeys,
}

/// The keys that the TypeScript module did not have.
#[derive(Default)]
pub struct ExtraKeys {
    pub files: Option<Files>,
    /// In an undo, the checkpoint that was restored.
    pub undo_of: Option<String>,
}

/// The `files` key.
#[derive(Serialize)]
pub struct Files {
    pub id: String,
    pub skipped: Vec<String>,
}

impl Draft {
    pub fn render(&self, header: &Header) -> Result<Vec<u8>> {
        let Conversation { pieces, long_strings } = &self.conversation;
        let length = pieces.iter().chain(long_strings).map(String::len).sum();
        check_size(length)?;
        let mut out = Vec::with_capacity(length + length / 4);

        out.extend_from_slice(format!("{{\n  \"id\": \"{}\"", header.id).as_bytes());
        if let Some(name) = &self.name {
            out.extend_from_slice(format!(",\n  \"name\": {name}").as_bytes());
        }
        write_member(&mut out, "createdAt", &header.created_at);
        self.conversation.write_members(&mut out);
        if let Some(git_head) = &header.git_head {
            write_member(&mut out, "gitHead", git_head);
        }
        if let Some(files) = &header.extra_keys.files {
            write_member(&mut out, "files", files);
        }
        if let Some(undo_of) = &header.extra_keys.undo_of {
            write_member(&mut out, "undoOf", undo_of);
        }
        out.extend_from_slice(b"\n}");
        check_size(out.len()).map(|()| out)
    }
}

impl Conversation {
    pub fn check_nesting(&self) -> Result<()> {
        // JSON has no line break inside a string, so a line's indent is its depth.
        let too_deep = format!("\n{}", "  ".repeat(MOST_NESTING + 1));
        let finder = memmem::Finder::new(&too_deep);
        if self.pieces.iter().any(|piece| finder.find(piece.as_bytes()).is_some()) {
            fail!(LimitExceeded, "The messages pass the JSON nesting limit of {MOST_NESTING} levels");
        }
        Ok(())
    }

    pub fn without_messages() -> Self {
        Self { pieces: vec![format!("{:#}", serde_json::json!({ "messages": [] }))], long_strings: Vec::new() }
    }

    /// Puts the members of two objects before and after the conversation's own members.
    pub fn between(mut self, before: &serde_json::Value, after: &serde_json::Value) -> Self {
        let joined = |left: &str, right: &str| {
            format!("{},{}", left.strip_suffix("\n}").unwrap_or(left), right.strip_prefix('{').unwrap_or(right))
        };
        if let Some(first) = self.pieces.first_mut() {
            *first = joined(&format!("{before:#}"), first);
        }
        if let Some(last) = self.pieces.last_mut() {
            *last = joined(last, &format!("{after:#}"));
        }
        self
    }

    /// Continues the object in `out`: our opening brace becomes a comma, and our closing brace is dropped.
    fn write_members(&self, out: &mut Vec<u8>) {
        let brace = out.len();
        let mut long_strings = self.long_strings.iter();
        for piece in &self.pieces {
            out.extend_from_slice(piece.as_bytes());
            if let Some(text) = long_strings.next() {
                // Writing to memory cannot fail.
                let _ = serde_json::to_writer(&mut *out, text);
            }
        }
        out[brace] = b',';
        out.truncate(out.len() - "\n}".len());
    }
}

fn write_member(out: &mut Vec<u8>, key: &str, value: &impl Serialize) {
    let value = format!("{:#}", serde_json::json!(value)).replace('\n', "\n  ");
    out.extend_from_slice(format!(",\n  \"{key}\": {value}").as_bytes());
}

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MOST_BYTES {
        fail!(LimitExceeded, "The checkpoint passes the size limit of {MOST_BYTES} bytes");
    }
    Ok(())
}
