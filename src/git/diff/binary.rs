//! Git's binary form of a patch: each whole content, compressed and in base 85.

use std::io::Write;

use flate2::{Compression, write::ZlibEncoder};

use crate::{
    call::Call,
    error::{Result, error},
    fs::body::Body,
};

const BASE_85: &[u8; 85] = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz!#$%&()*+-;<=>?@^_`{|}~";
/// A line of a binary patch begins with the letter for its count of bytes.
const LINE_LENGTHS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

pub fn write(call: &Call, [before, after]: [&[u8]; 2], out: &mut Vec<u8>) -> Result<()> {
    out.extend(b"GIT binary patch\n");
    write_literal(call, after, out)?;
    // The old content lets the patch be applied in reverse.
    write_literal(call, before, out)
}

fn write_literal(call: &Call, content: &[u8], out: &mut Vec<u8>) -> Result<()> {
    let failed = |cause| error!(Io, "Cannot compress a file for its patch").caused_by(cause);
    let mut encoder = ZlibEncoder::new(Vec::new(), Compression::fast());
    Body::of(content).read(call, &mut |piece| encoder.write_all(piece).map_err(failed))?;
    out.extend(format!("literal {}\n", content.len()).bytes());
    for line in encoder.finish().map_err(failed)?.chunks(LINE_LENGTHS.len()) {
        call.check()?;
        out.push(LINE_LENGTHS[line.len() - 1]);
        for group in line.chunks(4) {
            let number = u32::from_be_bytes(std::array::from_fn(|at| group.get(at).copied().unwrap_or(0)));
            out.extend((0..5).rev().map(|place| BASE_85[(number / 85_u32.pow(place) % 85) as usize]));
        }
        out.push(b'\n');
    }
    out.push(b'\n');
    Ok(())
}
