//! A line in front of a [`FileMutex`], in which callers of any process are served in the order of their arrival.
//!
//! The line is a folder beside the mutex, which exists only while someone waits or is served. It holds:
//!
//! - `<process>.alive` for each process in the line. The process holds this file, so its death shows at once.
//! - `<number>.<process>` for each ticket. The number is one above the highest that was there.
//!
//! The tickets only decide who tries the mutex next. The mutex alone excludes, so a program that knows nothing of the
//! line is excluded too. A process has one file open however many of its callers wait, and only its first caller polls.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::ErrorKind,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError, Weak},
};

use super::{mutex::FileMutex, platform, remove};
use crate::{
    call::{Call, Place, Queue},
    error::{Code, IoContext, Result},
};

/// The line's folder has the mutex's name, with this extension.
pub const EXTENSION: &str = "queue";
const ALIVE: &str = "alive";

/// A place in the line, which is given up when this is dropped.
pub struct Ticket {
    position: Position,
    mutex: PathBuf,
    /// Among the tickets of this process.
    place: Place,
    process: Arc<Process>,
}

/// The mutex, held by the first in line until this is dropped.
pub struct Turn {
    // Released in this order, so that the next in line finds the mutex free.
    _mutex: FileMutex,
    _ticket: Ticket,
}

/// Two processes may draw the same number at once. Their names then decide.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Position {
    number: u64,
    process: String,
}

/// This process, as a member of one line.
struct Process {
    folder: PathBuf,
    name: String,
    alive: Option<FileMutex>,
}

impl Ticket {
    /// Joins the end of the line for the mutex at this path.
    pub fn draw(mutex: &Path) -> Result<Self> {
        static MEMBERSHIPS: Mutex<BTreeMap<PathBuf, Weak<Process>>> = Mutex::new(BTreeMap::new());

        // It is held to the end, so that the numbers of this process are in the order of its places.
        let mut memberships = MEMBERSHIPS.lock().unwrap_or_else(PoisonError::into_inner);
        memberships.retain(|_, process| process.strong_count() > 0);
        let folder = mutex.with_extension(EXTENSION);
        let known = memberships.get(&folder).and_then(Weak::upgrade);
        // Someone may have deleted the folder.
        let process = match known.filter(|process| alive_file(&folder, &process.name).exists()) {
            Some(process) => process,
            None => Process::join(&folder)?,
        };
        memberships.insert(folder, Arc::downgrade(&process));
        Self::draw_for(process, mutex)
    }

    fn draw_for(process: Arc<Process>, mutex: &Path) -> Result<Self> {
        static PLACES: Queue = Queue::new();

        let folder = &process.folder;
        let highest = living_tickets(folder, Some(&process.name))?.into_iter().map(|it| it.number).max();
        let position = Position { number: highest.unwrap_or(0).saturating_add(1), process: process.name.clone() };
        let file = position.file_in(folder);
        File::create(&file).cannot("create", &file)?;
        let place = PLACES.join(alive_file(folder, &process.name));
        Ok(Self { position, mutex: mutex.to_owned(), place, process })
    }

    /// Waits until all earlier tickets are gone and the mutex is free. The wait holds no thread.
    pub async fn wait(self, call: &Call) -> Result<Turn> {
        self.place.reach_front(call).await?;
        let what = format!("the lock {}", self.mutex.display());
        let mutex = call.poll_until(what, || self.try_mutex(call)).await?;
        Ok(Turn { _mutex: mutex, _ticket: self })
    }

    /// `None` while another process has an earlier ticket, or the mutex.
    fn try_mutex(&self, call: &Call) -> Result<Option<FileMutex>> {
        let Process { folder, name, .. } = &*self.process;
        let is_ahead = |other: &Position| other.process != *name && *other < self.position;
        if living_tickets(folder, Some(name))?.iter().any(is_ahead) {
            return FileMutex::require_worth_waiting(call, &self.mutex).map(|()| None);
        }
        FileMutex::attempt(call, &self.mutex)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        let _ = remove::file(&self.position.file_in(&self.process.folder));
    }
}

impl Position {
    fn file_in(&self, folder: &Path) -> PathBuf {
        folder.join(format!("{}.{}", self.number, self.process))
    }
}

