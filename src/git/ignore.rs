//! Git's ignore rules. They need no repository, and do not know which files are tracked.

use std::{path::Path, sync::Arc};

use bstr::ByteSlice;
use gix_glob::{Pattern, pattern::Case, wildmatch::Mode};

use crate::{
    error::{IoContext, Result},
    fs::{
        RepoPath, RepoPathBuf,
        confined::{self, Kind},
    },
};

pub const FILE_NAME: &str = ".gitignore";
pub const FILE: &RepoPath = RepoPath::from_checked(FILE_NAME.as_bytes());

/// The rules in force in one folder: a stack of ignore files, of which the last added wins. Cheap to clone.
#[derive(Clone, Default)]
pub struct Rules {
    top: Option<Arc<Layer>>,
    ignores_case: bool,
}

struct Layer {
    folder: RepoPathBuf,
    patterns: Vec<(Ending, Pattern)>,
    below: Rules,
}

/// The last few bytes of a text, in lower case. Most patterns end in plain characters, which rules out most paths at once.
#[derive(Clone, Copy)]
struct Ending {
    bytes: u64,
    mask: u64,
}

impl Ending {
    fn of(text: &[u8]) -> Self {
        let add = |Self { bytes, mask }, byte: &u8| Self {
            bytes: bytes << 8 | u64::from(byte.to_ascii_lowercase()),
            mask: mask << 8 | 0xff,
        };
        text[text.len().saturating_sub(size_of::<u64>())..].iter().fold(Self { bytes: 0, mask: 0 }, add)
    }

    /// How every path ends that the pattern matches.
    fn required_by(pattern: &Pattern) -> Self {
        Self::of(pattern.text.rsplit(|byte| b"*?]\\/".contains(byte)).next().unwrap_or_default())
    }

    fn ends_with(self, required: Self) -> bool {
        self.bytes & required.mask == required.bytes
    }
}

impl Rules {
    /// No rules yet, under this value of `core.ignoreCase`.
    pub fn new(ignores_case: bool) -> Self {
        Self { top: None, ignores_case }
    }

    /// Adds the text of an ignore file that lies in `folder`.
    pub fn with(&self, folder: &RepoPath, text: &[u8]) -> Self {
        let text = as_git_reads_it(text);
        let patterns = gix_ignore::parse(&text, false).map(|(it, ..)| (Ending::required_by(&it), it)).collect();
        Self { top: Some(Arc::new(Layer { folder: folder.to_owned(), patterns, below: self.clone() })), ..*self }
    }

    /// Adds the `.gitignore` of `folder`, if it has one.
    pub fn entering(&self, top: &Path, folder: &RepoPath) -> Result<Self> {
        Ok(read_rule_file(top, folder, FILE_NAME)?.map_or_else(|| self.clone(), |text| self.with(folder, &text)))
    }

    /// Whether the rules exclude this very path. All that lies in an excluded folder is ignored too: the caller,
    /// walking down, keeps track of that.
    pub fn excludes(&self, path: &RepoPath, is_folder: bool) -> bool {
        self.verdict(path, is_folder) == Some(true)
    }

    /// As a sparse checkout reads its patterns: the rule for the file, or else for its nearest folder, decides.
    pub fn covers_nearest(&self, file: &RepoPath) -> bool {
        let by_folder = || file.parents().rev().find_map(|folder| self.verdict(folder, true));
        self.verdict(file, false).or_else(by_folder) == Some(true)
    }

    /// `None` if no pattern matches.
    fn verdict(&self, path: &RepoPath, is_folder: bool) -> Option<bool> {
        let case = if self.ignores_case { Case::Fold } else { Case::Sensitive };
        let ending = Ending::of(path);
        std::iter::successors(self.top.as_deref(), |layer| layer.below.top.as_deref())
            .find_map(|layer| {
                layer.patterns.iter().rfind(|(required, pattern)| {
                    ending.ends_with(*required) && matches(pattern, &layer.folder, path, is_folder, case)
                })
            })
            .map(|(_, pattern)| !pattern.is_negative())
    }

