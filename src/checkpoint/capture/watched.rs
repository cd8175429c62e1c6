//! Capturing a watched workspace: a plain folder in which nothing has happened is taken from the last capture.
//!
//! A restore never goes by a watch.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use super::{
    ignored::RuleFiles,
    intake::{Contents, Intake},
    scope::Scope,
    store::Store,
    survey::{Survey, Unchanged, Watching},
    surveyed::SurveyedFolder,
};
use crate::{
    call::log,
    error::Result,
    fs::{
        cache::Cache,
        watch::{Changes, Mark, Watch},
    },
    git::ignore,
};

/// For all workspaces together.
const MOST_BYTES: u64 = 64 << 20;
const MOST_WORKSPACES: usize = 64;

/// A workspace's last survey, and all that it went by.
struct LastSurvey {
    mark: Mark,
    top: Arc<SurveyedFolder>,
    rule_files: RuleFiles,
    max_file_bytes: u64,
}

fn last_surveys() -> MutexGuard<'static, Cache<Arc<LastSurvey>>> {
    static SURVEYS: Mutex<Cache<Arc<LastSurvey>>> = Mutex::new(Cache::new(MOST_WORKSPACES, MOST_BYTES));
    SURVEYS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Takes the workspace's files into the store.
pub fn survey(scope: &Scope, store: &Store, watch: Option<&Watch>) -> Result<Survey> {
    let intake = &Intake::new(scope, store, Contents::Store)?;
    let Some(watch) = watch else { return Survey::take(scope, intake, None) };
    let last = last_surveys().get(scope.workspace).filter(|last| {
        last.rule_files == scope.rule_files
            && last.max_file_bytes == scope.max_file_bytes
            && intake.has_stored_all_of(last.top.tree)
    });
    let Some((mark, changes)) = watch.changes_since(last.as_ref().map(|last| last.mark)) else {
        return Survey::take(scope, intake, None);
    };
    let unchanged = last.zip(changes).map(|(last, changes)| Unchanged { top: last.top.clone(), but: widened(changes) });
    let survey = Survey::take(scope, intake, Some(Watching { watch, unchanged: unchanged.as_ref() }))?;
    if unchanged.is_some() {
        if !watch.vouches_for(mark) {
            return Survey::take(scope, intake, None);
        }
        log!(scope.call, "the watch says what has changed");
    }
    let last = LastSurvey {
        mark,
        top: survey.top.clone(),
        rule_files: scope.rule_files.clone(),
        max_file_bytes: scope.max_file_bytes,
    };
    last_surveys().put(scope.workspace, last.into(), survey.top.size_in_memory());
    Ok(survey)
}

/// A changed file of ignore rules bears on all of its folder.
fn widened(mut changes: Changes) -> Changes {
    let rule_files = changes.paths().filter(|path| path.name().eq_ignore_ascii_case(ignore::FILE));
    let folders: Vec<_> = rule_files.map(|file| file.parent().to_owned()).collect();
    folders.iter().for_each(|folder| changes.add(folder));
    changes
}
