use std::io::Read;

use fastrand::Rng;

use super::*;
use crate::snapshot::archive::index::STREAM_START;

/// Cuts `content` at `cuts`, gives each segment up to `context` bytes, and has another decoder read them as one stream.
fn round_trip(content: &[u8], cuts: &[usize], context: usize) -> usize {
    let mut stream = STREAM_START.to_vec();
    for ends in [&[0], cuts, &[content.len()]].concat().windows(2) {
        let context = context.min(ends[0]);
        stream.extend(segment(&Call::default(), &content[ends[0] - context..ends[1]], context).unwrap());
    }
    stream.push(0b11);
    let mut decoded = Vec::new();
    brotli_decompressor::Decompressor::new(&stream[..], 4096).read_to_end(&mut decoded).unwrap();
    assert!(decoded == content);
    stream.len()
}

fn noise(random: &mut Rng, length: usize) -> Vec<u8> {
    (0..length).map(|_| random.u8(..)).collect()
}

#[test]
fn any_mix_of_literals_and_copies_comes_back_however_it_is_cut() {
    for seed in 0..150 {
        let (mut random, mut content) = (Rng::with_seed(seed), Vec::new());
        let (size, most_letter) = (1 << random.usize(..19), random.u8(..) >> random.u8(..8));
        while content.len() < size {
            let scale = random.usize(..if seed % 4 == 0 { 16 } else { 7 });
            let length = random.usize(..=1 << scale);
            if content.is_empty() || random.bool() {
                content.extend((0..length).map(|_| random.u8(..=most_letter)));
            } else {
                let scale = random.usize(..20);
                let distance = random.usize(1..=content.len().min(1 << scale));
                (0..length).for_each(|_| content.push(content[content.len() - distance]));
            }
        }
        let mut cuts: Vec<_> = (0..random.usize(..4)).map(|_| random.usize(..=content.len())).collect();
        cuts.sort_unstable();
        round_trip(&content, &cuts, random.usize(..size));
    }
}

#[test]
fn noise_hardly_grows_and_a_repetition_of_the_context_is_nearly_free() {
    let once = noise(&mut Rng::with_seed(1), 2 * META_BLOCK + 1);
    assert!(round_trip(&once, &[], 0) < once.len() + 20);
    assert!(round_trip(&once.repeat(2), &[once.len()], once.len()) < once.len() + 200);
    assert!(round_trip(&vec![0; META_BLOCK], &[], 0) < 50);
}

#[test]
fn literals_so_uneven_that_their_code_must_be_flattened_come_back() {
    let (mut content, mut counts) = (Vec::new(), (1, 1));
    for byte in 0..23 {
        content.extend(std::iter::repeat_n(byte, counts.0));
        counts = (counts.1, counts.0 + counts.1);
    }
    let (mut bits, mut decoded) = (Bits::default(), Vec::new());
    meta_block::write(&mut bits, &content, &[matcher::Command { insert: content.len() as u32, copy: 0, distance: 0 }]);
    meta_block::pad(&mut bits);
    let stream = [&STREAM_START[..], &bits.into_bytes(), &[0b11]].concat();
    brotli_decompressor::Decompressor::new(&stream[..], 4096).read_to_end(&mut decoded).unwrap();
    assert!(decoded == content && stream.len() < content.len() / 2);
}

#[test]
fn nothing_is_copied_from_beyond_the_window() {
    let far = noise(&mut Rng::with_seed(2), 1000);
    let size_at = |distance: usize| round_trip(&[&far[..], &vec![0; distance - far.len()], &far].concat(), &[], 0);
    let farthest = (1 << WINDOW_BITS) - 16;
    assert!(size_at(farthest + 1) > size_at(farthest) + 800);
}
