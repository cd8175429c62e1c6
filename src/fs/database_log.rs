//! Writing a SQLite write-ahead log into a copy of its database, so that the copy needs no side file.
//!
//! The format is that of <https://www.sqlite.org/fileformat2.html#the_write_ahead_log>.

use std::{
    fs::File,
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    path::Path,
};

use super::{database::SIDE_MAGICS, platform, user_file::UserFile};

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;
const LARGEST_PAGE: u32 = 1 << 16;

/// Applies the transactions that `log` has committed. Nobody else may be using either file.
pub fn apply(log: &Path, database: &Path) -> io::Result<()> {
    let mut committed = None;
    each_frame(log, |number, frame| Ok(_ = frame.pages_after.inspect(|pages| committed = Some((number, *pages)))))?;
    let Some((last, pages)) = committed else { return Ok(()) };
    let mut file = platform::without_following(File::options().write(true)).open(database)?;
    let mut page_bytes = 0;
    each_frame(log, |number, Frame { page, content, .. }| {
        page_bytes = content.len() as u64;
        if number <= last && page <= pages {
            file.seek(SeekFrom::Start(u64::from(page - 1) * page_bytes))?;
            file.write_all(content)?;
        }
        Ok(())
    })?;
    file.set_len(u64::from(pages) * page_bytes)?;
    platform::close(file)
}

struct Frame<'a> {
    /// The first is 1.
    page: u32,
    /// The database's size, if this frame ends a transaction.
    pages_after: Option<u32>,
    content: &'a [u8],
}

/// Stops at the first frame that is cut short, damaged, or left over from before the log started anew.
fn each_frame(log: &Path, mut take: impl FnMut(usize, Frame<'_>) -> io::Result<()>) -> io::Result<()> {
    let mut log = BufReader::new(UserFile::open(log)?);
    let mut fill = |buffer: &mut [u8]| match log.read_exact(buffer) {
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => Ok(false),
        filled => filled.map(|()| true),
    };
    let mut header = [0; HEADER_BYTES];
    if !fill(&mut header)? || !SIDE_MAGICS[..2].contains(&&header[..4]) || number_at(&header, 8) > LARGEST_PAGE {
        return Ok(());
    }
    let mut sum = Checksum { is_big_endian: header[3] & 1 == 1, value: [0, 0] };
    sum.add(&header[..24]);
    let mut frame = vec![0; FRAME_HEADER_BYTES + number_at(&header, 8) as usize];
    for number in 0.. {
        if !fill(&mut frame)? {
            break;
        }
        let (head, content) = frame.split_at(FRAME_HEADER_BYTES);
        sum.add(&head[..8]);
        sum.add(content);
        let page = number_at(head, 0);
        if page == 0 || head[8..16] != header[16..24] || sum.value != [number_at(head, 16), number_at(head, 20)] {
            break;
        }
        take(number, Frame { page, pages_after: Some(number_at(head, 4)).filter(|pages| *pages > 0), content })?;
    }
    Ok(())
}

fn number_at(bytes: &[u8], start: usize) -> u32 {
    bytes[start..start + 4].iter().fold(0, |number, byte| number << 8 | u32::from(*byte))
}

struct Checksum {
    is_big_endian: bool,
    value: [u32; 2],
}

impl Checksum {
    fn add(&mut self, bytes: &[u8]) {
        let read = if self.is_big_endian { u32::from_be_bytes } else { u32::from_le_bytes };
        let [first, second] = &mut self.value;
        for [one, other] in bytes.as_chunks::<4>().0.as_chunks::<2>().0 {
            *first = first.wrapping_add(read(*one)).wrapping_add(*second);
            *second = second.wrapping_add(read(*other)).wrapping_add(*first);
        }
    }
}
