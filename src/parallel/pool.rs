//! The one pool of threads, which only ever helps.
//!
//! A thread that has much to do offers a *job* and works on it itself. Idle threads of the pool may join in. So no job
//! waits for a thread, and a job is finished even if no thread can be started.
//!
//! The jobs of one call form a tree, and share a *team*, which bounds their helpers. An owner that waits for its helpers
//! works on the jobs below its own meanwhile. It takes no other job, so its stack is never deeper than the tree.

use std::{
    any::Any,
    cell::RefCell,
    io,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    sync::{
        Arc, Condvar, LazyLock, Mutex, MutexGuard, PoisonError,
        atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use super::{Budget, stack};

/// A thread ends once it has been idle for this long.
const MOST_IDLE_TIME: Duration = Duration::from_secs(5);
/// After the system has refused a thread, the pool does not ask again for this long.
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_millis(100);

/// What a team's threads spend their time on. Each kind has its own share of the pool.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Load {
    Processor,
    Disk,
}

pub struct Pool {
    state: Mutex<State>,
    has_work: Condvar,
    /// By [`Load`]: the most helpers that one team gets.
    most_per_team: [usize; 2],
    /// By [`Load`]: the most helpers that all teams together get.
    most_in_all: [usize; 2],
    start_thread: fn(&'static Pool) -> io::Result<()>,
}

#[derive(Default)]
struct State {
    /// The jobs that may still have work to give out, oldest first.
    offers: Vec<Offer>,
    /// By [`Load`]: the pool's threads that are helping.
    helping: [usize; 2],
    idle_threads: usize,
    /// A thread has been woken or started, and has not looked for work yet. It calls the next thread when it has.
    is_thread_coming: bool,
    refused_at: Option<Instant>,
}

#[derive(Clone)]
struct Offer {
    job: Arc<Job>,
    /// It really lives only until its owner leaves [`share`].
    help: &'static (dyn Fn() + Sync),
}

// The atomics of a team and of a job change only under the pool's lock.
struct Team {
    pool: &'static Pool,
    load: Load,
    /// The pool's threads that work for this team.
    helpers: AtomicUsize,
    sleeping_owners: AtomicUsize,
}

struct Job {
    team: Arc<Team>,
    parent: Option<Arc<Job>>,
    /// The threads that are inside the job's `help`.
    helpers: AtomicUsize,
    is_owner_asleep: AtomicBool,
    wake_owner: Condvar,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

thread_local! {
    /// The job that this thread works on.
    static CURRENT: RefCell<Option<Arc<Job>>> = const { RefCell::new(None) };
}

/// The load of the team that this thread works in.
pub fn current_load() -> Option<Load> {
    CURRENT.with_borrow(|job| job.as_ref().map(|job| job.team.load))
}

/// Runs `own` on this thread, while any number of other threads may run `help`. Returns when all have ended.
///
/// `own` must get the job done without help. A `help` that returns says that nothing is left for further helpers.
pub fn share<T>(help: &(dyn Fn() + Sync), own: impl FnOnce() -> T) -> T {
    let parent = CURRENT.with_borrow(Clone::clone);
    let team = parent.as_ref().map_or_else(|| Pool::shared().new_team(Load::Processor), |parent| parent.team.clone());
    let pool = team.pool;
    let job = Job::new(team, parent);

    // SAFETY: `help` is only called by a thread that is counted in `job.helpers`, and a thread is only counted while
    // the job is on offer. `Closing` withdraws the offer and waits until the count is zero, also during a panic.
    #[expect(unsafe_code, reason = "threads that outlive the call borrow from it")]
    let help = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(help) };
    let closing = Closing(&job);
    pool.offer(Offer { job: job.clone(), help });
    let value = job.work_on(own);
    drop(closing);

    let panic = job.panic.lock().unwrap_or_else(PoisonError::into_inner).take();
    panic.map_or(value, |panic| resume_unwind(panic))
}

struct Closing<'a>(&'a Arc<Job>);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        self.0.team.pool.close(self.0);
    }
}

impl Job {
    fn new(team: Arc<Team>, parent: Option<Arc<Self>>) -> Arc<Self> {
        Arc::new(Self {
            team,
            parent,
            helpers: 0.into(),
            is_owner_asleep: false.into(),
            wake_owner: Condvar::new(),
            panic: Mutex::default(),
        })
    }

    /// The jobs that `work` offers lie below this job.
    fn work_on<T>(self: &Arc<Self>, work: impl FnOnce() -> T) -> T {
        struct Restore(Option<Arc<Job>>);

        impl Drop for Restore {
            fn drop(&mut self) {
                CURRENT.set(self.0.take());
            }
        }

        let _restore = Restore(CURRENT.replace(Some(self.clone())));
        work()
    }

    fn ancestors(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(self.parent.as_deref(), |job| job.parent.as_deref())
    }

    fn is_below(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.team, &other.team) && self.ancestors().any(|job| std::ptr::eq(job, other))
    }
}

