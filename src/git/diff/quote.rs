//! A file's name as git prints it.

use bstr::ByteSlice;

/// Puts a name in C's quotes if it holds anything unusual. The result is ASCII.
pub fn quoted(name: &[u8]) -> String {
    let escaped: String = (name.iter())
        .map(|&byte| match b"\x07\x08\t\n\x0b\x0c\r\"\\".find_byte(byte) {
            Some(known) => format!("\\{}", char::from(b"abtnvfr\"\\"[known])),
            None if (b' '..=b'~').contains(&byte) => char::from(byte).to_string(),
            None => format!("\\{byte:03o}"),
        })
        .collect();
    if escaped.len() == name.len() { escaped } else { format!("\"{escaped}\"") }
}
