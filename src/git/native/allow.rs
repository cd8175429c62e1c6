//! The allow-list. Whatever could bear on a verb and is not named here sends that verb to git.

use std::{
    fs,
    path::{Path, PathBuf},
};

use super::{Attempt, Native, decline, refs};
use crate::{
    call::Environment,
    fs::{RepoPath, paths, platform},
    git::{
        cli::{IGNORED_VARIABLES, find_git},
        config::boolean,
        layout::Layout,
        model::{Change, Mode},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Topic {
    Everything,
    /// Reading commits and trees.
    History,
    /// The index and the working tree, and writing refs.
    Files,
    Commit,
    Merge,
    Diff,
}

/// From this size on, git takes a file for binary.
const LARGEST_FILE: u64 = 512 << 20;
/// Hashing and compressing this much takes about as long as an abort may.
const LARGEST_FILE_WITH_A_SIGNAL: u64 = 8 << 20;

/// After `GIT_`: variables that we apply, or that concern only the network, the terminal or another program.
const KNOWN_VARIABLES: &str = "ALLOW_PROTOCOL ASKPASS ATTR_NOSYSTEM BRANCH CEILING_DIRECTORIES COMMIT CONFIG_COUNT \
    CONFIG_GLOBAL CONFIG_NOSYSTEM CONFIG_SYSTEM CURL_VERBOSE DEPTH DISCOVERY_ACROSS_FILESYSTEM EDITOR EXEC_PATH \
    EXTERNAL_DIFF MERGE_AUTOEDIT OPTIONAL_LOCKS PAGER SEQUENCE_EDITOR STRATEGY TEMPLATE_DIR TERMINAL_PROMPT TOKEN URL";
const KNOWN_VARIABLE_FAMILIES: &str =
    "AUTHOR_ COMMITTER_ CONFIG_KEY_ CONFIG_VALUE_ HTTP_ LFS_ PROXY_ PS1_ SSH SSL_ TRACE";

/// Settings that we apply, or whose every value leaves our results alone.
const KNOWN_CORE: &str = "abbrev askpass checkstat commentchar commentstring commitgraph compression \
    deltabasecachelimit editor eol filesreflocktimeout fscache gitproxy longpaths loosecompression multipackindex \
    notesref packedgitlimit packedgitwindowsize packedrefstimeout pager preloadindex protecthfs protectntfs quotepath \
    sparsecheckoutcone sshcommand trustctime untrackedcache warnambiguousrefs whitespace worktree";
const KNOWN_MERGE: &str =
    "autostash conflictstyle defaulttoupstream directoryrenames ff guitool renamelimit renames stat tool verbosity";
const KNOWN_DIFF: &str =
    "autorefreshindex colormoved colormovedws external guitool mnemonicprefix relative tool wserrorhighlight";

fn is_among(words: &str, word: &str) -> bool {
    words.split(' ').any(|known| known == word)
}

pub fn environment(environment: &Environment) -> Attempt<()> {
    for (name, _) in environment.iter().filter(|(name, _)| !IGNORED_VARIABLES.contains(name)) {
        if let Some(rest) = name.strip_prefix("GIT_")
            && !is_among(KNOWN_VARIABLES, rest)
            && !KNOWN_VARIABLE_FAMILIES.split(' ').any(|family| rest.starts_with(family))
        {
            decline!("the variable {name}");
        }
    }
    if environment.get("AGENT_STATE_GIT") == Some("cli") {
        decline!("AGENT_STATE_GIT=cli");
    }
    Ok(())
}

/// Git decides, by `safe.directory`, whether to trust someone else's repository.
pub fn owner(layout: &Layout) -> Attempt<()> {
    if !platform::HAS_POSIX_MODES {
        decline!("this platform");
    }
    if !(platform::is_own(&layout.top) && platform::is_own(&layout.git_dir)) {
        decline!("a repository that another user owns");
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
        ("core", "filemode") => unless(is_on || is_off, &[Files]),
        ("core", "autocrlf") => unless(is_on || is_off || value == "input", &[Files]),
        ("core", "safecrlf") => unless(is_off || value == "warn", &[Files]),
        ("core", "symlinks") => unless(is_on, &[Files]),
        ("core", "logallrefupdates") => unless(is_on || value == "always", &[Files]),
        ("core", "ignorecase") => unless(is_off, &[Files, Merge, Diff]),
        ("core", "bare" | "sharedrepository") => unless(is_off, &[Everything]),
        ("core", "fsmonitor" | "ignorestat" | "precomposeunicode" | "sparsecheckout" | "splitindex") => {
            unless(is_off, &[Files])
        }
        ("core", "attributesfile" | "excludesfile" | "hookspath") => {
            unless(value.starts_with("~/") || !value.is_empty() && !value.starts_with(['~', '%', ':']), &[Everything])
        }
        ("core", _) => unless(is_among(KNOWN_CORE, name), &[Everything]),

        ("extensions", _) => unless(
            matches!((name, value), ("worktreeconfig", _) | ("objectformat", "sha1") | ("refstorage", "files")),
            &[Everything],
        ),
        ("remote", _) => unless(!name.ends_with(".promisor"), &[Everything]),
        ("attr" | "hook", _) => &[Everything],
        ("feature" | "index", _) => unless(is_off || name == "threads", &[Files]),
        ("worktree", _) => unless(is_off || name == "guessremote", &[Files]),

        ("commit", "gpgsign") => unless(is_off, &[Commit]),
        ("commit", _) => unless(is_among("status template verbose", name), &[Commit]),
        ("i18n", "commitencoding") => unless(value.eq_ignore_ascii_case("utf-8"), &[Commit]),

        // A driver matters only once an attribute names it.
        ("merge" | "diff", _) if name.contains('.') && !name.starts_with("default.") => &[],
        ("merge", "log" | "renormalize" | "verifysignatures") => unless(is_off, &[Merge]),
        ("merge", _) => unless(is_among(KNOWN_MERGE, name), &[Merge]),
        ("pull", "twohead") => &[Merge],

        ("diff", "algorithm") if value == "histogram" => &[Diff],
        ("diff", "algorithm") => &[Diff, Merge],
        ("diff", "indentheuristic" | "renames") => unless(is_on, &[Diff]),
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
    /// Git streams a large file rather than hold it in memory. It can also be stopped in the middle of one.
    pub(super) fn allow_size(&self, path: &RepoPath, size: u64) -> Attempt<()> {
        let is_slow_to_abort = || self.call.can_be_aborted() && find_git(self.call.environment()).is_some();
        if size > LARGEST_FILE || size > LARGEST_FILE_WITH_A_SIGNAL && is_slow_to_abort() {
            decline!("the large file {path}");
        }
        Ok(())
    }

    pub(super) fn allow_sizes(&self, changes: &[Change]) -> Attempt<()> {
        let sizes = self.map(changes, changes.len(), |objects, Change { new, .. }| {
            Ok(new.filter(|entry| entry.mode != Mode::Submodule).map_or(0, |entry| objects.size(entry.id)))
        })?;
        changes.iter().zip(sizes).try_for_each(|(change, size)| self.allow_size(&change.path, size))
    }

    pub(super) fn allow(&self, topics: &[Topic]) -> Attempt<()> {
        let bears = |key: &str, value: &str| unknown_to(key, value).iter().any(|topic| topics.contains(topic));
        let is_in_force = |key: &str, value: &str| self.config.get(key) == Some(value);
        if let Some((key, _)) = self.config.0.iter().find(|(key, value)| bears(key, value) && is_in_force(key, value)) {
            decline!("the setting {}", without_urls(key));
        }
        let Layout { top, git_dir, common_dir } = &self.layout;
        if top == common_dir && self.config.get("safe.barerepository").is_some_and(|value| value != "all") {
            decline!("the setting safe.bareRepository");
        }
        if topics.contains(&Topic::Files) {
            let chosen_top = self.config.get("core.worktree").filter(|_| git_dir == common_dir);
            if top == git_dir || chosen_top.is_some_and(|chosen| paths::resolved(&git_dir.join(chosen)) != *top) {
                decline!("a working tree that lies elsewhere");
            }
        }
        if topics.contains(&Topic::History) && !self.has_plain_history.get() {
            if common_dir.join("info/grafts").exists() || refs::has_replacements(&self.layout)? {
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

    /// Declines if any of these hooks would run.
    pub(super) fn allow_without_hooks(&self, names: &[&str]) -> Attempt<()> {
        match names.iter().find(|name| self.would_run(name)) {
            Some(name) => decline!("its {name} hook"),
            None => Ok(()),
        }
    }

    /// As [`allow_without_hooks`](Self::allow_without_hooks), for hooks that run once `changes` have been checked out.
    /// Those may bring one, where the hooks' folder is tracked.
    pub(super) fn allow_without_hooks_after(&self, changes: &[Change], names: &[&str]) -> Attempt<()> {
        let folder = RepoPath::within(&self.layout.top, &paths::normalized(&self.hooks_folder()));
        let is_hook = |folder: &RepoPath, path: &RepoPath| {
            folder.is_within(path)
                || path.parent() == folder && names.iter().any(|name| name.as_bytes() == path.name().as_bytes())
        };
        if folder.is_some_and(|folder| changes.iter().any(|change| is_hook(&folder, &change.path))) {
            decline!("hooks that are being checked out");
        }
        self.allow_without_hooks(names)
    }

    fn hooks_folder(&self) -> PathBuf {
        let chosen = self.config.path("core.hookspath", &self.layout, self.call.environment());
        chosen.unwrap_or_else(|| self.layout.common_dir.join("hooks"))
    }

    pub(super) fn would_run(&self, hook: &str) -> bool {
        platform::is_program(&self.hooks_folder().join(hook))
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
        assert_eq!(unknown_to("commit.gpgsign", "yes"), [Topic::Commit]);
        assert_eq!(unknown_to("commit.gpgsign", "off"), []);
        assert_eq!(unknown_to("diff.lockfile.textconv", "cat"), []);
    }

    #[test]
    fn a_reason_never_quotes_a_url() {
        assert_eq!(without_urls("remote.https://me:secret@host.example/a.git.promisor"), "remote.<url>.promisor");
        assert_eq!(without_urls("remote.origin.promisor"), "remote.origin.promisor");
    }
}
