//! What is fixed when a git is built. Each executable is asked once.

use std::{
    cell::OnceCell,
    path::PathBuf,
    sync::{Mutex, PoisonError},
};

use super::{Cli, find_git, output};
use crate::{
    call::Call,
    error::Result,
    fs::{platform, stamp::Stamp},
    git::layout::Layout,
};

/// The executable as it was when it was asked, and the command.
type Question = (Option<(PathBuf, Stamp)>, &'static str);

static ANSWERS: Mutex<Vec<(Question, Vec<u8>)>> = Mutex::new(Vec::new());

impl Cli<'_> {
    /// For a question that comes up while the settings are read. `None` without git, or if it fails.
    pub fn ask<T>(layout: &Layout, call: &Call, question: impl FnOnce(&Cli<'_>) -> Result<T>) -> Option<T> {
        question(&Cli { layout, call, needed_for: "its settings", held: None, config: &OnceCell::new() }).ok()
    }

    fn ask_once(&self, words: &'static str) -> Result<Vec<u8>> {
        let stamped = |program: PathBuf| program.metadata().ok().map(|found| (program, Stamp::of(&found)));
        let question = (find_git(self.call.environment()).and_then(stamped), words);
        let answers = || ANSWERS.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, answer)) = answers().iter().find(|(asked, _)| *asked == question) {
            return Ok(answer.clone());
        }
        let answer = self.git(words)?.answer(&[0, super::USAGE])?.stdout;
        answers().push((question, answer.clone()));
        Ok(answer)
    }

    pub fn is_at_least(&self, version: [u32; 2]) -> Result<bool> {
        let text = output::text(&self.ask_once("version")?);
        Ok(text.split([' ', '.']).filter_map(|word| word.parse::<u32>().ok()).ge(version))
    }

    /// `question` is `var GIT_CONFIG_SYSTEM` or `var GIT_ATTR_SYSTEM`. `None` before git 2.42.
    pub fn system_file(&self, question: &'static str) -> Result<Option<PathBuf>> {
        let answer = self.ask_once(question)?;
        Ok((!answer.is_empty()).then(|| platform::from_bytes(answer.trim_ascii_end()).into_owned()))
    }
}
