//! A command's processes on Windows, where a job object holds them.
//!
//! A process keeps the id of a parent that has ended, and that id is soon given out again, so parents prove nothing.

#![expect(unsafe_code, reason = "the standard library has no job objects")]

use std::{
    io,
    os::windows::{
        io::{AsRawHandle, HandleOrNull, OwnedHandle},
        process::CommandExt,
    },
    path::Path,
    process::{Child, Command},
    ptr, thread,
    time::Instant,
};

use windows_sys::Win32::{
    Foundation::{HANDLE, NTSTATUS},
    System::{
        Console::GetConsoleCP,
        JobObjects::{
            AssignProcessToJobObject, CreateJobObjectW, JOBOBJECT_BASIC_ACCOUNTING_INFORMATION,
            JobObjectBasicAccountingInformation, QueryInformationJobObject, TerminateJobObject,
        },
        Threading::{CREATE_NO_WINDOW, CREATE_SUSPENDED},
    },
};

use super::{Ending, GRACE_FOR_GIT, POLL};

// `ResumeThread` would need the handle of the first thread, which the standard library keeps to itself.
#[link(name = "ntdll")]
unsafe extern "system" {
    fn NtResumeProcess(process: HANDLE) -> NTSTATUS;
}

pub fn prepare(command: &mut Command) -> &mut Command {
    // A hidden console outlives git for a moment, and until then nobody can delete the folder that it was started in.
    if let Some(programs) = Path::new(command.get_program()).parent().map(Path::to_owned) {
        command.current_dir(programs);
    }
    command.creation_flags(window_flags())
}

/// Under a host without a console, such as an editor, each command would open a window. A console that we do have is
/// shared, so that a signer can ask for a passphrase and Ctrl-C reaches git.
fn window_flags() -> u32 {
    // SAFETY: the call takes no argument.
    let has_console = unsafe { GetConsoleCP() } != 0;
    if has_console { 0 } else { CREATE_NO_WINDOW }
}

/// A git command, and all that it starts. Closing the job ends none of them.
pub struct Family {
    job: OwnedHandle,
}

impl Family {
    /// The command runs only once it is in the job, since the `git.exe` on the `PATH` starts the real one at once.
    pub fn start(
        command: &mut Command,
        spawn: impl FnOnce(&mut Command) -> io::Result<Child>,
    ) -> io::Result<(Child, Self)> {
        // SAFETY: both arguments may be null. The result is null, or a handle that nobody else owns.
        let job = unsafe { HandleOrNull::from_raw_handle(CreateJobObjectW(ptr::null(), ptr::null())) };
        let job = OwnedHandle::try_from(job).map_err(|_| io::Error::last_os_error())?;
        let mut child = spawn(prepare(command).creation_flags(window_flags() | CREATE_SUSPENDED))?;
        match run_in(&job, &child) {
            Ok(()) => Ok((child, Self { job })),
            Err(cause) => child.kill().and(Err(cause)),
        }
    }

    /// Windows has no way to ask a program to end.
    pub fn end(&self) -> Ending {
        // SAFETY: `self` keeps the handle open.
        unsafe { TerminateJobObject(self.job.as_raw_handle(), 1) };
        // Their files stay open until they are gone.
        let started = Instant::now();
        while self.has_processes() && started.elapsed() < GRACE_FOR_GIT {
            thread::sleep(POLL);
        }
        Ending::Killed
    }

    fn has_processes(&self) -> bool {
        let mut counts = JOBOBJECT_BASIC_ACCOUNTING_INFORMATION::default();
        let (job, kind, size) = (self.job.as_raw_handle(), JobObjectBasicAccountingInformation, size_of_val(&counts));
        // SAFETY: `self` keeps the handle open, and `counts` is of that kind and that size.
        unsafe { QueryInformationJobObject(job, kind, (&raw mut counts).cast(), size as u32, ptr::null_mut()) };
        counts.ActiveProcesses > 0
    }
}

fn run_in(job: &OwnedHandle, suspended: &Child) -> io::Result<()> {
    // SAFETY: both handles are open for as long as they are borrowed.
    if unsafe { AssignProcessToJobObject(job.as_raw_handle(), suspended.as_raw_handle()) } == 0 {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: the handle is open for as long as it is borrowed.
    match unsafe { NtResumeProcess(suspended.as_raw_handle()) } {
        0.. => Ok(()),
        status => Err(io::Error::other(format!("the process did not start, with the status {status:#x}"))),
    }
}
