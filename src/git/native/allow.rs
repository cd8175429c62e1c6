//! The allow-list. Any setting that could bear on a verb and is not named here sends that verb to git.

use std::{fmt, fs, path::Path};

use super::{Attempt, Native, Stop, decline};
use crate::{
    call::Environment,
    error::Code,
    fs::{RepoPath, paths},
    git::{
        cli::find_git,
        config::{boolean, is_plain_path},
        layout::Layout,
        model::{Change, Mode},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Everything,
    /// Reading commits and trees.
    History,
    /// The index and the working tree.
    Files,
    /// Writing refs.
    Refs,
    Commit,
    Merge,
    Diff,
}

/// From this size on, git takes a file for binary.
pub const LARGEST_FILE: u64 = 512 << 20;
/// Comparing the lines of this much takes about as long as an abort may.
const LARGEST_FILE_WITH_A_SIGNAL: u64 = 8 << 20;

const MISSING: &str = "an object that the partial clone has not fetched";

/// After `GIT_`: the variables that git reads, that can bear on a verb, and that we do not apply.
const UNKNOWN_VARIABLES: &str = "ALLOC_LIMIT ALLOW_NULL_SHA1 ALTERNATE_OBJECT_DIRECTORIES ATTR_SOURCE BASENAME_FACTOR \
    CONFIG_PARAMETERS DIFF_OPTS GRAFT_FILE IMPLICIT_WORK_TREE INDEX_VERSION MMAP_LIMIT NAMESPACE NO_REPLACE_OBJECTS \
    PRINT_SHA1_ELLIPSIS QUARANTINE_PATH REFERENCE_BACKEND REFLOG_ACTION REPLACE_REF_BASE SHALLOW_FILE";

/// Settings that we apply, or whose every value leaves our results alone.
const KNOWN_CORE: &str = "abbrev askpass commentchar commentstring commitgraph compression configlocktimeout \
    deltabasecachelimit editor filesreflocktimeout fscache fsmonitor fsmonitorhookversion gitproxy hidedotfiles \
    lockfilepid longpaths loosecompression multipackindex notesref packedgitlimit packedgitwindowsize \
    packedrefstimeout pager preloadindex protecthfs protectntfs sparsecheckoutcone sshcommand untrackedcache \
    usebuiltinfsmonitor warnambiguousrefs whitespace worktree";
const KNOWN_MERGE: &str = "conflictstyle defaulttoupstream guitool renamelimit stat tool verbosity";
const KNOWN_DIFF: &str = "algorithm autorefreshindex colormoved colormovedws compactionheuristic external guitool \
    ignoresubmodules mnemonicprefix relative submodule tool wserrorhighlight";
const KNOWN_INDEX: &str = "recordendofindexentries recordoffsettable skiphash threads";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub fn environment(environment: &Environment) -> Attempt<()> {
    for (name, _) in environment.iter() {
        if name.strip_prefix("GIT_").is_some_and(|rest| is_among(UNKNOWN_VARIABLES, rest) || rest.starts_with("TEST_"))
        {
            decline!("the variable {name}");
        }
    }
    if environment.get("AGENT_STATE_GIT") == Some("cli") {
        decline!("AGENT_STATE_GIT=cli");
    }
    Ok(())
}

/// The topics on which a setting has a bearing that we do not reproduce.
pub fn unknown_to(key: &str, value: &str) -> &'static [Topic] {
    use Topic::*;
    let (section, name) = key.split_once('.').unwrap_or((key, ""));
    let (is_on, is_off) = (boolean(value) == Some(true), boolean(value) == Some(false));
    let unless = |is_known: bool, topics: &'static [Topic]| if is_known { &[] } else { topics };
    match (section, name) {
        ("core", "repositoryformatversion") => unless(matches!(value, "0" | "1"), &[Everything]),
        ("core", "filemode" | "ignorecase" | "precomposeunicode" | "symlinks") => unless(is_on || is_off, &[Files]),
        ("core", "quotepath" | "trustctime") => unless(is_on || is_off, &[Files, Diff]),
        ("core", "checkstat") => unless(is_among("default minimal", value), &[Files]),
        ("core", "eol") => unless(is_among("lf crlf native", &value.to_ascii_lowercase()), &[Files]),
        ("core", "autocrlf") => unless(is_on || is_off || value == "input", &[Files]),
        ("core", "safecrlf") => unless(is_off || value == "warn", &[Files]),
        ("core", "logallrefupdates") => unless(is_on || value == "always", &[Refs]),
        ("core", "bare") => unless(is_on || is_off, &[Everything]),
        ("core", "sharedrepository") => unless(is_off, &[Everything]),
        ("core", "ignorestat" | "sparsecheckout" | "splitindex") => unless(is_off, &[Files]),
        ("core", "attributesfile" | "excludesfile" | "hookspath") => unless(is_plain_path(value), &[Everything]),
        ("core", _) => unless(is_among(KNOWN_CORE, name), &[Everything]),

        ("extensions", _) => unless(
            matches!(
                (name, value),
                ("worktreeconfig" | "partialclone", _)
                    | ("objectformat", "sha1" | "sha256")
                    | ("refstorage", "files" | "reftable")
            ),
            &[Everything],
        ),
        ("attr" | "hook", _) => &[Everything],
        ("feature", _) => unless(is_off || is_among("experimental manyfiles", name), &[Files]),
        ("index", "version") => unless(is_among("2 3 4", value), &[Files]),
        ("index", _) => unless(is_off || is_among(KNOWN_INDEX, name), &[Files]),
        ("worktree", _) => unless(is_off || name == "guessremote", &[Files]),

        ("commit", "gpgsign") => unless(is_on || is_off, &[Commit]),
        ("commit", _) => unless(is_among("status template verbose", name), &[Commit]),
        ("i18n", "commitencoding") => unless(value.eq_ignore_ascii_case("utf-8"), &[Commit]),

        // A driver matters only once an attribute names it.
        ("merge" | "diff", _) if name.contains('.') && !name.starts_with("default.") => &[],
        ("merge", "log" | "renormalize" | "verifysignatures") => unless(is_off, &[Merge]),
        ("merge", "autostash") => unless(is_on || is_off, &[Merge]),
        ("merge", "ff") => unless(is_on || is_off || value == "only", &[Merge]),
        ("merge", "renames") => unless(is_on || is_off || is_among("copy copies", value), &[Merge]),
        ("merge", "directoryrenames") => unless(is_on || is_off || value == "conflict", &[Merge]),
        ("merge", _) => unless(is_among(KNOWN_MERGE, name), &[Merge]),
        ("pull", "twohead") => &[Merge],

        ("diff", "indentheuristic") => unless(is_on, &[Diff]),
        ("diff", "renames") => unless(is_on || is_among("copy copies", value), &[Diff]),
        ("diff", _) => unless(is_among(KNOWN_DIFF, name), &[Diff]),
        _ => &[],
    }
}

