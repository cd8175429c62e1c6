//! The text of a checkpoint's file: byte for byte what `JSON.stringify(checkpoint, null, 2)` gives.

use bstr::ByteSlice;
use memchr::memmem;
use serde::Serialize;

use super::shared::SEPARATOR;
use crate::{
    checkpoint::Layout,
    error::{Result, fail},
};

/// Far above real use, and below the depth at which `JSON.stringify` runs out of stack.
const MOST_NESTING: usize = 1000;
/// V8's longest string. A longer file could be written, but never loaded.
pub const MOST_BYTES: usize = (1 << 29) - 24;

/// What the caller gives for a new checkpoint.
pub struct Draft {
    /// As JSON, since it may hold half a surrogate pair.
    pub name: Option<String>,
    pub conversation: Conversation,
    pub layout: Layout,
}

/// The keys from `sessionId` to `filesTouched`. Only JavaScript knows how its values become JSON, but it is slow to
/// escape long strings, so it leaves those to us.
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
    pub additions: Additions,
}

/// The keys that the TypeScript module did not have.
#[derive(Default)]
pub struct Additions {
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
    pub(in crate::checkpoint) fn render(&self, header: &Header) -> Result<Vec<u8>> {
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
        if let Some(files) = &header.additions.files {
            write_member(&mut out, "files", files);
        }
        if let Some(undo_of) = &header.additions.undo_of {
            write_member(&mut out, "undoOf", undo_of);
        }
        out.extend_from_slice(b"\n}");
        check_size(out.len()).map(|()| out)
    }
}

impl Conversation {
    pub(in crate::checkpoint) fn check_nesting(&self) -> Result<()> {
        // JSON has no line break inside a string, so a line's indent is its depth.
        let too_deep = format!("\n{}", "  ".repeat(MOST_NESTING + 1));
        let finder = memmem::Finder::new(&too_deep);
        if self.pieces.iter().any(|piece| finder.find(piece.as_bytes()).is_some()) {
            fail!(LimitExceeded, "The messages pass the JSON nesting limit of {MOST_NESTING} levels");
        }
        Ok(())
    }

    pub(in crate::checkpoint) fn without_messages() -> Self {
        Self { pieces: vec![format!("{:#}", serde_json::json!({ "messages": [] }))], long_strings: Vec::new() }
    }

    /// Puts the members of two objects before and after its own.
    pub(in crate::checkpoint) fn between(mut self, before: &serde_json::Value, after: &serde_json::Value) -> Self {
        let joined = |one: &str, other: &str| {
            format!("{},{}", one.strip_suffix("\n}").unwrap_or(one), other.strip_prefix('{').unwrap_or(other))
        };
        if let Some(first) = self.pieces.first_mut() {
            *first = joined(&format!("{before:#}"), first);
        }
        if let Some(last) = self.pieces.last_mut() {
            *last = joined(last, &format!("{after:#}"));
        }
        self
    }

    /// Continues the object in `out`: our opening brace becomes a comma, and our closing one is dropped.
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

/// Cuts a checkpoint's text just after the opening bracket of its messages.
pub(in crate::checkpoint) fn around_messages(text: &[u8]) -> Option<(&[u8], &[u8])> {
    const OPENING: &[u8] = b"\n  \"messages\": [";
    text.find(OPENING).map(|start| text.split_at(start + OPENING.len()))
}

/// The text without its messages, and the messages as lines of a log. JSON has no line break inside a string, so the
/// indents tell where each message ends.
pub(in crate::checkpoint) fn take_messages_out(mut text: Vec<u8>) -> (Vec<u8>, Vec<u8>) {
    const MESSAGE_INDENT: usize = 4;
    let head = around_messages(&text).map_or(&text[..], |(head, _)| head).to_vec();
    // The lines are moved to the front of the same buffer. Each loses more of its indent than it gains at its end.
    let (mut read, mut written) = (head.len(), 0);
    while text.get(read) == Some(&b'\n') {
        let indent = text[read + 1..].iter().take_while(|byte| **byte == b' ').count();
        read += 1 + indent;
        if indent < MESSAGE_INDENT {
            break;
        }
        let line = text[read..].lines().next().unwrap_or_default();
        let (length, end) = match indent > MESSAGE_INDENT || matches!(line, b"{" | b"[") {
            true => (line.len(), &b""[..]),
            false => (line.strip_suffix(b",").unwrap_or(line).len(), SEPARATOR),
        };
        let next = read + line.len();
        text.copy_within(read..read + length, written);
        text[written + length..][..end.len()].copy_from_slice(end);
        (read, written) = (next, written + length + end.len());
    }
    let skeleton = [&head, &text[read..]].concat();
    text.truncate(written);
    (skeleton, text)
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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn each_message_becomes_one_line_whatever_it_is() {
        let checkpoint = |messages| format!("{:#}", json!({ "id": "a", "messages": messages, "filesTouched": ["b"] }));
        let (skeleton, lines) = take_messages_out(checkpoint(json!([{ "a": [1, {}] }, "{", [], [2]])).into_bytes());
        assert_eq!(lines.as_bstr(), "{\"a\": [1,{}]},\n\"{\",\n[],\n[2],\n");
        assert_eq!(skeleton.as_bstr(), checkpoint(json!([])));
        assert_eq!(take_messages_out(skeleton.clone()), (skeleton, Vec::new()));
    }
}
