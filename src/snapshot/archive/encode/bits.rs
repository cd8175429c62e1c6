//! Bits, in brotli's order: the lowest first.

#[derive(Default)]
pub struct Bits {
    /// Longer than what is written, so that a write can always store eight bytes.
    buffer: Vec<u8>,
    whole_bytes: usize,
    /// Those of the last, unfinished byte.
    pending: u64,
    pending_count: u32,
}

impl Bits {
    /// Must come before the writes.
    pub fn reserve(&mut self, bytes: usize) {
        self.buffer.resize(self.buffer.len().max(self.whole_bytes + bytes + 8), 0);
    }

    /// At most 56 at once.
    #[inline]
    pub fn write(&mut self, count: u32, value: u64) {
        let (pending, count) = (self.pending | value << self.pending_count, self.pending_count + count);
        self.buffer[self.whole_bytes..][..8].copy_from_slice(&pending.to_le_bytes());
        self.whole_bytes += count as usize / 8;
        (self.pending, self.pending_count) = (pending >> (count & !7), count % 8);
    }

    /// Fills the last byte with zeros first.
    pub fn write_bytes(&mut self, bytes: &[u8]) {
        self.write((8 - self.pending_count) % 8, 0);
        self.buffer[self.whole_bytes..][..bytes.len()].copy_from_slice(bytes);
        self.whole_bytes += bytes.len();
    }

    pub fn is_at_a_byte(&self) -> bool {
        self.pending_count == 0
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        self.buffer.truncate(self.whole_bytes);
        self.buffer.shrink_to_fit();
        self.buffer
    }
}