/// The middle of a key may be a remote's URL, with a password in it.
pub fn without_urls(key: &str) -> String {
    match key.split_once('.').zip(key.rsplit_once('.')).filter(|_| key.contains([':', '@'])) {
        Some(((section, _), (_, name))) => format!("{section}.<url>.{name}"),
        None => key.to_owned(),
    }
}

impl Native {
    /// For a file whose lines are compared. Git can be stopped in the middle of that.
    pub fn allow_size(&self, path: &RepoPath, size: u64) -> Attempt<()> {
        let is_slow_to_abort = || self.call.can_be_aborted() && find_git(self.call.environment()).is_some();
        if size > LARGEST_FILE || size > LARGEST_FILE_WITH_A_SIGNAL && is_slow_to_abort() {
            decline!("the large file {path}");
        }
        Ok(())
    }

    /// For a step that git is to run. Without git this declines, so that the call fails before any change.
    pub fn allow_git(&self, needed_for: impl fmt::Display) -> Attempt<()> {
        if find_git(self.call.environment()).is_none() {
            decline!("{needed_for}");
        }
        Ok(())
    }

    /// In a partial clone, an object that cannot be read may only be missing, and git fetches it.
    pub fn unless_fetchable(&self, stop: Stop) -> Stop {
        match stop {
            Stop::Failed(cause) if cause.code == Code::GitFailed && self.config.is_partial_clone() => {
                Stop::Declined(MISSING.to_owned())
            }
            other => other,
        }
    }

