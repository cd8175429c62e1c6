//! Tar headers in the GNU format, which takes any name and any size.

use tar::{EntryType, Header};

use super::scan::{Attributes, Entry, Kind};

pub const BLOCK: u64 = 512;
const NAME_FIELD: usize = 100;

/// The zeros that follow `size` bytes, up to the end of their block.
pub fn padding(size: u64) -> usize {
    (size.wrapping_neg() % BLOCK) as usize
}

pub fn append_padded(tar: &mut Vec<u8>, content: &[u8]) {
    tar.extend_from_slice(content);
    tar.resize(tar.len() + padding(content.len() as u64), 0);
}

pub fn append(tar: &mut Vec<u8>, entry: &Entry, Attributes { stamp, mode, .. }: Attributes) {
    let (entry_type, size, target): (_, _, &[u8]) = match &entry.kind {
        Kind::Folder => (EntryType::Directory, 0, b""),
        Kind::SmallFile | Kind::LargeFile { .. } | Kind::Database => (EntryType::Regular, stamp.size, b""),
        Kind::Symlink(target) => (EntryType::Symlink, 0, target),
        Kind::HardLink(target) => (EntryType::Link, 0, target),
        Kind::Fifo => (EntryType::Fifo, 0, b""),
    };
    let slash: &[u8] = if entry_type.is_dir() { b"/" } else { b"" };
    let mut header = blank(entry_type, size);
    set_name(tar, &mut header.as_old_mut().linkname, target, EntryType::GNULongLink);
    set_name(tar, &mut header.as_old_mut().name, &[&entry.name, slash].concat(), EntryType::GNULongName);
    header.set_mode(mode);
    header.set_uid(stamp.user.into());
    header.set_gid(stamp.group.into());
    let (seconds, _) = stamp.modified;
    header.set_mtime(seconds.cast_unsigned());
    if seconds < 0 {
        // Base 256, in two's complement across the whole field.
        header.as_old_mut().mtime[..4].fill(0xff);
    }
    finish(tar, header);
}

fn blank(entry_type: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(entry_type);
    header.set_size(size);
    header
}

/// Sets the bytes as they are: the `tar` crate's setters would tidy a link's target. A long name gets an entry.
fn set_name(tar: &mut Vec<u8>, field: &mut [u8; NAME_FIELD], name: &[u8], long_type: EntryType) {
    let kept = name.len().min(NAME_FIELD);
    field[..kept].copy_from_slice(&name[..kept]);
    if name.len() > NAME_FIELD {
        let mut header = blank(long_type, name.len() as u64 + 1);
        set_name(tar, &mut header.as_old_mut().name, b"././@LongLink", long_type);
        header.set_mode(0o644);
        header.set_uid(0);
        header.set_gid(0);
        finish(tar, header);
        append_padded(tar, &[name, b"\0"].concat());
    }
}

fn finish(tar: &mut Vec<u8>, mut header: Header) {
    header.set_cksum();
    tar.extend_from_slice(header.as_bytes());
}
