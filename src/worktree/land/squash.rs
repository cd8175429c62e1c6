//! One commit for all of an item's: by the first one's author, and with credit to the others.

use std::borrow::Cow;

use bstr::ByteSlice;
use encoding_rs::Encoding;

use super::{plan::MergePlan, writer::Writer};
use crate::{
    error::Result,
    git::{Id, NewCommit, StoredCommit, Verify, names},
};

const CREDIT: &str = "Co-authored-by: ";

pub fn write(writer: &Writer<'_>, plan: &MergePlan, tree: Id) -> Result<Id> {
    let mut commits = plan.history(writer.repository)?;
    // A merge that brought the item up to date is nobody's work.
    if commits.iter().any(|commit| commit.parents.len() <= 1) {
        commits.retain(|commit| commit.parents.len() <= 1);
    }
    let authors: Vec<_> = commits.iter().map(|commit| decoded(commit, &commit.author)).collect();
    let messages: Vec<_> =
        commits.iter().map(|commit| names::clean_message(&decoded(commit, &commit.message))).collect();
    let (text, source) = plan.message.clone().map_or_else(|| (messages.join("\n"), "squash"), |it| (it, "message"));
    let people = authors.iter().map(|author| &**author).chain(messages.iter().flat_map(|message| credits(message)));
    let message = credited(names::clean_message(&text), &people.collect::<Vec<_>>());
    let plain = writer.commit(tree, plan.head.commit.as_slice(), message.as_bytes());
    let author = authors.first().map(|author| author.as_bytes());
    writer.write_with_hooks(NewCommit { author, ..plain }, source, Verify::WithHooks)
}

fn decoded<'a>(commit: &StoredCommit, text: &'a [u8]) -> Cow<'a, str> {
    match commit.encoding.as_ref().and_then(|label| Encoding::for_label(label.as_bytes())) {
        Some(encoding) => encoding.decode_without_bom_handling(text).0,
        None => text.to_str_lossy(),
    }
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
