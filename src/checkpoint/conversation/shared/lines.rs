//! Taking the messages out of a checkpoint's text, one to a line.

use bstr::ByteSlice;

/// What follows each message in a log, so that a run of lines is nearly a JSON array.
pub const SEPARATOR: &[u8] = b",\n";

/// Cuts a checkpoint's text just after the opening bracket of its messages.
pub fn around_messages(text: &[u8]) -> Option<(&[u8], &[u8])> {
    const OPENING: &[u8] = b"\n  \"messages\": [";
    text.find(OPENING).map(|start| text.split_at(start + OPENING.len()))
}

/// The text without its messages, and the messages as lines of a log. JSON has no line break inside a string, so the
/// indents tell where each message ends.
pub fn take_messages_out(mut text: Vec<u8>) -> (Vec<u8>, Vec<u8>) {
    const MESSAGE_INDENT: usize = 4;
    let head = around_messages(&text).map_or(&text[..], |(head, _)| head).to_vec();
    // The lines are moved to the front of the same buffer. Each line loses more of its indent than it gains at its end.
    let mut read = head.len();
    let mut written = 0;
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
        read = next;
        written += length + end.len();
    }
    let skeleton = [&head, &text[read..]].concat();
    text.truncate(written);
    (skeleton, text)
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
