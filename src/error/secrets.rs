//! Takes secrets out of a text that is about to be shown. It may quote git, a hook, a server or a caller's argument.

use std::{borrow::Cow, sync::LazyLock};

use regex_lite::{Captures, Regex};

/// What stands before a URL's host. A password may hold a slash or an `@`, but digits and a slash are a port and a path.
/// A URL that was taken for a path has lost one of its slashes.
const USER: &str = r#"([A-Za-z][A-Za-z0-9+.-]+:/)(/?[^\s/:@'"]+:\d*[^\s\d/][^\s'"]*@|/[^\s/?#'"]*@)"#;
/// A part of a query or of a connection string, or a variable, whose name ends in one of these words.
const SETTING: &str = concat!(
    r"(?i)((?:\bsig|signature|credential|password|passwd|\bpwd|secret|token|(?:account|access|api|secret)[_-]?key)(?:=|\x22: ?))",
    r#"('(?:\\.|[^'\\\n])*'|"[^"\n]*"|[^\s&;'"]+)"#,
);
const HEADER: &str = r#"(?i)(authorization: *)[^\r\n'"]+"#;

/// A URL loses its user and password, as in git's own messages, and still works where a credential helper has them.
pub fn without_secrets(text: &str) -> Cow<'_, str> {
    static PATTERNS: LazyLock<[Regex; 3]> =
        LazyLock::new(|| [USER, SETTING, HEADER].map(|it| Regex::new(it).expect("the patterns are tested")));
    let may_have_header = || text.contains("uthorization:") || text.contains("AUTHORIZATION:");
    if !text.contains(['@', '=']) && !text.contains("\":") && !may_have_header() {
        return text.into();
    }
    let [user, setting, header] = &*PATTERNS;
    let text = user.replace_all(text, |found: &Captures| {
        let (scheme, user) = (&found[1], &found[2]);
        // The name of an account that signs in with a key is no secret, and is needed.
        let is_account = scheme.contains("ssh") && !user.contains(':');
        if is_account { found[0].to_owned() } else { format!("{scheme}/") }
    });
    let text = setting.replace_all(&text, "${1}***");
    header.replace_all(&text, "${1}***").into_owned().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_kind_of_secret_goes() {
        for (text, shown) in [
            ("fetch https://ci:word@host/a.git main", "fetch https://host/a.git main"),
            ("'https://word@host/a.git/': 403", "'https://host/a.git/': 403"),
            ("postgres://me:w@r/d@host/db", "postgres://host/db"),
            ("https://me:wo/rd@host/a", "https://host/a"),
            ("/home/postgres:/me:word@host/db", "/home/postgres://host/db"),
            ("ssh://me:word@host/a", "ssh://host/a"),
            ("https://host/a?sv=1&sig=word%3D&sp=r", "https://host/a?sv=1&sig=***&sp=r"),
            ("X-Amz-Signature=word&X-Amz-Security-Token=word", "X-Amz-Signature=***&X-Amz-Security-Token=***"),
            ("AccountName=me;AccountKey=wo/rd==;Suffix=a", "AccountName=me;AccountKey=***;Suffix=a"),
            ("host=a password='two words' user=me", "host=a password=*** user=me"),
            (r#"{"api_key": "word", "a": 1}"#, r#"{"api_key": ***, "a": 1}"#),
            ("AWS_SECRET_ACCESS_KEY=word", "AWS_SECRET_ACCESS_KEY=***"),
            ("> Authorization: Bearer word\nnext", "> Authorization: ***\nnext"),
        ] {
            assert_eq!(without_secrets(text), shown);
        }
    }

    #[test]
    fn what_only_looks_like_one_stays() {
        for text in [
            "ssh://git@host/a.git and git@host:a.git",
            "https://host:8443/@scope/name and https://host/@scope/name",
            "C:/modules/@scope/a, me@example.com, turnKey=t1, core.hooksPath=hooks",
        ] {
            assert_eq!(without_secrets(text), text);
        }
    }
}
