//! Prefix codes, and how a stream describes them (RFC 7932, section 3).

use super::bits::Bits;

const LONGEST: u8 = 15;
const LONGEST_FOR_LENGTHS: u8 = 5;
/// The symbols that repeat the last length, and a zero, with the number of their extra bits.
const REPEAT: (u8, u32) = (16, 2);
const REPEAT_ZERO: (u8, u32) = (17, 3);
const ORDER_OF_LENGTHS: [usize; 18] = [1, 2, 3, 4, 0, 5, 17, 6, 16, 7, 8, 9, 10, 11, 12, 13, 14, 15];
/// The fixed code for the lengths of the code for lengths.
const FIXED: [(u32, u64); 6] = [(2, 0), (4, 7), (3, 3), (2, 2), (2, 1), (4, 15)];

pub struct PrefixCode<const N: usize> {
    lengths: [u8; N],
    words: [u16; N],
}

impl<const N: usize> PrefixCode<N> {
    /// What [`describe`](Self::describe) writes at most.
    pub const MOST_BYTES: usize = N + 10;

    pub fn new(counts: &[u32; N]) -> Self {
        Self::limited(counts, LONGEST)
    }

    fn limited(counts: &[u32; N], longest: u8) -> Self {
        let mut used: Vec<_> = (0..N).filter(|symbol| counts[*symbol] > 0).collect();
        // A code of fewer than two words would need a description of another form.
        let spare = (0..N).filter(|symbol| counts[*symbol] == 0).take(2_usize.saturating_sub(used.len()));
        used.extend(spare);
        used.sort_by_key(|symbol| counts[*symbol]);
        // Counting rare symbols as less rare flattens the tree.
        let mut least = 1;
        let depths = loop {
            let depths = huffman_depths(used.iter().map(|symbol| counts[*symbol].max(least)).collect());
            if depths.iter().all(|depth| *depth <= longest) {
                break depths;
            }
            least *= 2;
        };
        let mut lengths = [0; N];
        used.into_iter().zip(depths).for_each(|(symbol, depth)| lengths[symbol] = depth);
        Self { lengths, words: canonical_words(&lengths) }
    }

    /// Its length and its bits.
    #[inline]
    pub fn word(&self, symbol: usize) -> (u32, u64) {
        (self.lengths[symbol].into(), self.words[symbol].into())
    }

    /// The bits that it takes for so many of each symbol.
    pub fn cost(&self, counts: &[u32; N]) -> usize {
        counts.iter().zip(self.lengths).map(|(count, length)| *count as usize * usize::from(length)).sum()
    }

    pub fn describe(&self, bits: &mut Bits) {
        let runs = run_lengths(without_trailing_zeros(&self.lengths));
        let mut counts = [0; ORDER_OF_LENGTHS.len()];
        runs.iter().for_each(|(symbol, ..)| counts[usize::from(*symbol)] += 1);
        let code = PrefixCode::limited(&counts, LONGEST_FOR_LENGTHS);
        // No length is skipped.
        bits.write(2, 0);
        for length in without_trailing_zeros(&ORDER_OF_LENGTHS.map(|symbol| code.lengths[symbol])) {
            let (count, word) = FIXED[usize::from(*length)];
            bits.write(count, word);
        }
        for (symbol, extra_count, extra) in runs {
            let (count, word) = code.word(symbol.into());
            bits.write(count + extra_count, word | extra << count);
        }
    }
}

/// A decoder stops reading once the code is complete.
fn without_trailing_zeros(lengths: &[u8]) -> &[u8] {
    &lengths[..lengths.iter().rposition(|length| *length > 0).map_or(0, |last| last + 1)]
}

/// Of at least two leaves, whose weights ascend. The inner nodes then come in ascending order too.
fn huffman_depths(mut weights: Vec<u32>) -> Vec<u8> {
    let leaves = weights.len();
    let (mut parents, mut leaf, mut inner) = (vec![0; 2 * leaves - 1], 0, leaves);
    for node in leaves..parents.len() {
        let mut weight = 0;
        for _ in 0..2 {
            let is_leaf = leaf < leaves && (inner == node || weights[leaf] <= weights[inner]);
            let lightest = if is_leaf { &mut leaf } else { &mut inner };
            parents[*lightest] = node;
            weight += weights[*lightest];
            *lightest += 1;
        }
        weights.push(weight);
    }
    let mut depths = vec![0; parents.len()];
    (0..parents.len() - 1).rev().for_each(|node| depths[node] = depths[parents[node]] + 1);
    depths.truncate(leaves);
    depths
}

/// Reversed, since a word's highest bit is read first.
fn canonical_words<const N: usize>(lengths: &[u8; N]) -> [u16; N] {
    let (mut counts, mut next) = ([0; LONGEST as usize + 1], [0_u32; LONGEST as usize + 1]);
    lengths.iter().filter(|length| **length > 0).for_each(|length| counts[usize::from(*length)] += 1);
    (1..next.len()).for_each(|length| next[length] = (next[length - 1] + counts[length - 1]) << 1);
    lengths.map(|length| {
        let word = next[usize::from(length)];
        next[usize::from(length)] += 1;
        word.reverse_bits().unbounded_shr(32 - u32::from(length)) as u16
    })
}

/// Each symbol, with the number and the value of its extra bits.
fn run_lengths(lengths: &[u8]) -> Vec<(u8, u32, u64)> {
    let mut symbols = Vec::new();
    for run in lengths.chunk_by(PartialEq::eq) {
        let ((repeat, extra_count), spelled) = if run[0] == 0 { (REPEAT_ZERO, 0) } else { (REPEAT, 1) };
        let spelled = if run.len() < spelled + 3 { run.len() } else { spelled };
        symbols.extend(run[..spelled].iter().map(|length| (*length, 0, 0)));
        // Repeats in a row are the digits of one number, the highest first.
        let (start, mut rest) = (symbols.len(), ((run.len() - spelled) as u64).saturating_sub(2));
        while let Some(digits) = rest.checked_sub(1) {
            symbols.insert(start, (repeat, extra_count, digits % (1 << extra_count)));
            rest = digits >> extra_count;
        }
    }
    symbols
}
