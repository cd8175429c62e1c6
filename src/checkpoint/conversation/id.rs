//! Checkpoint ids: `ck-<UTC date>-<8 hex digits>`.

/// Only ids of this shape become file names, so none can lead out of the folder.
pub fn is_valid(id: &str) -> bool {
    const SHAPE: &str = "ck-9999-99-99-ffffffff";
    id.len() == SHAPE.len()
        && id.bytes().zip(SHAPE.bytes()).all(|(byte, shape)| match shape {
            b'9' => byte.is_ascii_digit(),
            b'f' => matches!(byte, b'0'..=b'9' | b'a'..=b'f'),
            literal => byte == literal,
        })
}

pub fn random(created_at: &str) -> String {
    let date = created_at.split('T').next().unwrap_or_default();
    format!("ck-{date}-{:08x}", fastrand::u32(..))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_our_own_shape_is_an_id() {
        assert!(is_valid(&random("2026-05-18T10:20:30.456Z")));
        assert!(!["", "ck-2026-05-18-ABCDEF12", "ck-2026-05-18-../../ab"].into_iter().any(is_valid));
    }
}
