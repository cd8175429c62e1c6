//! Comparing and merging lines, with git's own xdiff library.
//!
//! Libgit2 holds that library, but has no flag for the histogram algorithm, with which git merges. So xdiff is called
//! directly, as its headers in libgit2-sys declare it. `Cargo.toml` pins that crate, since the layouts below are
//! private to it.
//!
//! Xdiff has changed between gits. Where the older and the newer would give different results, this declines.
#![expect(unsafe_code, reason = "xdiff has no safe binding")]

use std::{
    ffi::{c_char, c_int, c_long, c_ulong, c_void},
    ops::Range,
    ptr, slice,
};

use crate::git::{
    config::Config,
    native::{Attempt, decline},
    objects::init_libgit2,
};

const INDENT_HEURISTIC: c_ulong = 1 << 23;
const LEVEL_ZEALOUS: c_int = 2;
/// Myers' algorithm takes no short cut while it has fewer lines than this to add and remove.
const EXACT_BELOW: usize = 256;

/// The values are xdiff's flags.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Algorithm {
    Myers = 0,
    Minimal = 1,
    Patience = 1 << 14,
    Histogram = 1 << 15,
}

impl Algorithm {
    /// From `diff.algorithm`.
    pub fn chosen(config: &Config) -> Attempt<Option<Self>> {
        let Some(name) = config.get("diff.algorithm") else { return Ok(None) };
        Ok(Some(match &*name.to_ascii_lowercase() {
            "myers" | "default" => Self::Myers,
            "minimal" => Self::Minimal,
            "patience" => Self::Patience,
            "histogram" => Self::Histogram,
            _ => decline!("the setting diff.algorithm"),
        }))
    }
}

/// Lines that give way to others, counted from 0.
#[derive(Debug, PartialEq, Eq)]
pub struct Edit {
    pub old: Range<usize>,
    pub new: Range<usize>,
}

/// `mmfile_t` and `mmbuffer_t`.
#[repr(C)]
struct Text {
    start: *mut c_char,
    length: c_long,
}

impl Text {
    fn of(bytes: &[u8]) -> Self {
        Self { start: bytes.as_ptr().cast_mut().cast(), length: bytes.len() as c_long }
    }
}

/// `xpparam_t`.
#[repr(C)]
struct Parameters {
    flags: c_ulong,
    /// The lists of patterns to ignore and of anchors: a pointer and a length each, all zero.
    unused_lists: [usize; 4],
}

/// `xmparam_t`.
#[repr(C)]
struct MergeParameters {
    diff: Parameters,
    marker_size: c_int,
    level: c_int,
    favor: c_int,
    style: c_int,
    labels: [*const c_char; 3],
}

/// `xdfile_t`, which only xdiff looks into. Two of them are an `xdfenv_t`.
#[repr(C)]
#[derive(Default)]
struct Lines([usize; 7]);

/// `xdchange_t`.
#[repr(C)]
struct Script {
    next: *mut Script,
    starts: [c_long; 2],
    lengths: [c_long; 2],
    is_ignored: c_int,
}

unsafe extern "C" {
    fn xdl_do_diff(old: *const Text, new: *const Text, with: *const Parameters, both: *mut [Lines; 2]) -> c_int;
    fn xdl_change_compact(one: *mut Lines, other: *mut Lines, flags: c_long) -> c_int;
    fn xdl_build_script(both: *mut [Lines; 2], script: *mut *mut Script) -> c_int;
    fn xdl_free_script(script: *mut Script);
    fn xdl_free_env(both: *mut [Lines; 2]);
    fn xdl_merge(
        base: *const Text,
        ours: *const Text,
        theirs: *const Text,
        with: *const MergeParameters,
        result: *mut Text,
    ) -> c_int;
    fn free(pointer: *mut c_void);
}

/// The steps of `xdl_diff`. `tidying` are the flags for the step that slides the edits into place.
fn script(old: &[u8], new: &[u8], algorithm: Algorithm, tidying: c_ulong) -> Attempt<Vec<Edit>> {
    let with = Parameters { flags: algorithm as c_ulong, unused_lists: [0; 4] };
    let mut both = <[Lines; 2]>::default();
    let mut first = ptr::null_mut();
    let mut edits = Vec::new();
    // Xdiff allocates through libgit2.
    init_libgit2();
    // SAFETY: the texts outlive the calls, which only read them. `xdl_do_diff` fills `both`, or frees it and fails.
    // The script is a list that ends in null, and is copied before it is freed.
    let is_done = unsafe {
        let both = &raw mut both;
        let tidying = tidying as c_long;
        let (one, other) = (&raw mut (*both)[0], &raw mut (*both)[1]);
        xdl_do_diff(&Text::of(old), &Text::of(new), &with, both) >= 0 && {
            let is_built = xdl_change_compact(one, other, tidying) >= 0
                && xdl_change_compact(other, one, tidying) >= 0
                && xdl_build_script(both, &mut first) >= 0;
            for Script { starts, lengths, .. } in std::iter::successors(first.as_ref(), |edit| edit.next.as_ref()) {
                let [old, new] = [0, 1].map(|side| starts[side] as usize..(starts[side] + lengths[side]) as usize);
                edits.push(Edit { old, new });
            }
            xdl_free_script(first);
            xdl_free_env(both);
            is_built
        }
    };
    if is_done { Ok(edits) } else { decline!("a file that could not be compared in memory") }
}

