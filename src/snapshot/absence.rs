//! PilotSwarm starts a session afresh when the message of a failed hydrate holds certain words. A port, a hash, a name
//! or a server's reply can hold them by chance.

use std::sync::LazyLock;

use regex_lite::Regex;

use crate::error::{Code, Error};

/// Puts an underscore into those words, unless the snapshot is absent.
pub fn without_words_of_absence(error: Error) -> Error {
    static WORDS: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("(?i)40(?:40)*4|BlobNotFound|blob does not exist|Session archive not found")
            .expect("the pattern is valid")
    });
    let message = error.to_string();
    if error.code == Code::SnapshotNotFound || !WORDS.is_match(&message) {
        return error;
    }
    let broken_up = WORDS.replace_all(&message, |found: &regex_lite::Captures| match &found[0] {
        digits if digits.starts_with('4') => digits.replace("40", "40_"),
        words => format!("{}_{}", &words[..4], &words[4..]),
    });
    Error::new(error.code, broken_up)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::error::error;

    #[test]
    fn only_an_absent_snapshot_keeps_the_words() {
        let outage = error!(StoreUnavailable, "Cannot reach host:40404").caused_by("BlobNotFound");
        assert_eq!(without_words_of_absence(outage).to_string(), "Cannot reach host:40_40_4: Blob_NotFound");
        let absent = error!(SnapshotNotFound, "Session archive not found: s404");
        assert_eq!(without_words_of_absence(absent).to_string(), "Session archive not found: s404");
    }
}
