//! The three-way merge of one file's lines.
//!
//! Git merges with the histogram algorithm. Libgit2 holds git's own xdiff library but has no flag for that algorithm,
//! and its default sometimes merges differently. So xdiff is called directly, as `xdiff.h` in libgit2-sys declares it.
//! `Cargo.toml` pins that crate, since the layout below is private to it.
#![expect(unsafe_code, reason = "xdiff has no safe binding")]

use std::{
    ffi::{c_char, c_int, c_long, c_ulong, c_void},
    ptr, slice,
};

use super::{Attempt, decline, init_libgit2};

const HISTOGRAM_DIFF: c_ulong = 1 << 15;
const LEVEL_ZEALOUS: c_int = 2;

/// `mmfile_t` and `mmbuffer_t`.
#[repr(C)]
struct Text {
    start: *mut c_char,
    length: c_long,
}

/// `xmparam_t`, with its leading `xpparam_t` spelled out.
#[repr(C)]
struct Parameters {
    flags: c_ulong,
    /// The lists of patterns to ignore and of anchors: a pointer and a length each, all zero.
    unused_lists: [usize; 4],
    marker_size: c_int,
    level: c_int,
    favor: c_int,
    style: c_int,
    labels: [*const c_char; 3],
}

unsafe extern "C" {
    fn xdl_merge(
        base: *const Text,
        ours: *const Text,
        theirs: *const Text,
        with: *const Parameters,
        result: *mut Text,
    ) -> c_int;
    fn free(pointer: *mut c_void);
}

/// Takes the base, ours and theirs. `None` for a conflict. The style of markers changes what counts as one.
pub fn merge(texts: &[Vec<u8>; 3], conflict_style: Option<&str>) -> Attempt<Option<Vec<u8>>> {
    let style = match conflict_style {
        None | Some("merge") => 0,
        Some("diff3") => 1,
        Some("zdiff3") => 2,
        Some(_) => decline!("the setting merge.conflictStyle"),
    };
    let with = Parameters {
        flags: HISTOGRAM_DIFF,
        unused_lists: [0; 4],
        marker_size: 0,
        level: LEVEL_ZEALOUS,
        favor: 0,
        style,
        labels: [ptr::null(); 3],
    };
    let [base, ours, theirs] =
        texts.each_ref().map(|text| Text { start: text.as_ptr().cast_mut().cast(), length: text.len() as c_long });
    let mut result = Text { start: ptr::null_mut(), length: 0 };
    // Xdiff allocates through libgit2.
    init_libgit2();
    // SAFETY: the inputs outlive the call, which only reads them. The result is null or `length` bytes from `malloc`,
    // which are copied before they are freed.
    let (conflicts, merged) = unsafe {
        let conflicts = xdl_merge(&base, &ours, &theirs, &with, &mut result);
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
        merge(&texts.map(|text| text.as_bytes().to_vec()), None).unwrap().map(|text| String::from_utf8(text).unwrap())
    }

    #[test]
    fn distant_edits_merge_and_neighbouring_ones_conflict() {
        assert_eq!(merged(["a\nb\nc\n", "A\nb\nc\n", "a\nb\nC\n"]).as_deref(), Some("A\nb\nC\n"));
        assert_eq!(merged(["a\nb\n", "A\nb\n", "a\nB\n"]), None);
    }
}
