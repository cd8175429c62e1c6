//! Writing one meta-block (RFC 7932, sections 4, 5 and 9.2).

use super::{bits::Bits, matcher::Command, prefix_code::PrefixCode};

const LITERALS: usize = 256;
const COMMANDS: usize = 704;
const DISTANCES: usize = 64;
const MOST_HEADER_BYTES: usize =
    8 + PrefixCode::<LITERALS>::MOST_BYTES + PrefixCode::<COMMANDS>::MOST_BYTES + PrefixCode::<DISTANCES>::MOST_BYTES;
/// About what the three codes' descriptions take.
const USUAL_HEADER_BYTES: usize = 48;

const INSERTS: Lengths = Lengths::new(0, [0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 12, 14, 24]);
const COPIES: Lengths = Lengths::new(2, [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 2, 2, 3, 3, 4, 4, 5, 5, 6, 7, 8, 9, 10, 24]);
/// The first command symbol, by the eights of the insert and the copy code, if a distance follows.
const CELLS: [[u16; 3]; 3] = [[128, 192, 384], [256, 320, 512], [448, 576, 640]];

/// The codes for a length. Each stands for a range, within which extra bits choose.
struct Lengths {
    extra_counts: [u8; 24],
    firsts: [u32; 24],
    short_codes: [u8; 256],
}

impl Lengths {
    const fn new(mut first: u32, extra_counts: [u8; 24]) -> Self {
        let (mut firsts, mut short_codes, mut code) = ([0; 24], [0; 256], 0);
        while code < firsts.len() {
            firsts[code] = first;
            let mut length = first as usize;
            while length < short_codes.len() {
                short_codes[length] = code as u8;
                length += 1;
            }
            first += 1 << extra_counts[code];
            code += 1;
        }
        Self { extra_counts, firsts, short_codes }
    }

    /// The code, and the number and the value of its extra bits.
    #[inline]
    fn split(&self, length: u32) -> (usize, u8, u64) {
        let search = || self.firsts.partition_point(|first| *first <= length) - 1;
        let code = self.short_codes.get(length as usize).map_or_else(search, |code| usize::from(*code));
        (code, self.extra_counts[code], (length - self.firsts[code]).into())
    }
}

/// A command as symbols and extra bits.
struct Coded {
    insert: u32,
    copy: u32,
    symbol: u16,
    extra_count: u8,
    extra: u64,
    distance: Option<Distance>,
}

#[derive(Clone, Copy, Default)]
struct Distance {
    symbol: u8,
    extra_count: u8,
    extra: u32,
}

impl Coded {
    #[inline]
    fn new(Command { insert, copy, distance }: Command, last_distance: u32) -> Self {
        // A decoder ignores the copy of a command whose literals end the meta-block.
        let (inserted, copied) = (INSERTS.split(insert), COPIES.split(copy.max(2)));
        let is_implied = (distance == last_distance || copy == 0) && inserted.0 < 8 && copied.0 < 16;
        let cell = if is_implied { copied.0 as u16 / 8 * 64 } else { CELLS[inserted.0 / 8][copied.0 / 8] };
        let distance = (!is_implied && copy > 0).then(|| {
            if distance == last_distance {
                return Distance::default();
            }
            let (shifted, extra_count) = (distance + 3, (distance + 3).ilog2() - 1);
            let symbol = 14 + 2 * extra_count + (shifted >> extra_count & 1);
            Distance { symbol: symbol as u8, extra_count: extra_count as u8, extra: shifted % (1 << extra_count) }
        });
        let symbol = cell + (inserted.0 % 8 * 8 + copied.0 % 8) as u16;
        let (extra_count, extra) = (inserted.1 + copied.1, inserted.2 | copied.2 << inserted.1);
        Self { insert, copy, symbol, extra_count, extra, distance }
    }
}

/// `commands` make up `content`, which is not empty. It is stored as it is, if that is shorter.
pub fn write(bits: &mut Bits, content: &[u8], commands: &[Command]) {
    let mut counts = ([0; LITERALS], [0; COMMANDS], [0; DISTANCES]);
    let (mut at, mut last_distance, mut extra_bits) = (0, 0, 0);
    let count = |command: &Command| {
        let coded = Coded::new(*command, last_distance);
        content[at..][..command.insert as usize].iter().for_each(|byte| counts.0[usize::from(*byte)] += 1);
        counts.1[usize::from(coded.symbol)] += 1;
        extra_bits += usize::from(coded.extra_count);
        if let Some(distance) = coded.distance {
            counts.2[usize::from(distance.symbol)] += 1;
            extra_bits += usize::from(distance.extra_count);
        }
        (at, last_distance) = (at + (command.insert + command.copy) as usize, command.distance);
        coded
    };
    let coded: Vec<_> = commands.iter().map(count).collect();
    let (literals, symbols, distances) =
        (PrefixCode::new(&counts.0), PrefixCode::new(&counts.1), PrefixCode::new(&counts.2));
    let size =
        (literals.cost(&counts.0) + symbols.cost(&counts.1) + distances.cost(&counts.2) + extra_bits).div_ceil(8);
    let is_stored = size + USUAL_HEADER_BYTES >= content.len();

    bits.reserve(MOST_HEADER_BYTES + if is_stored { content.len() } else { size });
    write_header(bits, content.len(), is_stored);
    if is_stored {
        return bits.write_bytes(content);
    }
    // One block type and one code of each kind, and no special codes for distances.
    bits.write(13, 0);
    literals.describe(bits);
    symbols.describe(bits);
    distances.describe(bits);

    let mut at = 0;
    for Coded { insert, copy, symbol, extra_count, extra, distance } in coded {
        let (count, word) = symbols.word(symbol.into());
        bits.write(count, word);
        bits.write(extra_count.into(), extra);
        for byte in &content[at..][..insert as usize] {
            let (count, word) = literals.word(usize::from(*byte));
            bits.write(count, word);
        }
        if let Some(Distance { symbol, extra_count, extra }) = distance {
            let (count, word) = distances.word(symbol.into());
            bits.write(count + u32::from(extra_count), word | u64::from(extra) << count);
        }
        at += (insert + copy) as usize;
    }
}

fn write_header(bits: &mut Bits, length: usize, is_stored: bool) {
    let length = length as u64 - 1;
    let nibbles = (u64::BITS - length.leading_zeros()).div_ceil(4).max(4);
    // Not the last one.
    bits.write(1, 0);
    bits.write(2, u64::from(nibbles - 4));
    bits.write(4 * nibbles, length);
    bits.write(1, is_stored.into());
}

/// Ends at a whole byte, if need be with a block of no metadata.
pub fn pad(bits: &mut Bits) {
    if !bits.is_at_a_byte() {
        bits.reserve(2);
        bits.write(6, 0b110);
        bits.write_bytes(&[]);
    }
}