impl Process {
    fn join(folder: &Path) -> Result<Arc<Self>> {
        loop {
            match platform::patiently(|| fs::create_dir(folder)) {
                Err(cause) if cause.kind() == ErrorKind::AlreadyExists => {}
                created => created.cannot("create", folder)?,
            }
            let name = format!("{:x}-{:016x}", std::process::id(), fastrand::u64(..));
            match FileMutex::try_acquire(&alive_file(folder, &name)) {
                Ok(alive @ Some(_)) => return Ok(Arc::new(Self { folder: folder.to_owned(), name, alive })),
                // Another process has taken the new file for that of a dead process.
                Ok(None) => {}
                // The last process to leave has just removed the folder.
                Err(error) if error.code == Code::NoEntry && !folder.is_symlink() => {}
                Err(error) => {
                    let _ = fs::remove_dir(folder);
                    return Err(error);
                }
            }
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.alive = None;
        collect(&self.folder);
    }
}

/// Deletes what dead processes have left in a line's folder, and the folder too if nobody is in line.
pub fn collect(folder: &Path) {
    let _ = living_tickets(folder, None);
    let _ = fs::remove_dir(folder);
}

fn alive_file(folder: &Path, process: &str) -> PathBuf {
    folder.join(format!("{process}.{ALIVE}"))
}

/// The tickets of the processes that are alive, as `own` is. The files of the other processes are deleted.
fn living_tickets(folder: &Path, own: Option<&str>) -> Result<Vec<Position>> {
    let mut tickets = Vec::new();
    let mut processes = BTreeSet::new();
    for entry in fs::read_dir(folder).unless_missing("list", folder)?.into_iter().flatten() {
        let name = entry.cannot("list", folder)?.file_name();
        match name.to_str().and_then(|name| name.split_once('.')) {
            Some((process, ALIVE)) => drop(processes.insert(process.to_owned())),
            Some((number, process)) => {
                let Ok(number) = number.parse() else { continue };
                processes.insert(process.to_owned());
                tickets.push(Position { number, process: process.to_owned() });
            }
            None => {}
        }
    }
    for process in processes.iter().filter(|process| Some(process.as_str()) != own) {
        // Releasing the file deletes it.
        let _unclaimed = match FileMutex::try_acquire(&alive_file(folder, process)) {
            Ok(None) => continue,
            // The folder has gone since it was listed.
            Err(error) if error.code == Code::NoEntry => None,
            taken => taken?,
        };
        for ticket in tickets.extract_if(.., |ticket| ticket.process == *process) {
            remove::file(&ticket.file_in(folder))?;
        }
    }
    Ok(tickets)
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::call::CancellationToken;

    /// A member of the line that stands for another process.
    fn another_process(mutex: &Path) -> Arc<Process> {
        Process::join(&mutex.with_extension(EXTENSION)).unwrap()
    }

    fn is_served(ticket: &Ticket) -> bool {
        ticket.place.reach_front(&Call::default()).now_or_never().is_some()
            && ticket.try_mutex(&Call::default()).unwrap().is_some()
    }

    /// What a process leaves that is killed with this ticket.
    fn leave_dead_ticket(mutex: &Path, number: u64) {
        let folder = mutex.with_extension(EXTENSION);
        fs::create_dir_all(&folder).unwrap();
        fs::write(alive_file(&folder, "dead"), "").unwrap();
        fs::write(folder.join(format!("{number}.dead")), "").unwrap();
    }

    fn is_empty(folder: &tempfile::TempDir) -> bool {
        fs::read_dir(folder).unwrap().next().is_none()
    }

    #[test]
    fn tickets_are_served_in_the_order_of_their_arrival_whichever_process_has_them() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let other = another_process(&mutex);
        let draw = |is_own| if is_own { Ticket::draw(&mutex) } else { Ticket::draw_for(other.clone(), &mutex) };
        let arrivals = [true, false, true, true, false, false, true, true, true, true, false, true];
        let mut line = Vec::from(arrivals.map(|is_own| draw(is_own).unwrap()));
        // Two processes have a file each.
        assert_eq!(fs::read_dir(&other.folder).unwrap().count(), line.len() + 2);
        while !line.is_empty() {
            let served: Vec<_> = (0..line.len()).filter(|at| is_served(&line[*at])).collect();
            assert_eq!(served, [0]);
            line.remove(0);
        }
        drop(other);
        assert!(is_empty(&top));
    }

    #[test]
    fn a_holder_without_a_ticket_is_waited_for_and_is_excluded() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let held = FileMutex::try_acquire(&mutex).unwrap();
        let ticket = Ticket::draw(&mutex).unwrap();
        assert!(!is_served(&ticket));
        drop(held);
        let _turn = ticket.wait(&Call::default()).now_or_never().unwrap().unwrap();
        assert!(FileMutex::try_acquire(&mutex).unwrap().is_none());
    }

    #[test]
    fn an_abort_gives_up_the_ticket_and_lets_nobody_jump_the_line() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let [first, second] = [(); 2].map(|()| Ticket::draw(&mutex).unwrap());
        let third = Ticket::draw_for(another_process(&mutex), &mutex).unwrap();
        let token = CancellationToken::new();
        token.cancel();
        let outcome = second.wait(&Call::default().aborted_by(token)).now_or_never().unwrap();
        assert_eq!(outcome.err().map(|error| error.code), Some(Code::Aborted));
        assert!(!is_served(&third));
        drop(first);
        assert!(is_served(&third));
    }

    #[test]
    fn a_dead_process_holds_nobody_up_and_its_files_go() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let ticket = Ticket::draw(&mutex).unwrap();
        leave_dead_ticket(&mutex, 0);
        assert!(is_served(&ticket));
        leave_dead_ticket(&mutex, 2);
        drop(ticket);
        assert!(is_empty(&top));
    }

    #[test]
    fn collecting_spares_the_living() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let folder = mutex.with_extension(EXTENSION);
        let ticket = Ticket::draw(&mutex).unwrap();
        leave_dead_ticket(&mutex, 2);
        collect(&folder);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
        drop(ticket);
        leave_dead_ticket(&mutex, 1);
        collect(&folder);
        assert!(is_empty(&top));
    }

    #[test]
    fn the_line_goes_on_after_its_folder_was_deleted() {
        let top = tempfile::tempdir().unwrap();
        let mutex = top.path().join("a.mutex");
        let earlier = Ticket::draw(&mutex).unwrap();
        fs::remove_dir_all(mutex.with_extension(EXTENSION)).unwrap();
        assert!(is_served(&earlier));
        assert!(is_served(&Ticket::draw(&mutex).unwrap()));
    }
}
