//! A content that is read in pieces, so that its size neither fills the memory nor delays an abort.

use std::{
    borrow::Cow,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::{
    call::Call,
    error::{IoContext, Result, fail},
    fs::{
        apply::Sink,
        confined::{self, Kind},
        database,
        special::ReaderAt,
        user_file::UserFile,
    },
};

pub const PIECE_BYTES: usize = 256 << 10;

pub struct Body<'a> {
    pub size: u64,
    /// The first piece, which for most files is all.
    pub start: Cow<'a, [u8]>,
    rest: Option<(UserFile, PathBuf)>,
    /// Where the file is, if it is a SQLite database.
    database: Option<PathBuf>,
}

impl<'a> Body<'a> {
    pub fn of(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        let start = bytes.into();
        Self { size: start.len() as u64, start, rest: None, database: None }
    }

    /// A link's target, or as much of a file as it holds now.
    pub fn open(full: &Path, kind: Kind) -> io::Result<Self> {
        if kind == Kind::Symlink {
            return confined::read(full, kind).map(Self::of);
        }
        let file = UserFile::open(full)?;
        let size = Some(file.as_opened()).filter(|found| found.is_file()).ok_or(io::ErrorKind::InvalidInput)?.len();
        let wanted = size.min(PIECE_BYTES as u64);
        let mut start = Vec::with_capacity(wanted as usize);
        (&*file).take(wanted).read_to_end(&mut start)?;
        let database = start.starts_with(database::MAGIC).then(|| full.to_owned());
        if size == wanted {
            return Ok(Self { database, ..Self::of(start) });
        }
        Ok(Self { size, start: start.into(), rest: Some((file, full.to_owned())), database })
    }

    /// Gives this content to `store`. A database is read anew, until no write has come in between.
    pub fn untorn<T>(&self, call: &Call, store: impl Fn(&Body) -> Result<T>) -> Result<T> {
        let Some(full) = &self.database else { return store(self) };
        database::alone_at_one_moment(call, full, || store(&Body::open(full, Kind::File).cannot("read", full)?))
    }

    /// The content, if all of it is in memory.
    pub fn whole(&self) -> Option<&[u8]> {
        self.rest.is_none().then_some(&self.start)
    }

    /// For comparing two contents without holding either in memory.
    pub fn digest(&self, call: &Call) -> Result<blake3::Hash> {
        let mut hasher = blake3::Hasher::new();
        self.read(call, &mut |piece| Ok(_ = hasher.update(piece)))?;
        Ok(hasher.finalize())
    }

    /// Fails with `FileChanged` if the file has been cut short since it was opened.
    pub fn read(&self, call: &Call, sink: Sink) -> Result<()> {
        self.start.chunks(PIECE_BYTES).try_for_each(|piece| call.check().and_then(|()| sink(piece)))?;
        let Some((file, full)) = &self.rest else { return Ok(()) };
        let offset = self.start.len() as u64;
        let (mut rest, mut piece) = (ReaderAt { file, offset }.take(self.size - offset), vec![0; PIECE_BYTES]);
        while rest.limit() > 0 {
            call.check()?;
            match rest.read(&mut piece).cannot("read", full)? {
                0 => fail!(FileChanged, "{} changed while it was being read", full.display()),
                count => sink(&piece[..count])?,
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::fs::File;

    use super::*;
    use crate::{error::Code, fs::testing::folder_with};

    #[test]
    fn a_file_is_read_to_its_size_at_the_opening_or_not_at_all() {
        let top = folder_with(&[("large", &"x".repeat(3 * PIECE_BYTES))]);
        let file = top.path().join("large");
        let body = Body::open(&file, Kind::File).unwrap();
        let bytes_read_at = |size| {
            File::options().write(true).open(&file).unwrap().set_len(size).unwrap();
            let mut count = 0;
            let outcome = body.read(&Call::default(), &mut |piece| {
                count += piece.len();
                Ok(())
            });
            outcome.map(|()| count)
        };
        assert_eq!(bytes_read_at(body.size + 1).unwrap(), 3 * PIECE_BYTES);
        assert_eq!(bytes_read_at(body.size - 1).unwrap_err().code, Code::FileChanged);
    }
}
