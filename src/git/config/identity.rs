//! Who a commit is by. Git's guess from the host's name does not count as an identity.

use std::ffi::OsString;

use bstr::ByteSlice;

use super::Config;
use crate::{call::Environment, fs::platform};

#[derive(Clone, Debug)]
pub struct Identity {
    /// `AUTHOR` or `COMMITTER`, as in git's variables.
    pub(in crate::git) role: &'static str,
    pub(in crate::git) name: Option<String>,
    pub(in crate::git) email: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Identities {
    pub(in crate::git) author: Identity,
    pub(in crate::git) committer: Identity,
}

impl Identities {
    pub fn configured(config: &Config, environment: &Environment) -> Self {
        let of = |role: &'static str| {
            let field = |field: &str| {
                let variable = environment.get(&format!("GIT_{role}_{}", field.to_uppercase()));
                let for_role =
                    config.get(&format!("{}.{field}", role.to_lowercase())).filter(|value| !value.is_empty());
                variable.or(for_role).or_else(|| config.get(&format!("user.{field}")))
            };
            let ambient =
                environment.get("EMAIL").filter(|email| !email.is_empty() && !config.is_true("user.useconfigonly"));
            let name = field("name").filter(|name| !name.is_empty());
            Identity { role, name: name.map(str::to_owned), email: field("email").or(ambient).map(str::to_owned) }
        };
        Self { author: of("AUTHOR"), committer: of("COMMITTER") }
    }

    /// The configured ones where they are whole, and otherwise this name and address. Git's variables still win.
    pub fn configured_or(config: &Config, environment: &Environment, (name, email): (&str, &str)) -> Self {
        let Self { author, committer } = Self::configured(config, environment);
        let whole = |identity: Identity| {
            if identity.name.is_some() && identity.email.is_some() {
                return identity;
            }
            let variable = |field| environment.get(&format!("GIT_{}_{field}", identity.role)).map(str::to_owned);
            Identity { name: variable("NAME").filter(|name| !name.is_empty()), email: variable("EMAIL"), ..identity }
        };
        Self { author: whole(author), committer: whole(committer) }.completed_by(name, email)
    }

    /// Fills in whatever is missing.
    pub(in crate::git) fn completed_by(mut self, name: &str, email: &str) -> Self {
        for identity in [&mut self.author, &mut self.committer] {
            identity.name.get_or_insert_with(|| name.to_owned());
            identity.email.get_or_insert_with(|| email.to_owned());
        }
        self
    }

    /// The line that `git merge --signoff` adds.
    pub fn sign_off(&self) -> String {
        let Identity { name, email, .. } = &self.committer;
        format!("Signed-off-by: {} <{}>\n", name.as_deref().unwrap_or_default(), email.as_deref().unwrap_or_default())
    }

    /// Whether a commit's author line has the author's address.
    pub fn is_author(&self, line: &[u8]) -> bool {
        parts(line).zip(self.author.email.as_ref()).is_some_and(|([_, email, _], own)| email == own.as_bytes())
    }

    /// With an address, git can take the name from the user's account.
    pub fn are_known(&self) -> bool {
        self.author.email.is_some() && self.committer.email.is_some()
    }
}

/// The name, the address and the date of a commit's `Name <email> seconds +zone`.
pub(in crate::git) fn parts(line: &[u8]) -> Option<[&[u8]; 3]> {
    let (name, rest) = line.split_once_str("<")?;
    let (email, date) = rest.split_once_str(">")?;
    Some([name.trim_ascii(), email, date.trim_ascii()])
}

/// The variables by which git is told of such an author, and by which it tells a hook.
pub(in crate::git) fn author_variables(line: &[u8]) -> impl Iterator<Item = (&'static str, OsString)> + use<> {
    let values = parts(line).map(|[name, email, date]| [name.to_vec(), email.to_vec(), [b"@", date].concat()]);
    let values = values.into_iter().flatten().map(|value| platform::argument(&value));
    ["GIT_AUTHOR_NAME", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_DATE"].into_iter().zip(values)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn author(settings: &[(&str, &str)], variables: &str) -> String {
        let chosen = Identities::configured_or(&Config::of(settings), &Environment::parse(variables), ("Bot", "bot@x"));
        format!("{} {}", chosen.author.name.unwrap(), chosen.author.email.unwrap())
    }

    #[test]
    fn half_an_identity_is_never_mixed_with_the_fallback() {
        assert_eq!(author(&[("user.name", "Half")], ""), "Bot bot@x");
        assert_eq!(author(&[("user.email", "half@x")], ""), "Bot bot@x");
        assert_eq!(author(&[("user.name", "Whole")], "EMAIL=whole@x"), "Whole whole@x");
        assert_eq!(author(&[], "GIT_AUTHOR_NAME=Asked"), "Asked bot@x");
    }
}
