//! Finding repetitions. Two tables remember where a run of bytes was last seen: one for long runs, and one for short.

use std::ops::Range;

use super::WINDOW_BITS;

const FARTHEST: usize = (1 << WINDOW_BITS) - 16;
const POSITION: u32 = (1 << WINDOW_BITS) - 1;

/// The context is noted only this often. A match that is found late is extended backwards anyway.
const CONTEXT_STEP: usize = 3;
/// A short match from further back saves nothing.
const SHORT_CONTEXT: usize = 64 << 10;
const SHORTEST_COPY: usize = 4;
/// About what a literal takes, and a command without its distance.
const LITERAL_BITS: usize = 5;
const COMMAND_BITS: usize = 12;
/// Bounds the work of extending a match over the copies before it.
const LONGEST_ABSORBED: u32 = 64;
/// The search takes one byte more at a step after each run of this many literals, and so hurries through noise.
const PATIENCE: usize = 128;

/// Literals, and then a copy. The last of a meta-block may copy nothing.
#[derive(Clone, Copy)]
pub struct Command {
    pub insert: u32,
    pub copy: u32,
    pub distance: u32,
}

/// For runs of `RUN` bytes. An entry is a position's low bits, under more bits of the run's hash. Those rule out most
/// wrong candidates without a look at the input, which would miss the cache.
struct Table<const RUN: u32> {
    entries: Vec<u32>,
    shift: u32,
}

impl<const RUN: u32> Table<RUN> {
    fn new(most_bits: u32, input: &[u8]) -> Self {
        let bits = input.len().next_power_of_two().ilog2().clamp(1, most_bits);
        Self { entries: vec![0; 1 << bits], shift: u64::BITS - bits }
    }

    /// Notes the run at `at`. Gives how far back it probably was before, or else 0.
    #[inline(always)]
    fn swap(&mut self, input: &[u8], at: usize) -> usize {
        let hash = (eight_bytes(input, at) << (u64::BITS - 8 * RUN)).wrapping_mul(0x9e37_79b1_85eb_ca87);
        let new = (hash >> 14) as u32 & !POSITION | at as u32 & POSITION;
        let old = std::mem::replace(&mut self.entries[(hash >> self.shift) as usize], new);
        if old ^ new <= POSITION { (new.wrapping_sub(old) & POSITION) as usize } else { 0 }
    }
}

#[inline(always)]
fn eight_bytes(input: &[u8], at: usize) -> u64 {
    input[at..].first_chunk().map_or(0, |bytes| u64::from_le_bytes(*bytes))
}

/// Bytes that repeat those `distance` before them. It may have none.
#[derive(Clone, Copy)]
struct Match {
    start: usize,
    length: usize,
    distance: usize,
}

impl Match {
    /// Any distance is safe to try.
    #[inline(always)]
    fn at(input: &[u8], start: usize, distance: usize) -> Self {
        let is_within_reach = (1..=start.min(FARTHEST)).contains(&distance);
        let length = if is_within_reach { common_length(&input[start..], &input[start - distance..]) } else { 0 };
        Self { start, length, distance }
    }

    /// About how many bits it saves.
    #[inline(always)]
    fn gain(self, last_distance: usize) -> Option<usize> {
        let distance_bits = if self.distance == last_distance { 0 } else { self.distance.checked_ilog2()? as usize };
        (self.length * LITERAL_BITS).checked_sub(COMMAND_BITS + distance_bits).filter(|_| self.length >= SHORTEST_COPY)
    }

    /// Appends it to `commands`, which end at `done`. It first grows backwards, over literals and whole copies.
    #[inline(always)]
    fn append(self, input: &[u8], commands: &mut Vec<Command>, mut done: usize) {
        let Self { mut start, distance, .. } = self;
        loop {
            while start > done && start > distance && input[start - 1] == input[start - 1 - distance] {
                start -= 1;
            }
            let is_absorbed = |last: &mut Command| {
                let copy = last.copy as usize;
                last.copy < LONGEST_ABSORBED && Self::at(&input[..start], start - copy, distance).length == copy
            };
            let Some(absorbed) = commands.pop_if(|last| start == done && is_absorbed(last)) else { break };
            start -= absorbed.copy as usize;
            done = start - absorbed.insert as usize;
        }
        let (insert, copy) = (start - done, self.start + self.length - start);
        commands.push(Command { insert: insert as u32, copy: copy as u32, distance: distance as u32 });
    }
}

#[inline(always)]
fn common_length(shorter: &[u8], longer: &[u8]) -> usize {
    let mut length = 0;
    for (a, b) in shorter.as_chunks().0.iter().zip(longer.as_chunks().0) {
        let difference = u64::from_le_bytes(*a) ^ u64::from_le_bytes(*b);
        if difference != 0 {
            return length + difference.trailing_zeros() as usize / 8;
        }
        length += 8;
    }
    length + shorter[length..].iter().zip(&longer[length..]).take_while(|(a, b)| a == b).count()
}

pub struct Matcher<'a> {
    input: &'a [u8],
    long: Table<8>,
    short: Table<5>,
}

impl<'a> Matcher<'a> {
    pub fn new(input: &'a [u8], context: usize) -> Self {
        let (mut long, mut short) = (Table::new(17, input), Table::new(15, input));
        (0..context).step_by(CONTEXT_STEP).for_each(|at| _ = long.swap(input, at));
        (context.saturating_sub(SHORT_CONTEXT)..context).step_by(CONTEXT_STEP).for_each(|at| _ = short.swap(input, at));
        Self { input, long, short }
    }

    /// The commands that make up `block`. Blocks must come in their order.
    pub fn commands(&mut self, block: Range<usize>) -> Vec<Command> {
        let (input, mut commands) = (&self.input[..block.end], Vec::with_capacity(block.len() / 8));
        let (mut at, mut done, mut last_distance) = (block.start, block.start, 0);
        while at + size_of::<u64>() < input.len() {
            let Some(found) = self.best_at(input, at, last_distance) else {
                at += 1 + (at - done) / PATIENCE;
                continue;
            };
            found.append(input, &mut commands, done);
            at = found.start + found.length;
            (done, last_distance) = (at, found.distance);
            // Noting every position within a match would take longer than all the rest.
            self.long.swap(input, found.start + 2);
            self.short.swap(input, found.start + 2);
            self.long.swap(input, at - 2);
            self.short.swap(input, at - 1);
        }
        if done < input.len() {
            commands.push(Command { insert: (input.len() - done) as u32, copy: 0, distance: 0 });
        }
        commands
    }

    /// A match that is worth its command. It starts a byte later if that is no worse.
    #[inline(always)]
    fn best_at(&mut self, input: &[u8], at: usize, last_distance: usize) -> Option<Match> {
        let (long, short) = (self.long.swap(input, at), self.short.swap(input, at));
        let goes_on =
            || last_distance > 0 && input[at..][..SHORTEST_COPY] == input[at - last_distance..][..SHORTEST_COPY];
        let distance = match long {
            0 if goes_on() => last_distance,
            0 => short,
            _ => long,
        };
        let here = Match::at(input, at, distance);
        let gain = here.gain(last_distance)?;
        let other = self.long.swap(input, at + 1);
        let next = Match::at(input, at + 1, if other == distance { 0 } else { other });
        Some(if next.gain(last_distance) >= Some(gain) { next } else { here })
    }
}
