//! Which files `include` and `includeIf` bring in. A condition that is not named here is left to git.

use std::path::{Path, PathBuf};

use bstr::{BStr, ByteSlice};
use gix_glob::wildmatch::Mode;

use super::{expanded, is_plain_path};
use crate::{
    call::Call,
    fs::{paths, platform},
    git::{
        BranchName,
        cli::Cli,
        layout::Layout,
        native::{Attempt, decline},
    },
};

/// The first git that knows `includeIf "worktree:"`. An older one takes it for false.
const WORKTREE_CONDITION_SINCE: [u32; 2] = [2, 56];

/// What the conditions ask about.
pub struct Conditions<'a> {
    pub layout: &'a Layout,
    pub call: &'a Call,
    pub branch: Option<&'a BranchName>,
    /// Otherwise no condition holds.
    pub is_in_repository: bool,
}

impl Conditions<'_> {
    /// The file that this setting of the file `from` includes, if it includes one.
    pub fn included(&self, key: &str, value: &str, from: &Path) -> Attempt<Option<PathBuf>> {
        let applies = match key.strip_prefix("includeif.").and_then(|rest| rest.strip_suffix(".path")) {
            Some(condition) => self.holds(condition, from)?,
            None if key == "include.path" => true,
            None if key.starts_with("include.") || key.starts_with("includeif.") => {
                decline!("an unknown kind of include in {}", from.display())
            }
            None => false,
        };
        if !applies {
            return Ok(None);
        }
        match expanded(value, self.call.environment()).filter(|_| is_plain_path(value)) {
            Some(file) => Ok(Some(from.with_file_name("").join(file))),
            None => decline!("the path of an include in {}", from.display()),
        }
    }

    fn holds(&self, condition: &str, from: &Path) -> Attempt<bool> {
        let Layout { top, git_dir, .. } = self.layout;
        let (kind, pattern) = condition.split_once(':').unwrap_or_default();
        let case = if kind.ends_with("/i") { Mode::IGNORE_CASE } else { Mode::empty() };
        match kind {
            "onbranch" => Ok(self.branch.is_some_and(|branch| matches(pattern, branch.as_bytes(), case))),
            "gitdir" | "gitdir/i" => self.covers(pattern, git_dir, case, from),
            "worktree" | "worktree/i" => {
                let is_covered = self.covers(pattern, top, case, from)?;
                let is_known =
                    || Cli::ask(self.layout, self.call, |git| git.is_at_least(WORKTREE_CONDITION_SINCE)) == Some(true);
                if is_covered && (top == git_dir || !is_known()) {
                    decline!("an include in {} that depends on the version of git", from.display());
                }
                Ok(is_covered)
            }
            _ => decline!("an include in {} whose condition only git can judge", from.display()),
        }
    }

    /// Whether a pattern in the file `from` matches `folder`.
    fn covers(&self, pattern: &str, folder: &Path, case: Mode, from: &Path) -> Attempt<bool> {
        if !self.is_in_repository {
            return Ok(false);
        }
        let (environment, top) = (self.call.environment(), &self.layout.top);
        // Git also tries the shell's name for its folder.
        let is_through_link = |entered: &Path| entered != top && paths::resolved(entered) == *top;
        if environment.get("PWD").map(Path::new).is_some_and(is_through_link) {
            decline!("an include in {} that depends on a link to the repository", from.display());
        }
        let home = expanded("~/", environment);
        if !is_plain_path(pattern) || pattern.starts_with("~/") && home.is_none() {
            decline!("the pattern of an include in {}", from.display());
        }
        let (folder, real) = (platform::to_bytes(folder), |path: &Path| paths::resolved(path));
        if let Some(below) = pattern.strip_prefix("./") {
            // This starts at the folder of the real file, whose name is no pattern.
            let start = platform::to_bytes(&real(from).with_file_name("")).into_owned();
            let is_start =
                |head: &[u8]| head == start || case == Mode::IGNORE_CASE && head.eq_ignore_ascii_case(&start);
            let rest = folder.split_at_checked(start.len()).filter(|(head, _)| is_start(head));
            return Ok(rest.is_some_and(|(_, rest)| matches(if below.is_empty() { "**" } else { below }, rest, case)));
        }
        let whole = match pattern.strip_prefix("~/").zip(home) {
            Some((below, home)) => [&platform::to_bytes(&real(&home)), &b"/"[..], below.as_bytes()].concat(),
            None if pattern.starts_with('/') || Path::new(pattern).is_absolute() => pattern.into(),
            None => format!("**/{pattern}").into(),
        };
        Ok(matches(whole, &folder, case))
    }
}

/// A pattern that ends in a slash stands for all below it.
fn matches(pattern: impl AsRef<[u8]>, text: &[u8], case: Mode) -> bool {
    let pattern = pattern.as_ref();
    let whole = [pattern, if pattern.ends_with(b"/") { b"**" } else { b"" }].concat();
    gix_glob::wildmatch(BStr::new(&whole), text.as_bstr(), Mode::NO_MATCH_SLASH_LITERAL | case)
}
