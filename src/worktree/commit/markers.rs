//! Reading a text's conflict markers, and telling a real conflict from a quotation of one.
//!
//! The markers look the same in both. But the sides of a real conflict are lines that the file had before, and that
//! the conflict has taken the place of.

use std::{collections::HashMap, ops::Range};

use bstr::ByteSlice;

/// Git's default length. An attribute can ask for longer ones.
pub const OPENING: &str = "<<<<<<<";
pub const CLOSING: &str = ">>>>>>>";
const SEPARATORS: [&str; 2] = ["=======", "|||||||"];
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";
/// How many lines on each side of a conflict tell its place in the file.
const CONTEXT: usize = 3;

/// Without white space, which an editor or a formatter may have changed.
type Line = Vec<u8>;

#[derive(Default)]
pub struct Text {
    lines: Vec<Line>,
    blocks: Vec<Block>,
    /// The markers that lack their counterpart, as they are written.
    strays: Vec<Vec<u8>>,
    /// How often each line occurs outside the blocks.
    plain: HashMap<Line, usize>,
}

/// The lines from an opening marker to its closing one.
struct Block {
    whole: Range<usize>,
    sides: [Range<usize>; 2],
}

fn is_marker(line: &[u8], shortest: &str) -> bool {
    line.starts_with_str(shortest) && line.iter().find(|byte| **byte != line[0]).is_none_or(u8::is_ascii_whitespace)
}

impl Text {
    pub fn new(content: &[u8]) -> Self {
        let mut text = Self::default();
        // For each block that is open: its first line, and the positions of that line and of its separators.
        let mut open: Vec<(&[u8], usize, Vec<usize>)> = Vec::new();
        for (at, line) in content.strip_prefix(BYTE_ORDER_MARK).unwrap_or(content).lines().enumerate() {
            text.lines.push(line.iter().copied().filter(|byte| !byte.is_ascii_whitespace()).collect());
            if is_marker(line, OPENING) {
                open.push((line, at, Vec::new()));
            } else if is_marker(line, CLOSING) {
                let Some((_, start, separators)) = open.pop() else {
                    text.strays.push(line.to_vec());
                    continue;
                };
                let ours = start + 1..*separators.first().unwrap_or(&at);
                let theirs = separators.last().map_or(at, |last| last + 1)..at;
                text.blocks.push(Block { whole: start..at + 1, sides: [ours, theirs] });
            } else if let Some((_, _, separators)) = open.last_mut() {
                separators.extend(SEPARATORS.iter().any(|it| is_marker(line, it)).then_some(at));
            }
        }
        text.strays.extend(open.into_iter().map(|(line, ..)| line.to_vec()));
        text.plain = text.count_plain_lines();
        text
    }

    fn count_plain_lines(&self) -> HashMap<Line, usize> {
        let (mut counts, mut end) = (HashMap::new(), self.lines.len());
        let mut count = |lines: &[Line]| lines.iter().for_each(|line| *counts.entry(line.clone()).or_default() += 1);
        // A block comes after those that it holds, which are passed over.
        for Block { whole, .. } in self.blocks.iter().rev() {
            if whole.end <= end {
                count(&self.lines[whole.end..end]);
                end = whole.start;
            }
        }
        count(&self.lines[..end]);
        counts
    }

    fn markers(&self) -> usize {
        2 * self.blocks.len() + self.strays.len()
    }

    pub fn has_markers(&self) -> bool {
        self.markers() > 0
    }

    /// Forgets the markers that `other` has too.
    pub fn without_markers_of(mut self, other: &Self) -> Self {
        let is_same = |one: &Block, known: &Block| self.lines[one.whole.clone()] == other.lines[known.whole.clone()];
        self.blocks.retain(|block| !other.blocks.iter().any(|known| is_same(block, known)));
        self.strays.retain(|stray| !other.strays.contains(stray));
        self
    }

    /// Whether most of a side of one of the blocks is lines that `earlier` has, and that are now gone from the rest.
    pub fn has_side_from(&self, earlier: &Self) -> bool {
        self.blocks.iter().any(|block| self.replaces_lines_of(block, earlier))
    }

    fn replaces_lines_of(&self, block: &Block, earlier: &Self) -> bool {
        block.sides.iter().any(|side| {
            let lines = self.lines[side.clone()].iter().filter(|line| !line.is_empty());
            let moved = lines.clone().filter(|line| earlier.plain.get(*line) > self.plain.get(*line));
            2 * moved.count() > lines.count()
        })
    }

