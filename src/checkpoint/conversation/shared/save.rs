//! Saving a checkpoint that shares its messages: append the new messages, and then write the record.

use std::{
    fs::{self, File},
    io::Write,
};

use bstr::ByteSlice;

use super::{
    lines::take_messages_out,
    log::{self, Log},
    logs::{self, Logs},
    matching::Placement,
    record::{Record, Reference, crc32},
};
use crate::{
    call::{Call, log},
    checkpoint::conversation::{earlier::EarlierCheckpoints, folder::Folder, layout::Layout, summary::Summary},
    error::{IoContext, Result},
    fault,
    fs::{
        atomic::{self, Survives},
        platform, special,
    },
};

/// Each save reads its log. Past this size, a conversation that uses little of it any more begins another log.
const SMALL_LOG_BYTES: u64 = 4 << 20;

/// `text` is the checkpoint's whole JSON.
pub fn save(
    call: &Call,
    folder: &Folder,
    id: &str,
    text: Vec<u8>,
    earlier: &EarlierCheckpoints,
    survives: Survives,
) -> Result<()> {
    let (skeleton, lines) = take_messages_out(text);
    let count = lines.find_iter(b"\n").count();
    let reference = Reference { count, crc32: crc32(&lines), ..Reference::default() };
    let mut record = Record { reference, skeleton };
    if lines.is_empty() {
        return folder.write(id, Layout::Shared, &record.encode(), survives, || Ok(()));
    }

    let logs = Logs::lock(call, folder)?;
    let session = Summary::parse(&record.skeleton).and_then(|summary| summary.session_id);
    let candidate = earlier.log_for(session.as_deref());
    let continued = candidate.and_then(|(name, is_own)| Some((name, place_in(folder, name, is_own, &lines)?)));
    // This is the point of no return.
    call.check()?;
    let (name, length, Placement { spans, appended }) = match continued {
        Some((name, (log, placement))) => (name.to_owned(), Some(log.file_bytes), placement),
        None => {
            log!(call, "beginning a new log of messages");
            let spans = vec![log::Span(0, lines.len() as u64)];
            (format!("{:016x}", fastrand::u64(..)), None, Placement { spans, appended: [log::empty(), lines].concat() })
        }
    };
    let path = logs.path.join(&name);
    record.reference.log = Some(name.clone());
    record.reference.spans = spans;

    let opened = platform::without_following(File::options().append(true).create_new(length.is_none())).open(&path);
    let file = opened.cannot("write", &path)?;
    let flush = || {
        // This is needed even with nothing new, since an earlier checkpoint may have left its lines unflushed.
        if survives == Survives::PowerLoss {
            platform::flush_data(&file).cannot("flush", &path)?;
        }
        if length.is_none() { atomic::sync_folder(&logs.path) } else { Ok(()) }
    };
    let write = || {
        (&file).write_all(&appended).cannot("write", &path)?;
        special::start_flushing(&file);
        fault::point("messages-appended");
        folder.write(id, Layout::Shared, &record.encode(), survives, flush)
    };
    // The record is there if only the flush of its name has failed.
    let written = write().inspect_err(|_| match length {
        _ if folder.may_have(id) => {}
        Some(length) => drop(file.set_len(length)),
        None => drop(fs::remove_file(&path)),
    });
    written.inspect(|()| logs.back_up(&name, &appended))
}

/// `None` if the log is unusable or not worth it. Another session's log is worth it only for a fork.
fn place_in(folder: &Folder, name: &str, is_own: bool, messages: &[u8]) -> Option<(Log, Placement)> {
    let log = logs::open(folder, name).ok()?;
    let placement = Placement::of(messages.lines_with_terminator(), &log.lines(&log.read_all().ok()?), log.end?);
    let found = messages.len().saturating_sub(placement.appended.len()) as u64;
    let is_worth_it = match is_own {
        true => log.file_bytes <= SMALL_LOG_BYTES || 4 * found >= log.file_bytes,
        false => 2 * found >= log.file_bytes.max(messages.len() as u64),
    };
    is_worth_it.then_some((log, placement))
}
