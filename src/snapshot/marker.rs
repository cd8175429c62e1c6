//! Which snapshot a session's folder came from, or was last stored as.
//!
//! A turn writes that into the marker. The calls that are made by hand may add no file to the folder, so they attach the
//! same JSON to the folder itself.

use std::{
    fs,
    path::Path,
    sync::{Mutex, PoisonError},
    time::SystemTime,
};

use serde::Serialize;

use super::{
    Epoch, TurnKey, Version,
    archive::Inventory,
    json::{self, Object},
    local::{self, MARKER_FILE, NAMES_FILE},
    machine,
    store::Stored,
};
use crate::{
    error::{IoContext, Result, fail},
    fault,
    fs::{
        cache::Cache,
        platform, remove,
        stamp::{Stamp, Time},
    },
    timestamp,
};

const ATTRIBUTE: &str = "user.agent-state";

/// A version or an epoch that no store could have is `None`.
pub struct Marker {
    pub json: String,
    pub(super) version: Option<Version>,
    pub(super) epoch: Option<Epoch>,
    pub(super) content_hash: Option<String>,
    /// The [id](Stored::id) of a snapshot without a version.
    pub(super) snapshot: Option<String>,
    /// Stands for the store and the session. A caller's own marker has none.
    pub(super) owner: Option<String>,
    /// Of the folder's [`Inventory`].
    pub(super) fingerprint: Option<String>,
    pub(super) written: Time,
    boot_id: Option<String>,
}

impl Marker {
    pub fn read(folder: &Path) -> Result<Option<Self>> {
        let Some(object) = local::read(folder, MARKER_FILE)? else { return Ok(None) };
        Ok(Self::from_object(object, local::time_of(folder, MARKER_FILE)))
    }

    pub(super) fn read_attached(folder: &Path) -> Option<Self> {
        let remembered = || attached().get(folder).filter(|(of, _)| Some(*of) == identity(folder)).map(|(_, it)| it);
        let object = Object::parse(remembered().or_else(|| platform::attribute(folder, ATTRIBUTE))?)?;
        let written: jiff::Timestamp = object.get::<String>("updatedAt")?.parse().ok()?;
        Self::from_object(object, (written.as_second(), written.subsec_nanosecond().unsigned_abs()))
    }

    fn from_object(object: Object, written: Time) -> Option<Self> {
        Some(Self {
            version: Version::stored(object.get("version")?),
            epoch: object.raw("epoch").map_or(Some(Epoch::FIRST), |_| Epoch::new(object.get("epoch")?).ok()),
            content_hash: object.get("contentHash"),
            snapshot: object.get("snapshot"),
            owner: object.get("owner"),
            fingerprint: object.get("fingerprint"),
            boot_id: object.get("bootId"),
            written,
            json: object.text,
        })
    }

    /// False for a folder that was started while nothing was stored.
    pub(super) fn names_a_snapshot(&self) -> bool {
        self.version != Some(Version::NONE) || self.snapshot.is_some()
    }
}

/// Whether the machine has started again since the folder was marked, or without a marker since it last changed.
/// Nothing in it is flushed, so a power loss may have left any file cut short, and the sentinel unwritten.
pub fn is_from_earlier_boot(folder: &Path, marker: Option<&Marker>) -> bool {
    if let Some((then, now)) = marker.and_then(|marker| marker.boot_id.as_deref()).zip(machine::boot_id()) {
        return then != now;
    }
    // A hydrate sets the folder's modification time back.
    let changed = || fs::metadata(folder).ok().map(|it| Stamp::of(&it)).map(|it| it.modified.max(it.changed));
    marker.map(|marker| marker.written).or_else(changed).is_none_or(machine::has_booted_since)
}

/// `fields` is a compact JSON object, which stays text so that a caller's own fields keep their order. This adds the time.
pub fn write(folder: &Path, fields: &str) -> Result<()> {
    let json = with_time(fields)?;
    fs::create_dir_all(folder).cannot("create", folder)?;
    local::write_in_order(folder, MARKER_FILE, &json)
}