impl Pool {
    pub fn shared() -> &'static Self {
        static POOL: LazyLock<Pool> = LazyLock::new(|| {
            let budget = Budget::of_this_process();
            let most_per_team = [budget.threads_per_call() - 1, budget.disk_helpers()];
            Pool::new(most_per_team, [budget.computing_helpers(), budget.disk_helpers()])
        });
        &POOL
    }

    pub fn new(most_per_team: [usize; 2], most_in_all: [usize; 2]) -> Self {
        Self {
            state: Mutex::default(),
            has_work: Condvar::new(),
            most_per_team,
            most_in_all,
            start_thread: |pool| stack::spawn("agent-state-pool", || pool.serve()),
        }
    }

    #[cfg(test)]
    pub fn that_gets_no_threads() -> Self {
        Self { start_thread: |_| Err(io::ErrorKind::WouldBlock.into()), ..Self::new([4, 4], [4, 4]) }
    }

    /// The jobs that `work` offers belong to a new team.
    pub fn in_new_team<T>(&'static self, load: Load, work: impl FnOnce() -> T) -> T {
        Job::new(self.new_team(load), None).work_on(work)
    }

    fn new_team(&'static self, load: Load) -> Arc<Team> {
        Arc::new(Team { pool: self, load, helpers: 0.into(), sleeping_owners: 0.into() })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn offer(&'static self, offer: Offer) {
        let job = offer.job.clone();
        let mut state = self.lock();
        state.offers.push(offer);
        if job.team.sleeping_owners.load(Relaxed) > 0 {
            let sleeping = job.ancestors().filter(|above| above.is_owner_asleep.swap(false, Relaxed));
            sleeping.for_each(|above| above.wake_owner.notify_one());
        }
        if self.has_room(&state, &job.team) {
            self.call_thread(&mut state);
        }
    }

    /// Ends the offer, and waits for the job's helpers.
    fn close(&'static self, job: &Arc<Job>) {
        let mut state = self.lock();
        state.withdraw(job);
        while job.helpers.load(Relaxed) > 0 {
            let below = state.offers.iter().find(|offer| offer.job.is_below(job));
            if let Some(offer) = below.filter(|_| stack::is_large()).cloned() {
                state = self.help(state, &offer);
                continue;
            }
            job.is_owner_asleep.store(true, Relaxed);
            job.team.sleeping_owners.fetch_add(1, Relaxed);
            state = job.wake_owner.wait(state).unwrap_or_else(PoisonError::into_inner);
            job.team.sleeping_owners.fetch_sub(1, Relaxed);
            job.is_owner_asleep.store(false, Relaxed);
        }
    }

    fn has_room(&self, state: &State, team: &Team) -> bool {
        let load = team.load as usize;
        team.helpers.load(Relaxed) < self.most_per_team[load] && state.helping[load] < self.most_in_all[load]
    }

    /// The oldest job of the team with the fewest helpers. In a walk, that job is nearest to the top and so the largest.
    fn neediest<'a>(&self, state: &'a State) -> Option<&'a Offer> {
        let open = state.offers.iter().filter(|offer| self.has_room(state, &offer.job.team));
        open.min_by_key(|offer| offer.job.team.helpers.load(Relaxed))
    }

    /// A thread is started only while all others are helping, so `most_in_all` bounds the threads too.
    fn call_thread(&'static self, state: &mut State) {
        if state.is_thread_coming {
            return;
        }
        if state.idle_threads > 0 {
            state.is_thread_coming = true;
            self.has_work.notify_one();
        } else if state.refused_at.is_none_or(|then| then.elapsed() > PAUSE_AFTER_REFUSAL) {
            state.is_thread_coming = (self.start_thread)(self).is_ok();
            state.refused_at = (!state.is_thread_coming).then(Instant::now);
        }
    }

    /// The life of one of the pool's threads.
    fn serve(&'static self) {
        let mut state = self.lock();
        let mut has_idled_out = false;
        loop {
            state.is_thread_coming = false;
            while let Some(offer) = self.neediest(&state).cloned() {
                let team = &offer.job.team;
                team.helpers.fetch_add(1, Relaxed);
                state.helping[team.load as usize] += 1;
                if self.neediest(&state).is_some() {
                    self.call_thread(&mut state);
                }
                state = self.help(state, &offer);
                team.helpers.fetch_sub(1, Relaxed);
                state.helping[team.load as usize] -= 1;
                has_idled_out = false;
            }
            if has_idled_out {
                return;
            }
            state.idle_threads += 1;
            let (woken, wait) =
                self.has_work.wait_timeout(state, MOST_IDLE_TIME).unwrap_or_else(PoisonError::into_inner);
            state = woken;
            state.idle_threads -= 1;
            has_idled_out = wait.timed_out();
        }
    }

    /// Works on another thread's job, without the lock. A panic is passed on to the job's owner.
    fn help<'a>(&'a self, state: MutexGuard<'a, State>, offer: &Offer) -> MutexGuard<'a, State> {
        let job = &offer.job;
        job.helpers.fetch_add(1, Relaxed);
        drop(state);

        if let Err(panic) = catch_unwind(AssertUnwindSafe(|| job.work_on(offer.help))) {
            *job.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }

        let mut state = self.lock();
        state.withdraw(job);
        if job.helpers.fetch_sub(1, Relaxed) == 1 && job.is_owner_asleep.load(Relaxed) {
            job.wake_owner.notify_one();
        }
        state
    }
}

impl State {
    fn withdraw(&mut self, job: &Arc<Job>) {
        if let Some(position) = self.offers.iter().rposition(|offer| Arc::ptr_eq(&offer.job, job)) {
            self.offers.remove(position);
        }
    }
}
