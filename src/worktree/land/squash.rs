//! One commit for all of an item's: by the first one's author, and with credit to the others.

use super::{floor::Floor, plan::MergePlan, writer::Writer};
use crate::{
    error::Result,
    git::{Id, NewCommit, Repository, StoredCommit, Verify, names},
    worktree::{commit::conflicts::EVICTION_MESSAGE, own::forks},
};

const CREDIT: &str = "Co-authored-by: ";

pub fn write(writer: &Writer<'_>, plan: &MergePlan, floor: Floor, tree: Id) -> Result<Id> {
    let commits = credited_commits(writer.repository, plan, floor)?;
    let authors: Vec<_> = commits.iter().map(|commit| commit.decoded(&commit.author)).collect();
    let messages: Vec<_> =
        commits.iter().map(|commit| names::clean_message(&commit.decoded(&commit.message))).collect();
    let (text, source) = match &plan.message {
        Some(chosen) => (chosen.clone(), "message"),
        None if messages.is_empty() => (format!("Squash branch '{}'", plan.branch), "squash"),
        None => (messages.join("\n"), "squash"),
    };
    let people = authors.iter().map(|author| &**author).chain(messages.iter().flat_map(|message| credits(message)));
    let message = credited(names::clean_message(&text), &people.collect::<Vec<_>>());
    let parents = floor.write(writer)?;
    let plain = writer.commit(tree, &parents, message.as_bytes());
    let author = authors.first().map(|author| author.as_bytes());
    writer.write_with_hooks(NewCommit { author, ..plain }, source, Verify::WithHooks)
}

/// The item's own commits come first, and then those that it was started on. A sync and an eviction are nobody's work.
fn credited_commits(repository: &Repository, plan: &MergePlan, floor: Floor) -> Result<Vec<StoredCommit>> {
    let own = forks::past_others(repository, &plan.branch, plan.range(repository)?)?;
    let mut commits = floor.above(repository, plan)?;
    commits.retain(|commit| commit.parents.len() <= 1 && !commit.message.starts_with(EVICTION_MESSAGE.as_bytes()));
    commits.sort_by_key(|commit| !own.contains(&commit.id));
    let ids: Vec<_> = commits.iter().map(|commit| commit.id).collect();
    repository.read_commits(&ids)
}

/// `Name <address>`, and the address in lower case, which is what tells one person from another.
fn person(line: &str) -> Option<(&str, String)> {
    let person = &line[..=line.rfind('>')?];
    Some((person, person[person.rfind('<')?..].to_lowercase()))
}

/// Of a clean message. Git reads them only in the last paragraph, and never in the subject.
fn trailers(message: &str) -> Option<&str> {
    let is_trailer = |line: &str| {
        let key = line.split_once(": ").map(|(key, _)| key);
        key.is_some_and(|key| !key.is_empty() && key.chars().all(|it| it.is_ascii_alphanumeric() || it == '-'))
    };
    message.rsplit_once("\n\n").map(|(_, last)| last).filter(|last| last.lines().all(is_trailer))
}

/// Those whom a clean message credits.
fn credits(message: &str) -> impl Iterator<Item = &str> {
    let pairs = trailers(message).unwrap_or_default().lines().filter_map(|line| line.split_at_checked(CREDIT.len()));
    pairs.filter(|(key, _)| key.eq_ignore_ascii_case(CREDIT)).map(|(_, person)| person)
}

/// Ends a clean message with a trailer for each of `people` but the first, who is the author.
fn credited(mut message: String, people: &[&str]) -> String {
    let named = credits(&message).chain(people.first().copied());
    let mut known: Vec<_> = named.filter_map(person).map(|(_, address)| address).collect();
    let mut gap = if trailers(&message).is_some() { "" } else { "\n" };
    for (person, address) in people.iter().copied().filter_map(person) {
        if !known.contains(&address) {
            message += &format!("{}{CREDIT}{person}\n", std::mem::take(&mut gap));
            known.push(address);
        }
    }
    message
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_further_author_is_credited_once_among_the_trailers() {
        let authors = ["A <a@x> 1 +0000", "B <b@x> 2 +0000", "a <A@x> 3 +0000", "B <b@x> 4 +0000"];
        let credited = |message: &str| credited(message.to_owned(), &authors);
        assert_eq!(credited("fix: it\n"), "fix: it\n\nCo-authored-by: B <b@x>\n");
        assert_eq!(credited("Fix\n\nRefs: 1\n"), "Fix\n\nRefs: 1\nCo-authored-by: B <b@x>\n");
        assert_eq!(credited("Fix\n\nco-authored-by: Bea <B@x>\n"), "Fix\n\nco-authored-by: Bea <B@x>\n");
    }
}
