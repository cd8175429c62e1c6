//! Checking submodules out with git.

use std::{
    cell::OnceCell,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
};

use bstr::ByteSlice;

use super::{Cli, REF_HOOK, find_git, output};
use crate::{
    error::{IoContext, Result},
    fs::{RepoPath, RepoPathBuf, paths, platform, remove},
    git::{Repository, checkout::registry, layout::Layout, model::*, names},
};

const ADD_OBEYS_IGNORE_SINCE: [u32; 2] = [2, 54];

impl Cli<'_> {
    pub fn link_submodule(&self, git_dir: &Path, folder: &Path) -> Result<()> {
        fs::create_dir_all(folder).cannot("create", folder)?;
        self.git("config --file")?.arg(git_dir.join("config")).arg("core.worktree").arg(folder).read()?;
        registry::write_git_file(folder, git_dir)
    }

    pub fn named_submodules(&self) -> Result<Vec<Submodule>> {
        let command = self.git("config -z --file .gitmodules --get-regexp")?.arg(r"^submodule\..*\.path$");
        let parse = |record: &[u8]| {
            let (key, path) = record.split_once_str("\n")?;
            let name = RepoPath::new(key.strip_prefix(b"submodule.")?.strip_suffix(b".path")?).ok()?;
            // The name becomes a folder's. Git ignores one that would lead elsewhere, too.
            names::require_safe_path(name, Mode::Tree).ok().filter(|()| !name.contains(&b'\\'))?;
            Some(Submodule { name: name.to_owned(), path: RepoPath::new(path).ok()?.to_owned() })
        };
        Ok(output::records(&command.answer(&[0, 1])?.stdout).filter_map(parse).collect())
    }

    /// For this, git reads `.gitmodules` and no other settings.
    pub fn submodules_not_added(&self) -> Result<Vec<RepoPathBuf>> {
        if find_git(self.call.environment()).is_none() || !self.is_at_least(ADD_OBEYS_IGNORE_SINCE)? {
            return Ok(Vec::new());
        }
        let listed = self.git("config -z --file .gitmodules --get-regexp")?.arg(r"^submodule\..*\.ignore$");
        let listed = listed.answer(&[0, 1])?.stdout;
        let choices: HashMap<_, _> = output::records(&listed).filter_map(|it| it.split_once_str("\n")).collect();
        let is_ignored = |submodule: &Submodule| {
            let key = [b"submodule.", submodule.name.as_bytes(), b".ignore"].concat();
            choices.get(&key[..]).is_some_and(|choice| *choice == b"all")
        };
        Ok(self.named_submodules()?.into_iter().filter(is_ignored).map(|submodule| submodule.path).collect())
    }

    pub fn clone_submodule(&self, repository: &Repository, git_dir: &Path) -> Result<()> {
        let (source, scratch) = (&repository.layout.git_dir, self.layout.git_dir.join("submodule-clone"));
        remove::tree(&scratch)?;
        self.git("clone --quiet --no-checkout --origin origin --")?.args([source, &scratch]).run(&[REF_HOOK])?;
        let made = scratch.join(".git");
        let layout = &Layout { top: scratch.clone(), git_dir: made.clone(), common_dir: made.clone() };
        let clone = Cli { layout, config: &OnceCell::new(), ..*self };

        // It is to look like a clone of the source's own remote, so that what counts as pushed there does here.
        let url = self.git("config --file")?.arg(source.join("config")).arg("remote.origin.url").answer(&[0, 1])?;
        if url.status == Some(0) {
            clone.git("remote remove origin")?.run(&[REF_HOOK])?;
            clone.fetch_copy(repository)?;
            clone.git("remote add origin --")?.arg(platform::argument(url.stdout.trim_ascii_end())).run(&[])?;
        }
        // Git LFS may be set up for that one repository.
        if source.join("lfs").exists() {
            let settings = self.git("config -z --file")?.arg(source.join("config"));
            let listed = settings.args(["--get-regexp", r"^filter\.lfs\.|^lfs\.storage$"]).answer(&[0, 1])?.stdout;
            for (key, value) in output::records(&listed).filter_map(|record| record.split_once_str("\n")) {
                clone.git("config --")?.args([key, value].map(platform::argument)).read()?;
            }
        }
        fs::create_dir_all(git_dir.with_file_name(""))
            .and_then(|()| platform::rename(made, git_dir))
            .cannot("create", git_dir)?;
        remove::tree(&scratch)
    }

    pub fn fetch_copy(&self, source: &Repository) -> Result<()> {
        let fetch = self.git("fetch --quiet --append --no-tags --no-recurse-submodules --update-shallow --")?;
        // That ref would arrive as a plain one, which never moves again, or be written through.
        let forget_default = || self.git("update-ref -d --no-deref refs/remotes/origin/HEAD")?.run(&[REF_HOOK]);
        forget_default()?;
        fetch.arg(&source.layout.git_dir).args(["HEAD", "+refs/remotes/*:refs/remotes/*"]).run(&[REF_HOOK])?;
        forget_default()?;
        // `git submodule update --remote` needs it.
        let there = Cli { layout: &source.layout, config: &OnceCell::new(), ..*self };
        let default = there.git("symbolic-ref --quiet refs/remotes/origin/HEAD")?.wherever_its_files_are();
        match default.answer(&[0, 1])?.stdout.trim_ascii_end() {
            [] => Ok(()),
            branch => {
                self.git("symbolic-ref refs/remotes/origin/HEAD")?.arg(platform::argument(branch)).run(&[REF_HOOK])
            }
        }
    }

    pub fn fetch_from(&self, source: &Repository, commit: Id) -> Result<()> {
        // An older protocol gives only the commits that a ref names.
        let words = "fetch --quiet --append --no-tags --no-recurse-submodules --update-shallow";
        let fetch = self.git_with("protocol.version=2", words)?.wherever_its_files_are();
        // The source's settings may name a working tree that is gone.
        let fetch = fetch.args(["--upload-pack=git --work-tree=. upload-pack", "--"]);
        fetch.arg(&source.layout.git_dir).arg(commit.to_string()).run(&[REF_HOOK])
    }

    pub fn fetch_commit(&self, commit: Id) -> Result<()> {
        // The address came with the repository, so git must not take it for the user's choice.
        let fetch =
            || self.git("fetch --quiet --no-recurse-submodules").map(|it| it.env("GIT_PROTOCOL_FROM_USER", "0"));
        fetch()?.run(&[REF_HOOK])?;
        if self.missing(ObjectKind::Commit, &[commit])?.is_empty() {
            return Ok(());
        }
        fetch()?.args(["origin", &commit.to_string()]).run(&[REF_HOOK])
    }

    pub fn init_submodule(&self, path: &RepoPath) -> Result<()> {
        self.git("--literal-pathspecs submodule --quiet init --")?.arg(platform::argument(path)).run(&[])
    }

    pub fn update_submodule(&self, path: &RepoPath, has_commit: bool) -> Result<()> {
        // Git would also fetch a commit that it has, if no ref reaches it.
        let command = self.git("--literal-pathspecs submodule --quiet update --force")?;
        command
            .args(has_commit.then_some("--no-fetch"))
            .arg("--")
            .arg(platform::argument(path))
            .run(&["post-checkout", REF_HOOK])
    }

    pub fn set_submodule_ref(&self, name: &str, commit: Id) -> Result<()> {
        self.git("update-ref")?.wherever_its_files_are().args([name, &commit.to_string()]).run(&[REF_HOOK])
    }

    pub fn detach_at(&self, commit: Id) -> Result<()> {
        let command = self.git("checkout --quiet --no-recurse-submodules --no-overwrite-ignore --detach")?;
        command.args([&commit.to_string(), "--"]).run(&["post-checkout", REF_HOOK])
    }

    pub fn folder_of_submodule(&self, git_dir: &Path) -> Result<Option<PathBuf>> {
        let setting = self.git("config -z --file")?.arg(git_dir.join("config")).arg("core.worktree").answer(&[0, 1])?;
        let folder = output::records(&setting.stdout).next();
        Ok(folder.map(|folder| paths::normalized(&git_dir.join(platform::from_bytes(folder)))))
    }
}