    /// Whether anything is left of the markers of a conflict between `sides`, also if the lines in it were edited.
    pub fn has_conflict_of(&self, sides: &[Self]) -> bool {
        let has_more = sides.iter().all(|side| side.markers() < self.markers());
        let is_quoted = |block: &Block| {
            let lines = &self.lines[block.whole.clone()];
            sides.iter().any(|side| side.blocks.iter().any(|known| side.lines[known.whole.clone()] == *lines))
        };
        let is_real = |block: &Block| {
            sides.iter().any(|side| self.replaces_lines_of(block, side)) || has_more && self.is_among(block, sides)
        };
        self.blocks.iter().any(|block| !is_quoted(block) && is_real(block))
            || has_more && self.strays.iter().any(|stray| !sides.iter().any(|side| side.strays.contains(stray)))
    }

    /// Whether the lines around the block are those of `sides`. A quotation comes with words of its own.
    fn is_among(&self, Block { whole, .. }: &Block, sides: &[Self]) -> bool {
        let before = &self.lines[whole.start.saturating_sub(CONTEXT)..whole.start];
        let after = &self.lines[whole.end..self.lines.len().min(whole.end + CONTEXT)];
        let is_known =
            |run: &[Line]| run.is_empty() || sides.iter().any(|side| side.lines.windows(run.len()).any(|it| it == run));
        is_known(before) && is_known(after)
    }

    /// Whether a lone marker has a label that only git's rebase, cherry-pick, revert and stash write.
    pub fn has_stray_of_git(&self) -> bool {
        let is_gits = |label: &[u8]| {
            let commit = label.strip_prefix(b"parent of ").unwrap_or(label).split_once_str(" (").map(|(id, _)| id);
            matches!(label, b"Stashed changes" | b"Updated upstream")
                || commit.is_some_and(|id| id.len() >= 4 && id.iter().all(u8::is_ascii_hexdigit))
        };
        self.strays.iter().filter_map(|line| line.split_once_str(" ")).any(|(_, label)| is_gits(label))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a line, and `<`, `=` and `>` are markers.
    fn text(words: &str) -> Text {
        let line = |word: &str| if matches!(word, "<" | "=" | ">") { word.repeat(7) } else { word.to_owned() };
        Text::new(words.split(' ').map(line).collect::<Vec<_>>().join("\r\n").as_bytes())
    }

    #[test]
    fn a_marker_is_a_whole_run_at_the_start_of_a_line() {
        let count = |content: &[u8]| Text::new(content).markers();
        assert_eq!(count(b"\xef\xbb\xbf<<<<<<< HEAD\r\na\r\n=======\r\nb\r\n>>>>>>>\r\n"), 2);
        assert_eq!(count(b"<<<<<<<<<<<< longer\n"), 1);
        assert_eq!(count(b"Title\n=======\n <<<<<<< a\n<<<<<<b\n>>>>>>>x\n<><><><> c\n\n"), 0);
    }

    #[test]
    fn a_real_side_has_taken_the_place_of_its_lines() {
        let earlier = text("a b c < x = y >");
        let texts = ["a < b = B > c", "a < = b > c", "a b c < b = B >", "a b c < x = z >", "a < b p q = B > c"];
        assert_eq!(texts.map(|it| text(it).has_side_from(&earlier)), [true, true, false, false, false]);
    }

    #[test]
    fn a_known_conflict_is_open_while_any_of_its_markers_is_left() {
        let sides = [text("a ours c < x = y >"), text("a theirs c < p = q >")];
        let is_open = |words: &str| text(&format!("{words} < x = y > < p = q >")).has_conflict_of(&sides);
        let texts = ["a < ours = theirs > c", "a both > c", "a both c", "a both c like < one = two > so"];
        assert_eq!(texts.map(is_open), [true, true, false, false]);
        assert!(text("a < edited = again > c").has_conflict_of(&[text("a ours c"), text("a theirs c")]));
    }

    #[test]
    fn a_label_is_gits_if_it_names_a_commit_or_the_stash() {
        let labels = ["1a2b3c4 (Fix it)", "parent of 1a2b3c4 (Fix it)", "Stashed changes", "main", "mine (yours)"];
        let is_gits = |label| Text::new(format!("{CLOSING} {label}\r\n").as_bytes()).has_stray_of_git();
        assert_eq!(labels.map(is_gits), [true, true, true, false, false]);
    }
}
