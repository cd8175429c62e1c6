use std::{
    collections::HashSet,
    panic::catch_unwind,
    sync::{
        Barrier,
        atomic::{AtomicU64, Ordering},
    },
    thread,
};

use super::*;
use crate::error::{Code, error};

/// Each test has a pool of its own, so that it knows who can help.
fn pool_with(per_team: usize, in_all: usize) -> &'static Pool {
    Box::leak(Box::new(Pool::new([per_team; 2], [in_all; 2])))
}

fn on<T: Send>(pool: &'static Pool, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    stack::on_large_stack(|| pool.in_new_team(Load::Processor, work))
}

/// Ends only if `count` threads work on it at once.
fn meet(count: usize) -> Result<()> {
    let all = Barrier::new(count);
    for_each(0..count, |_| {
        all.wait();
        Ok(())
    })
}

fn count_leaves(depth: u32, visit: &(impl Fn() + Sync)) -> Result<u64> {
    visit();
    if depth == 0 { Ok(1) } else { Ok(map(0..3, |_| count_leaves(depth - 1, visit))?.into_iter().sum()) }
}

#[test]
fn results_keep_their_order_and_the_first_error_counts() {
    let pool = pool_with(3, 3);
    assert_eq!(on(pool, || map(0..1000, |number| Ok(number * 2))).unwrap(), Vec::from_iter((0..2000).step_by(2)));
    let failing = |number| if number < 500 { Ok(()) } else { Err(error!(Io, "{number}")) };
    assert_eq!(on(pool, || for_each(0..1000, failing)).unwrap_err().to_string(), "500");
}

#[test]
fn a_call_gets_all_the_helpers_that_it_may_have() {
    assert!(on(pool_with(31, 31), || meet(32)).is_ok());
}

#[test]
fn many_calls_share_a_bounded_number_of_threads() {
    let pool = pool_with(2, 3);
    let helpers = Mutex::new(HashSet::new());
    let note_helper = || {
        if thread::current().name() == Some("agent-state-pool") {
            lock(&helpers).insert(thread::current().id());
        }
    };
    thread::scope(|scope| {
        for _ in 0..12 {
            scope.spawn(|| assert_eq!(on(pool, || count_leaves(7, &note_helper)).unwrap(), 3u64.pow(7)));
        }
    });
    assert!(lock(&helpers).len() <= 3);
}

#[test]
fn a_small_call_ends_while_a_large_call_has_every_helper() {
    let pool = pool_with(2, 2);
    let step = Barrier::new(4);
    let stay_busy = |_| {
        step.wait();
        step.wait();
        Ok(())
    };
    thread::scope(|scope| {
        scope.spawn(|| on(pool, || for_each(0..3, stay_busy)).unwrap());
        step.wait();
        assert_eq!(on(pool, || count_leaves(2, &|| ())).unwrap(), 9);
        step.wait();
    });
}

#[test]
fn an_owner_that_waits_helps_its_helper() {
    let both = Barrier::new(2);
    let outcome = on(pool_with(1, 1), || {
        let owner = thread::current().id();
        for_each(0..2, |_| {
            both.wait();
            if thread::current().id() == owner { Ok(()) } else { meet(2) }
        })
    });
    assert!(outcome.is_ok());
}

#[test]
fn work_ends_where_no_thread_can_be_started() {
    let pool = Box::leak(Box::new(Pool::that_gets_no_threads()));
    assert_eq!(on(pool, || count_leaves(4, &|| ())).unwrap(), 81);
    let mut consumed = Vec::new();
    let consume = |number| {
        consumed.push(number);
        Ok(())
    };
    on(pool, || pipeline((0..5).map(|number| (number, 1)), 2, Ok, consume)).unwrap();
    assert_eq!(consumed, [0, 1, 2, 3, 4]);
}

#[test]
fn the_panic_of_a_helper_reaches_the_owner_and_spares_the_pool() {
    let pool = pool_with(1, 1);
    let both = Barrier::new(2);
    let panic_if_helper = || {
        let owner = thread::current().id();
        for_each(0..2, |_| {
            both.wait();
            assert_eq!(thread::current().id(), owner);
            Ok(())
        })
    };
    assert!(catch_unwind(std::panic::AssertUnwindSafe(|| on(pool, panic_if_helper))).is_err());
    assert!(on(pool, || meet(2)).is_ok());
}

#[test]
fn a_pipeline_keeps_the_order_and_the_weight_and_stops_at_an_error() {
    let next = AtomicU64::new(0);
    let make = |number: u64| {
        assert!(number < next.load(Ordering::SeqCst) + 4);
        if number == 900 { Err(error!(Io, "Cannot make it")) } else { Ok(number) }
    };
    let consume = |number| {
        assert_eq!(next.fetch_add(1, Ordering::SeqCst), number);
        Ok(())
    };
    let outcome = on(pool_with(3, 3), || pipeline((0..1000).map(|number| (number, 10)), 40, make, consume));
    assert_eq!((outcome.unwrap_err().code, next.into_inner()), (Code::Io, 900));
}

#[test]
fn the_deepest_tree_fits_whatever_stack_the_caller_has() {
    fn descend(depth: u32) -> Result<u32> {
        let frame = std::hint::black_box([0u8; 2048]);
        let below = map([depth, 0], |depth| if depth == 0 { Ok(0) } else { descend(depth - 1) })?;
        Ok(below[0] + 1 + u32::from(std::hint::black_box(&frame)[0]))
    }
    let caller = thread::Builder::new().stack_size(128 << 10).spawn(|| descend(2047)).unwrap();
    assert_eq!(caller.join().unwrap().unwrap(), 2048);
}