    /// The rules in force inside `folder`, starting from those above the top. `None` if the folder is ignored.
    pub fn down_to(&self, top: &Path, folder: &RepoPath) -> Result<Option<Self>> {
        let mut rules = self.entering(top, RepoPath::TOP)?;
        for step in folder.parents_and_self().filter(|step| !step.is_top()) {
            if rules.excludes(step, true) {
                return Ok(None);
            }
            rules = rules.entering(top, step)?;
        }
        Ok(Some(rules))
    }
}

/// Rewrites what gix-ignore would read otherwise. Git skips only UTF-8's byte order mark, ends a line at a NUL, and
/// takes a line of tabs for a name.
fn as_git_reads_it(text: &[u8]) -> Vec<u8> {
    let mut lines = b"\n".to_vec();
    for line in text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text).split_str("\n") {
        let line = line.strip_suffix(b"\r").unwrap_or(line).split_str("\0").next().unwrap_or_default();
        let is_odd_blank = line.trim_ascii().is_empty() && line.iter().any(|byte| *byte != b' ');
        lines.extend([if is_odd_blank { &b"\\"[..] } else { b"" }, line, b"\r\n"].concat());
    }
    lines
}

/// Whether a pattern from an ignore or attributes file in `folder` matches `path`.
pub(super) fn matches(pattern: &Pattern, folder: &RepoPath, path: &RepoPath, is_folder: bool, case: Case) -> bool {
    path.relative_to(folder).is_some_and(|inside| {
        let name_start = inside.rfind_byte(b'/').map(|slash| slash + 1);
        let mode = Mode::NO_MATCH_SLASH_LITERAL;
        pattern.matches_repo_relative_path(inside.as_bstr(), name_start, Some(is_folder), case, mode)
    })
}

/// The text of a `.gitignore` or `.gitattributes`. Git reads neither through a symlink.
pub fn read_rule_file(top: &Path, folder: &RepoPath, name: &str) -> Result<Option<Vec<u8>>> {
    let file = folder.under(top).join(name);
    match std::fs::symlink_metadata(&file).unless_missing("inspect", &file)? {
        Some(metadata) if metadata.is_file() => confined::read(&file, Kind::File).unless_missing("read", &file),
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fs::testing::path;

    #[test]
    fn a_cone_covers_its_folder_and_the_files_on_the_way_there() {
        let cone = Rules::new(false).with(RepoPath::TOP, b"/*\n!/*/\n/a/\n!/a/*/\n/a/b/\n");
        let files = ["top", "a/file", "a/b/deep/file", "a/c/file", "z/file"];
        assert_eq!(files.map(|name| cone.covers_nearest(path(name))), [true, true, true, false, false]);
    }

    #[test]
    fn a_path_is_ruled_out_by_its_ending_only_if_the_pattern_does_not_match() {
        let mut dice = fastrand::Rng::with_seed(1);
        let mut text =
            |parts: &[&str]| String::from_iter((0..dice.usize(1..6)).map(|_| parts[dice.usize(..parts.len())]));
        for _ in 0..100_000 {
            let line = text(&["a", "B", "/", "*", "**", "?", "[", "]", "\\", "!", "abcdefgh"]);
            let name = text(&["a", "A", "b", "/", "[", "]", "*", "abcdefgh"]);
            let Some((pattern, name)) = Pattern::from_bytes(line.as_bytes()).zip(RepoPath::new(name.as_bytes()).ok())
            else {
                continue;
            };
            let is_match = [Case::Fold, Case::Sensitive]
                .into_iter()
                .any(|case| matches(&pattern, RepoPath::TOP, name, true, case));
            assert!(!is_match || Ending::of(name).ends_with(Ending::required_by(&pattern)), "{line} and {name}");
        }
    }

    #[test]
    fn the_deepest_file_and_its_last_line_win() {
        let rules = Rules::new(false).with(RepoPath::TOP, b"*.log\nout/\n").with(path("pkg"), b"!*.log\r\n/a.log\r\n");
        let files = ["a.log", "pkg/a.log", "pkg/deep/a.log", "out", "A.LOG"];
        assert_eq!(files.map(|name| rules.excludes(path(name), false)), [true, true, false, false, false]);
        assert!(rules.excludes(path("pkg/out"), true));
    }
}
