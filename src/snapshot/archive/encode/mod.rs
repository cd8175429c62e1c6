//! A brotli encoder (RFC 7932) for segments: pieces of a stream that can follow any other.
//!
//! A general encoder spends most of a commit's time on choices that gain little here. This one finds matches in one pass,
//! and gives each meta-block one prefix code of each kind. It uses neither the built-in dictionary nor a distance from
//! before the meta-block, so nothing depends on a segment's place in the stream.

mod bits;
mod matcher;
mod meta_block;
mod prefix_code;
#[cfg(test)]
mod tests;

use bits::Bits;
use matcher::Matcher;

use super::index::WINDOW_BITS;
use crate::{call::Call, error::Result};

/// Shorter ones follow the content more closely, but each has its own codes.
const META_BLOCK: usize = 128 << 10;

/// Compresses `input` but for its first `context` bytes, which must be the ones before it in the stream.
pub fn segment(call: &Call, input: &[u8], context: usize) -> Result<Vec<u8>> {
    let (mut matcher, mut bits) = (Matcher::new(input, context), Bits::default());
    for start in (context..input.len()).step_by(META_BLOCK) {
        call.check()?;
        let block = start..input.len().min(start + META_BLOCK);
        meta_block::write(&mut bits, &input[block.clone()], &matcher.commands(block));
    }
    meta_block::pad(&mut bits);
    Ok(bits.into_bytes())
}
