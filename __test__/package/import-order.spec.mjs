// The check that keeps the Rust imports running one way.
import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { expect, test } from 'vitest';
import { packageRoot, scratch } from '../support/index.mjs';

const CRATE = {
  'lib.rs': 'mod checkpoint; mod error; mod fs; mod git; mod node; mod worktree;',
  'error.rs': 'pub struct Error;',
  'fs/mod.rs': 'mod walk; pub use walk::Walk;',
  'fs/walk.rs': 'use crate::error::Error; pub struct Walk;',
  'git/mod.rs': 'pub use crate::fs::Walk; pub struct Id; pub fn open() {}',
  'checkpoint.rs': 'pub struct Store;',
  'node.rs': 'use napi::Env; use crate::worktree::Item; #[napi] fn open() {}',
  'worktree/mod.rs': 'mod item; mod lock; mod sync; pub use item::Item; pub use sync::*; struct Shared;',
  'worktree/item.rs': 'use super::{Shared, sync}; pub struct Item; fn f() { sync::run() }',
  'worktree/sync.rs': 'use super::lock::Lock; pub fn run() {}',
  'worktree/lock.rs': 'pub struct Lock;',
};

/** Checks the crate with a line added to some of its files. */
function check(added) {
  const changed = Object.entries(added).map(([file, line]) => [file, `${CRATE[file] ?? ''}\n${line}`]);
  const source = scratch().write({ ...CRATE, ...Object.fromEntries(changed) });
  const script = path.join(packageRoot, 'scripts/check-imports.mjs');
  const { status, stderr } = spawnSync(process.execPath, [script, source.dir], { encoding: 'utf8' });
  return { status, stderr };
}

test.each([
  ['a use', 'use crate::git::Id;'],
  ['a nested group', 'use crate::{error::Error as E, git::{self, Id}};'],
  ['a glob', 'use crate::git::*;'],
  ['super', 'use super::super::git::Id;'],
  ['an inline path', 'fn f() { crate::git::open() }'],
  ['a path in a macro', 'macro_rules! m { () => { $crate::git::open() } }'],
  ['an inline module', 'mod imp { use super::super::super::git::Id; }'],
  ["a higher layer's re-export", 'use crate::git::Walk as Again;'],
  ['code that follows test code', '#[cfg(test)] mod tests { } use crate::git::Id;'],
  ['a field that follows one for tests', 'struct S { #[cfg(test)] a: u8, b: crate::git::Id }'],
  ['code that is not only for tests', '#[cfg(any(test, unix))] use crate::git::Id;'],
  ['code that is not for tests', '#[cfg(all(unix, not(test)))] use crate::git::Id;'],
  ['code after awkward literals', `fn f<'a>(_: &'a u8) { ('"', "//", r#"/*"#, '{'); crate::git::open() }`],
])('an import that runs back up is found in %s', (_, line) => {
  expect(check({ 'fs/walk.rs': line })).toEqual({
    status: 1,
    stderr: expect.stringMatching(/^fs may not import git: fs\/walk.rs:2 imports \S+ from git\/mod.rs\n$/),
  });
});

test.each([
  ['a use', { 'worktree/lock.rs': 'use super::sync::run;' }],
  ['a path through an imported module', { 'worktree/lock.rs': 'use super::sync; fn f() { sync::run() }' }],
  ['a re-export of everything', { 'worktree/lock.rs': 'use crate::worktree::run;' }],
  ['a glob', { 'worktree/lock.rs': 'use super::*; fn f() { run() }' }],
])('a circle is found through %s', (_, added) => {
  const { status, stderr } = check(added);
  expect([status, stderr.match(/^ {2}\S+/gm)]).toEqual([1, ['  worktree/lock.rs:2', '  worktree/sync.rs:1']]);
});

test.each([
  [
    'a longer circle, through a re-export',
    { 'worktree/lock.rs': 'use super::Item;' },
    /circle:\n.*item.rs:1 .*\n.*sync.rs:1 .*\n.*lock.rs:2 imports super::Item from worktree\/item.rs\n$/,
  ],
  [
    'a circle of a parent and its child',
    { 'worktree/mod.rs': 'fn f(_: Item) {}' },
    /circle:\n.*item.rs:1.*\n.*mod.rs:2/,
  ],
  [
    'one feature importing another',
    { 'checkpoint.rs': 'use crate::worktree::Item;' },
    /^checkpoint may not import worktree/,
  ],
  ['an import of napi', { 'git/mod.rs': 'use napi_derive::napi;' }, /^Only node may use napi: git\/mod.rs:2/],
  ["napi's attribute", { 'git/mod.rs': '#[napi] fn f() {}' }, /^Only node may use napi: git\/mod.rs:2/],
  ['a module without a layer', { 'lib.rs': 'mod misc;', 'misc.rs': '' }, /^misc has no place/],
])('the check fails on %s', (_, added, message) => {
  expect(check(added)).toEqual({ status: 1, stderr: expect.stringMatching(message) });
});

test.each([
  ['a parent that only declares and re-exports its children', {}],
  ['comments and strings', { 'fs/walk.rs': '// crate::git::Id\n/* /* */ napi */ const A: &str = "crate::git::Id";' }],
  ['a test module', { 'fs/walk.rs': '#[cfg(all(test, unix))] mod tests { use crate::git::Id; }' }],
  ['a function for tests', { 'fs/walk.rs': '#[cfg(test)] fn f<A, B>() -> Result<A, B> { crate::git::open() }' }],
  ['a file of tests', { 'fs/mod.rs': '#[cfg(test)] mod tests;', 'fs/tests.rs': 'use crate::git::Id;' }],
  ['a variable that is named like a module', { 'worktree/mod.rs': 'fn f(item: u8) -> u8 { item }' }],
  ['a circle in a lower layer', { 'fs/mod.rs': 'pub fn f(_: Walk) {}', 'fs/walk.rs': 'use super::f;' }],
])('the check lets %s pass', (_, added) => {
  expect(check(added)).toEqual({ status: 0, stderr: '' });
});