fn in_every_git(old: &[u8], new: &[u8], algorithm: Algorithm, heuristic: c_ulong) -> Attempt<Vec<Edit>> {
    let newer = script(old, new, algorithm, algorithm as c_ulong | heuristic)?;
    let count = |side: fn(&Edit) -> usize| newer.iter().map(side).sum::<usize>();
    let (removed, added) = (count(|edit| edit.old.len()), count(|edit| edit.new.len()));
    let is_same = match algorithm {
        Algorithm::Myers | Algorithm::Patience => true,
        // Newer gits compare once more the edits that have slid together.
        Algorithm::Histogram => newer == script(old, new, algorithm, heuristic)?,
        // Older gits first set frequent lines aside, as for Myers.
        Algorithm::Minimal => {
            (removed.min(added) == 0 || removed + added < EXACT_BELOW)
                && newer == script(old, new, Algorithm::Myers, heuristic)?
        }
    };
    if is_same { Ok(newer) } else { decline!("lines that one git matches otherwise than another") }
}

/// As `git diff` finds them.
pub fn edits(old: &[u8], new: &[u8], config: &Config) -> Attempt<Vec<Edit>> {
    in_every_git(old, new, Algorithm::chosen(config)?.unwrap_or(Algorithm::Myers), INDENT_HEURISTIC)
}

/// Takes the base, ours and theirs. `None` for a conflict.
pub fn merge(texts: &[Vec<u8>; 3], config: &Config) -> Attempt<Option<Vec<u8>>> {
    // The style of markers changes what counts as a conflict.
    let style = match config.get("merge.conflictstyle") {
        None | Some("merge") => 0,
        Some("diff3") => 1,
        Some("zdiff3") => 2,
        Some(_) => decline!("the setting merge.conflictStyle"),
    };
    let merged = merge_by(texts, Algorithm::Histogram, style)?;
    // Only newer gits merge by the chosen algorithm.
    if let Some(chosen) = Algorithm::chosen(config)?.filter(|chosen| *chosen != Algorithm::Histogram)
        && merge_by(texts, chosen, style)? != merged
    {
        decline!("a merge whose result depends on the setting diff.algorithm");
    }
    Ok(merged)
}

/// Declines unless the gits that match the lines of a side differently come to the same merge. They do if they agree on
/// all that the other side's edits touch.
fn allow_matching([base, ours, theirs]: &[Vec<u8>; 3], algorithm: Algorithm) -> Attempt<()> {
    if algorithm != Algorithm::Histogram {
        return [ours, theirs].into_iter().try_for_each(|side| in_every_git(base, side, algorithm, 0).map(drop));
    }
    let scripts = |side: &[u8]| -> Attempt<_> {
        Ok([script(base, side, algorithm, algorithm as c_ulong)?, script(base, side, algorithm, 0)?])
    };
    let (ours, theirs) = (scripts(ours)?, scripts(theirs)?);
    for ([newer, older], others) in [(&ours, &theirs), (&theirs, &ours)] {
        if others.iter().flatten().any(|other| around(newer, &other.old) != around(older, &other.old)) {
            decline!("lines that one git matches otherwise than another");
        }
    }
    Ok(())
}

/// How far the edits before these old lines have shifted them, and the edits that overlap or adjoin them.
fn around<'a>(edits: &'a [Edit], lines: &Range<usize>) -> (isize, &'a [Edit]) {
    let (before, rest) = edits.split_at(edits.partition_point(|edit| edit.old.end < lines.start));
    let shift = before.last().map_or(0, |edit| edit.new.end as isize - edit.old.end as isize);
    (shift, &rest[..rest.partition_point(|edit| edit.old.start <= lines.end)])
}

fn merge_by(texts: &[Vec<u8>; 3], algorithm: Algorithm, style: c_int) -> Attempt<Option<Vec<u8>>> {
    allow_matching(texts, algorithm)?;
    let [base, ours, theirs] = texts;
    let diff = Parameters { flags: algorithm as c_ulong, unused_lists: [0; 4] };
    let with =
        MergeParameters { diff, marker_size: 0, level: LEVEL_ZEALOUS, favor: 0, style, labels: [ptr::null(); 3] };
    let mut result = Text { start: ptr::null_mut(), length: 0 };
    // SAFETY: the inputs outlive the call, which only reads them. The result is null or `length` bytes from `malloc`,
    // which are copied before they are freed.
    let (conflicts, merged) = unsafe {
        let conflicts = xdl_merge(&Text::of(base), &Text::of(ours), &Text::of(theirs), &with, &mut result);
        let is_filled = conflicts == 0 && !result.start.is_null();
        let merged = if is_filled {
            slice::from_raw_parts(result.start.cast(), result.length as usize).to_vec()
        } else {
            Vec::new()
        };
        free(result.start.cast());
        (conflicts, merged)
    };
    if conflicts < 0 {
        decline!("a file that could not be merged in memory");
    }
    Ok((conflicts == 0).then_some(merged))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merged(texts: [&str; 3]) -> Option<String> {
        let merged = merge(&texts.map(|text| text.as_bytes().to_vec()), &Config::default());
        merged.unwrap().map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn distant_edits_merge_and_neighbouring_ones_conflict() {
        assert_eq!(merged(["a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n"]).as_deref(), Some("A\nb\nC\n"));
        assert_eq!(merged(["a\nb\n", "A\nb\n", "a\nB\n"]), None);
    }

    #[test]
    fn an_edit_names_the_lines_of_both_sides() {
        let found = edits(b"a\nb\nc\n", b"a\nB\nB\nc\nd\n", &Config::default()).unwrap();
        assert_eq!(found, [Edit { old: 1..2, new: 1..3 }, Edit { old: 3..3, new: 4..5 }]);
    }
}
