//! Finding a conversation's messages among a log's lines. They are compared byte for byte, so a damaged line is never
//! taken over.

use std::collections::HashMap;

use super::log::Span;

/// Where each message is or will be.
#[derive(Default)]
pub struct Placement {
    pub spans: Vec<Span>,
    /// The lines to append.
    pub appended: Vec<u8>,
}

impl Placement {
    /// A line serves a conversation once at most. So a conversation that only grows is always one span.
    pub fn of<'a>(messages: impl Iterator<Item = &'a [u8]>, lines: &[(u64, &[u8])], end: u64) -> Self {
        let mut placement = Self::default();
        // A kill may have cut the last line short.
        if lines.last().is_some_and(|(_, line)| !line.ends_with(b"\n")) {
            placement.appended.push(b'\n');
        }
        let mut is_used = vec![false; lines.len()];
        let mut next = 0;
        let mut by_text: Option<HashMap<&[u8], Vec<usize>>> = None;
        for message in messages {
            let follows = lines.get(next).is_some_and(|(_, line)| !is_used[next] && *line == message);
            let found = follows.then_some(next).or_else(|| {
                let by_text = by_text.get_or_insert_with(|| {
                    let mut by_text = HashMap::<_, Vec<_>>::new();
                    let unused = (0..lines.len()).rev().filter(|at| !is_used[*at]);
                    unused.for_each(|at| by_text.entry(lines[at].1).or_default().push(at));
                    by_text
                });
                let equals = by_text.get_mut(message)?;
                std::iter::from_fn(|| equals.pop()).find(|at| !is_used[*at])
            });
            let address = match found {
                Some(at) => {
                    is_used[at] = true;
                    next = at + 1;
                    lines[at].0
                }
                None => {
                    placement.appended.extend_from_slice(message);
                    end + (placement.appended.len() - message.len()) as u64
                }
            };
            match placement.spans.last_mut() {
                Some(last) if last.1 == address => last.1 += message.len() as u64,
                _ => placement.spans.push(Span(address, address + message.len() as u64)),
            }
        }
        placement
    }
}

#[cfg(test)]
mod tests {
    use bstr::ByteSlice;

    use super::*;

    fn placed(log: &str, conversation: &str) -> (Vec<Span>, String) {
        let lines: Vec<_> = (0..).step_by(2).zip(log.as_bytes().lines_with_terminator()).collect();
        let placement = Placement::of(conversation.as_bytes().lines_with_terminator(), &lines, log.len() as u64);
        (placement.spans, String::from_utf8(placement.appended).unwrap())
    }

    #[test]
    fn only_what_the_log_lacks_is_appended() {
        assert_eq!(placed("a\nb\n", "a\nb\na\n"), (vec![Span(0, 6)], "a\n".into()));
        assert_eq!(placed("a\nb\nc\n", "c\nx\na\nb\n"), (vec![Span(4, 8), Span(0, 4)], "x\n".into()));
        assert_eq!(placed("a\nb", "a\nb\n"), (vec![Span(0, 2), Span(4, 6)], "\nb\n".into()));
    }
}
