//! JSON strings as JavaScript has them: UTF-16, in which half a surrogate pair is allowed.

use std::io::Write;

/// How many units are tested at once. The compiler turns the test and the copy into vector instructions.
const BLOCK: usize = 16;

/// Appends what `JSON.stringify` makes of `text`, as UTF-8.
pub fn write(out: &mut Vec<u8>, mut text: &[u16]) {
    out.push(b'"');
    while !text.is_empty() {
        text = &text[copy_plain_blocks(out, text)..];
        if let Some(character) = char::decode_utf16(text.iter().copied()).next() {
            let character = character.map_err(|half| half.unpaired_surrogate());
            write_character(out, character);
            text = &text[character.map_or(1, char::len_utf16)..];
        }
    }
    out.push(b'"');
}

/// Copies the leading units that stand for themselves, but for a remainder shorter than a block. Returns how many.
fn copy_plain_blocks(out: &mut Vec<u8>, text: &[u16]) -> usize {
    let start = out.len();
    for block in text.as_chunks::<BLOCK>().0 {
        let is_special =
            block.map(|unit| u8::from((unit.wrapping_sub(0x20) >= 0x60) | (unit == 0x22) | (unit == 0x5c)));
        let plain = u128::from_le_bytes(is_special).trailing_zeros() as usize / 8;
        out.extend_from_slice(&block.map(|unit| unit as u8));
        if plain < BLOCK {
            out.truncate(out.len() - (BLOCK - plain));
            break;
        }
    }
    out.len() - start
}

fn write_character(out: &mut Vec<u8>, character: Result<char, u16>) {
    let mut by_number = |unit: u16| write!(out, "\\u{unit:04x}").unwrap_or_default();
    match character {
        Ok('"') => out.extend_from_slice(b"\\\""),
        Ok('\\') => out.extend_from_slice(b"\\\\"),
        Ok('\n') => out.extend_from_slice(b"\\n"),
        Ok('\r') => out.extend_from_slice(b"\\r"),
        Ok('\t') => out.extend_from_slice(b"\\t"),
        Ok('\u{8}') => out.extend_from_slice(b"\\b"),
        Ok('\u{c}') => out.extend_from_slice(b"\\f"),
        Ok(control @ ..' ') => by_number(control as u16),
        Err(half) => by_number(half),
        Ok(other) => out.extend_from_slice(other.encode_utf8(&mut [0; 4]).as_bytes()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(text: &[u16]) -> String {
        let mut out = Vec::new();
        write(&mut out, text);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn agrees_with_serde_at_every_position_in_a_block() {
        for character in ('\0'..='\u{100}').chain(['\u{2028}', '\u{2222}', '\u{5c5c}', '\u{ffff}', '😀']) {
            for before in 0..=2 * BLOCK {
                let text = format!("{}{character}{}", "a".repeat(before), "z".repeat(BLOCK));
                assert_eq!(written(&text.encode_utf16().collect::<Vec<_>>()), serde_json::to_string(&text).unwrap());
            }
        }
    }

    #[test]
    fn half_a_pair_is_written_by_number() {
        assert_eq!(written(&[0xde00, 0xd83d, 0xd83d, 0xde00, 0xd83d]), r#""\ude00\ud83d😀\ud83d""#);
    }
}
