//! The `Name <email> seconds +zone` of a commit or a reflog.

use jiff::{
    Timestamp,
    fmt::temporal::{Pieces, PiecesOffset},
    tz::{Offset, TimeZone},
};

use crate::{
    call::Environment,
    git::{
        config::identity::{self, Identity},
        native::{Attempt, decline},
    },
};

/// Git reads a smaller number as a date's digits, and refuses years from 2100 on.
const PLAIN_SECONDS: std::ops::Range<i64> = 100_000_000..4_102_358_400;

pub fn of(identity: &Identity, environment: &Environment) -> Attempt<String> {
    let (Some(name), Some(email)) = (&identity.name, &identity.email) else {
        decline!("a name that is not configured")
    };
    if !is_kept_as_it_is(name) || !is_kept_as_it_is(email) {
        decline!("the punctuation in an identity");
    }
    let variable = format!("GIT_{}_DATE", identity.role);
    let date = match environment.get(&variable).filter(|date| !date.is_empty()) {
        Some(date) => parse(date).filter(|(seconds, _)| PLAIN_SECONDS.contains(seconds)),
        None => now(environment),
    };
    let Some((seconds, offset)) = date else { decline!("the date in {variable}, or the zone in TZ") };
    let sign = if offset.is_negative() { '-' } else { '+' };
    let minutes = offset.seconds().abs() / 60;
    Ok(format!("{name} <{email}> {seconds} {sign}{:02}{:02}", minutes / 60, minutes % 60))
}

/// Another commit's line, if git would write it again as it is.
pub fn kept(line: &[u8]) -> Attempt<String> {
    match identity::parts(line).map(|parts| parts.map(String::from_utf8_lossy)) {
        Some([name, email, date])
            if !name.is_empty() && is_kept_as_it_is(&name) && is_kept_as_it_is(&email) && parse(&date).is_some() =>
        {
            Ok(format!("{name} <{email}> {date}"))
        }
        _ => decline!("the unusual author of a commit"),
    }
}

/// Git trims punctuation from the ends, and which marks depends on its version.
fn is_kept_as_it_is(text: &str) -> bool {
    let is_trimmed = |character: char| character <= ' ' || ".,:;\"\\'".contains(character);
    !text.starts_with(is_trimmed)
        && !text.ends_with(is_trimmed)
        && !text.contains(['<', '>', '\n', char::REPLACEMENT_CHARACTER])
}

fn now(environment: &Environment) -> Option<(i64, Offset)> {
    let zone = match environment.get("TZ") {
        None => TimeZone::system(),
        Some("" | "UTC") => TimeZone::UTC,
        Some(name) => TimeZone::get(name.trim_start_matches(':')).or_else(|_| TimeZone::posix(name)).ok()?,
    };
    let now = Timestamp::now();
    Some((now.as_second(), zone.to_offset(now)))
}

/// Git's own format, and ISO 8601 with an offset. Git knows many more.
fn parse(date: &str) -> Option<(i64, Offset)> {
    if let Some((seconds, zone)) = date.trim_start_matches('@').split_once(' ')
        && let Ok(seconds) = seconds.parse()
    {
        let digits = zone
            .parse::<i32>()
            .ok()
            .filter(|digits| zone.len() == 5 && zone.starts_with(['+', '-']) && digits.abs() % 100 < 60)?;
        return Some((seconds, Offset::from_seconds((digits / 100 * 60 + digits % 100) * 60).ok()?));
    }
    let pieces = Pieces::parse(date).ok().filter(|_| date.get(4..5) == Some("-") && date.get(16..17) == Some(":"))?;
    let offset = pieces.offset().as_ref().map(PiecesOffset::to_numeric_offset)?;
    Some((offset.to_timestamp(pieces.date().to_datetime(pieces.time()?)).ok()?.as_second(), offset))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_date_that_git_reads_the_same_way_is_taken() {
        let read = |date| parse(date).map(|(seconds, offset)| (seconds, offset.seconds()));
        assert_eq!(read("@1767323045 -0330"), Some((1_767_323_045, -12_600)));
        assert_eq!(read("2026-01-02T04:04:05+01:00"), Some((1_767_323_045, 3600)));
        assert_eq!([read("2026-01-02T03:04:05"), read("1767323045 +0175"), read("yesterday")], [None; 3]);
    }
}