    /// For a plan that will read the new side of `changes`, when it can no longer decline.
    pub fn allow_reading(&self, changes: &[Change]) -> Attempt<()> {
        let mut blobs = changes.iter().filter_map(|change| change.new).filter(|entry| entry.mode != Mode::Submodule);
        if self.config.is_partial_clone() && !blobs.all(|entry| self.objects.has(entry.id)) {
            decline!("{MISSING}");
        }
        Ok(())
    }

    pub fn allow(&self, topics: &[Topic]) -> Attempt<()> {
        let bears = |key: &str, value: &str| unknown_to(key, value).iter().any(|topic| topics.contains(topic));
        let is_in_force = |key: &str, value: &str| self.config.get(key) == Some(value);
        if let Some((key, _)) = self.config.iter().find(|(key, value)| bears(key, value) && is_in_force(key, value)) {
            decline!("the setting {}", without_urls(key));
        }
        let Layout { top, git_dir, common_dir } = &self.layout;
        if top == common_dir && self.config.get("safe.barerepository").is_some_and(|value| value != "all") {
            decline!("the setting safe.bareRepository");
        }
        if topics.contains(&Topic::Files) {
            let chosen_top = self.config.get("core.worktree").filter(|_| git_dir == common_dir);
            // A linked worktree takes no notice of `core.bare`, unless it has settings of its own.
            let is_bare = self.config.is_true("core.bare")
                && (git_dir == common_dir || self.config.is_true("extensions.worktreeconfig"));
            if top == git_dir
                || is_bare
                || chosen_top.is_some_and(|chosen| paths::resolved(&git_dir.join(chosen)) != *top)
            {
                decline!("a working tree that lies elsewhere");
            }
        }
        if topics.contains(&Topic::History) && !self.has_plain_history.get() {
            if common_dir.join("info/grafts").exists() || self.has_refs_below("refs/replace")? {
                decline!("replaced commits");
            }
            if common_dir.join("shallow").exists() && has_commit_graph(common_dir) {
                decline!("a shallow clone with a commit graph");
            }
            if has_chained_alternates(&common_dir.join("objects")) {
                decline!("alternates that have alternates");
            }
            self.has_plain_history.set(true);
        }
        Ok(())
    }
}

/// Libgit2 would believe the graph's parents of a commit whose history was cut off later.
fn has_commit_graph(common_dir: &Path) -> bool {
    ["commit-graph", "commit-graphs"].iter().any(|name| common_dir.join("objects/info").join(name).exists())
}

/// Gix-odb resolves the second step from the wrong folder, and refuses a circle.
fn has_chained_alternates(objects: &Path) -> bool {
    let alternates = fs::read_to_string(objects.join("info/alternates")).unwrap_or_default();
    alternates.lines().any(|line| !line.is_empty() && objects.join(line).join("info/alternates").exists())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_setting_is_declined_for_what_it_bears_on() {
        assert_eq!(unknown_to("core.somethingnew", "true"), [Topic::Everything]);
        assert_eq!(unknown_to("commit.cleanup", "strip"), [Topic::Commit]);
        assert_eq!(unknown_to("core.eol", "somethingnew"), [Topic::Files]);
        assert_eq!(unknown_to("merge.directoryrenames", "somethingnew"), [Topic::Merge]);
        assert_eq!(unknown_to("commit.gpgsign", "off"), []);
        assert_eq!(unknown_to("diff.lockfile.textconv", "cat"), []);
    }

    #[test]
    fn a_reason_never_quotes_a_url() {
        assert_eq!(without_urls("remote.https://me:secret@host.example/a.git.promisor"), "remote.<url>.promisor");
        assert_eq!(without_urls("remote.origin.promisor"), "remote.origin.promisor");
    }
}