fn with_time(fields: &str) -> Result<String> {
    let Some(open) = fields.strip_suffix('}').filter(|open| *open != "{") else {
        fail!(InvalidArgument, "marker must be an object with a version");
    };
    Ok(format!(r#"{open},"updatedAt":"{}"}}"#, timestamp::now()))
}

/// What a folder is to be marked with.
pub(super) struct Mark<'a> {
    pub owner: &'a str,
    pub epoch: Epoch,
    /// `None` for a folder that starts while nothing is stored.
    pub stored: Option<&'a Stored>,
    /// What the folder held when it was just that snapshot.
    pub inventory: Option<&'a Inventory>,
}

impl Mark<'_> {
    /// `names` is what the list of names beside the marker holds now, if that is known.
    pub fn write(&self, folder: &Path, names: Option<&[u8]>) -> Result<()> {
        match self.inventory {
            Some(inventory) if names == Some(&inventory.names) => {}
            Some(inventory) => local::write(folder, NAMES_FILE, &inventory.names)?,
            None => remove::file(&folder.join(NAMES_FILE))?,
        }
        write(folder, &self.fields(true))?;
        if self.inventory.is_some() {
            fault::point("turn-marked");
        }
        Ok(())
    }

    /// Where the disk has no extended attributes, only this process remembers it. `home` is where the folder will be.
    pub fn attach(&self, folder: &Path, home: &Path) -> Result<()> {
        let json = with_time(&self.fields(false))?.into_bytes();
        if platform::set_attribute(folder, ATTRIBUTE, &json).is_ok() {
            attached().forget(home);
        } else if let Some(identity) = identity(folder) {
            attached().put(home, (identity, json), 0);
        }
        Ok(())
    }

    /// A turn key can be too long for an attribute.
    fn fields(&self, with_turn_key: bool) -> String {
        #[derive(Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Fields<'a> {
            version: Version,
            #[serde(skip_serializing_if = "Option::is_none")]
            turn_key: Option<&'a TurnKey>,
            #[serde(skip_serializing_if = "Option::is_none")]
            content_hash: Option<&'a String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            epoch: Option<Epoch>,
            #[serde(skip_serializing_if = "Option::is_none")]
            boot_id: Option<&'a str>,
            #[serde(skip_serializing_if = "Option::is_none")]
            snapshot: Option<String>,
            owner: &'a str,
            #[serde(skip_serializing_if = "Option::is_none")]
            fingerprint: Option<&'a str>,
        }

        let versioned = self.stored.filter(|stored| stored.is_versioned());
        json::to_text(&Fields {
            version: versioned.map_or(Version::NONE, |stored| stored.version),
            turn_key: versioned.filter(|_| with_turn_key).and_then(|stored| stored.turn_key.as_ref()),
            content_hash: versioned.and_then(|stored| stored.content_hash.as_ref()),
            epoch: self.epoch.if_later(),
            boot_id: machine::boot_id(),
            snapshot: self.stored.filter(|stored| !stored.is_versioned()).map(Stored::id),
            owner: self.owner,
            fingerprint: self.inventory.map(|inventory| inventory.fingerprint.as_str()),
        })
    }
}

/// Tells a folder from a later one under its name.
type Identity = (u64, Option<SystemTime>);

fn identity(folder: &Path) -> Option<Identity> {
    fs::metadata(folder).ok().map(|found| (Stamp::of(&found).inode, found.created().ok()))
}

fn attached() -> std::sync::MutexGuard<'static, Cache<(Identity, Vec<u8>)>> {
    static ATTACHED: Mutex<Cache<(Identity, Vec<u8>)>> = Mutex::new(Cache::new(4096, u64::MAX));
    ATTACHED.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The folder at this path is gone, and the next one there may get its inode.
pub(super) fn forget_attached(folder: &Path) {
    attached().forget(folder);
}
