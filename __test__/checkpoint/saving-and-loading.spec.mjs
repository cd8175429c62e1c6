// The fast paths for writing, loading and listing, against JSON.stringify and JSON.parse.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, random, scratch, seeds } from '../support/index.mjs';
import { FIELDS, folderOf, settle } from './support.mjs';

const idOf = (number) => `ck-2026-05-18-${number.toString(16).padStart(8, '0')}`;
const create = (dir, fields) => api.createCheckpoint({ workspaceRoot: dir.dir, ...FIELDS, ...fields });
const nested = (depth) => JSON.parse(`${'['.repeat(depth)}1${']'.repeat(depth)}`);

const PARTS = [
  'plain words ',
  '"',
  '\\',
  '\n',
  '\0',
  '\x1f',
  '\x7f',
  'é',
  '€',
  '😀',
  '\ud83d',
  '\ude00',
  '\u2028',
  ']}',
];
function text(dice) {
  const parts = Array.from({ length: dice.pick([0, 3, 40, 300]) }, () => dice.pick(PARTS));
  const joined = parts.join('') + String.fromCharCode(dice.below(256));
  return dice.chance(0.7) ? joined.toWellFormed() : joined;
}

function value(dice, depth = 0) {
  const some = (make) => Array.from({ length: depth > 2 ? 0 : dice.below(4) }, make);
  const fixed = text(dice);
  return dice.pick([
    () => fixed,
    () => dice.pick([null, undefined, true, -0, 1e21, NaN, new Date(0), Object(fixed), () => {}]),
    () => ({ toJSON: (key) => key + fixed }),
    () => some(() => value(dice, depth + 1)),
    () => Object.fromEntries(some(() => [text(dice), value(dice, depth + 1)])),
  ])();
}

test.each(seeds(4))('the file is what JSON.stringify gives, and loads as JSON.parse reads it (seed %i)', (seed) => {
  const [dir, dice] = [scratch(), random(seed)];
  for (let round = 0; round < 50; round += 1) {
    const messages = Array.from({ length: dice.below(6) }, () => value(dice));
    const made = create(dir, { messages, name: text(dice), sessionId: text(dice), filesTouched: [text(dice)] });
    const expected = JSON.stringify(made, null, 2);
    expect(folderOf(dir).read(`${made.id}.json`)).toBe(expected);
    expect(api.loadCheckpoint(dir.dir, made.id)).toStrictEqual(JSON.parse(expected));
  }
});

/** JSON as no serialiser writes it: repeated and escaped keys, wrong types, and then perhaps a damaged byte. */
function handWritten(dice) {
  const keys = ['id', 'id', 'name', 'createdAt', 'sessionId', 'messages', 'filesTouched', 'gitHead', 'files', 'x'];
  keys.push('\\u0069d', 'm\\u0065ssages', '\\ud83d', '__proto__', 'é');
  const values = ['"2026"', '"2027"', '"\\ud83d"', '"é\\/"', '1e400', '-0', '0.10', 'null', '[]', '{"length":3}'];
  values.push('[1e400,"\\udc00",[2,3]]', '[{"id":"inner","messages":[1]} , "],[" ]', '"\\\\"', '[ "\\\\\\"" ]');
  const space = () => dice.pick(['', '', ' ', '\r\n', '\t']);
  const member = () => `${space()}"${dice.pick(keys)}"${space()}:${space()}${dice.pick(values)}${space()}`;
  const members = [`"id":"first"`, ...Array.from({ length: dice.below(8) }, member)];
  const bytes = [...Buffer.from(`${dice.pick(['', '', '\ufeff'])}${space()}{${members}}${space()}`)];
  if (dice.chance(0.5)) {
    const damage = Buffer.from('"\\,:[]{}0-.e u\0\n\f\x7f\xa0\xc3\xed\xf0\xff', 'latin1');
    bytes.splice(dice.below(bytes.length + 1), dice.below(2), ...(dice.chance(0.8) ? [dice.pick(damage)] : []));
  }
  return Buffer.from(bytes);
}

function plainLoad(file) {
  try {
    const parsed = JSON.parse(fs.readFileSync(file, 'utf8').replace(/^\ufeff/, ''));
    return typeof parsed.id === 'string' ? parsed : null;
  } catch {
    return null;
  }
}

function plainMeta(file, { id, name, createdAt, sessionId, messages, filesTouched, gitHead }) {
  const count = (list) => (Array.isArray(list) ? list.length : 0);
  const time = typeof createdAt === 'string' ? createdAt : fs.statSync(file).mtime.toISOString();
  const counts = { messageCount: count(messages), filesTouchedCount: count(filesTouched) };
  return { id, name, createdAt: time, sessionId, ...counts, gitHead };
}

test.each(seeds(6))('the metadata is what JSON.parse gives, whatever the file holds (seed %i)', (seed) => {
  const [dir, dice] = [scratch(), random(seed)];
  const expected = [];
  for (let number = 0; number < 400; number += 1) {
    const name = `${idOf(number)}.json`;
    const file = folderOf(dir)
      .write({ [name]: handWritten(dice) })
      .path(name);
    fs.utimesSync(file, 0, 1.7e9 + dice.below(10_000) / 10_000 + 0.00002);
    const loaded = plainLoad(file);
    expect(api.loadCheckpoint(dir.dir, idOf(number))).toStrictEqual(loaded);
    if (loaded) expected.unshift(plainMeta(file, loaded));
  }
  expected.sort((a, b) => (a.createdAt < b.createdAt) - (a.createdAt > b.createdAt));
  expect(expected.length).toBeGreaterThan(100);
  expect(api.listCheckpoints(dir.dir)).toEqual(expected);
  expect(api.formatCheckpointList(expected).split('\n')).toHaveLength(2 * expected.length + 4);
});

describe('the list', () => {
  test('sees a same-size edit whose modification time was put back', async () => {
    const dir = scratch();
    const file = folderOf(dir).path(`${create(dir, { name: 'one' }).id}.json`);
    const names = () => api.listCheckpoints(dir.dir).map(({ name }) => name);
    fs.utimesSync(file, 1000, 1000);
    await settle();
    expect(names()).toEqual(['one']);
    fs.writeFileSync(file, fs.readFileSync(file, 'utf8').replace('one', 'two'));
    fs.utimesSync(file, 1000, 1000);
    expect(names()).toEqual(['two']);
  });

  test('orders times by their UTF-16 units, half surrogate pairs included', () => {
    const [dir, times] = [scratch(), ['\uffff', '\ufffd', '\udc00', '\ud83d\ude00', '\ud83da', '\ud83d', 'é']];
    for (const [number, createdAt] of times.entries()) {
      folderOf(dir).write({ [`${idOf(number)}.json`]: JSON.stringify({ id: idOf(number), createdAt }) });
    }
    expect(api.listCheckpoints(dir.dir).map(({ createdAt }) => createdAt)).toEqual(times);
  });

  test('orders checkpoints as they were made, however quickly', () => {
    const dir = scratch();
    const ids = Array.from({ length: 50 }, () => create(dir).id);
    expect(api.listCheckpoints(dir.dir).map(({ id }) => id)).toEqual(ids.toReversed());
  });

  test('passes over pipes, devices and links that lead nowhere', () => {
    const dir = scratch();
    const { id } = create(dir);
    const file = (number) => folderOf(dir).path(`${idOf(number)}.json`);
    execFileSync('mkfifo', [file(1)]);
    ['/dev/zero', 'nowhere', file(4)].forEach((target, index) => fs.symlinkSync(target, file(index + 2)));
    expect(api.listCheckpoints(dir.dir).map((meta) => meta.id)).toEqual([id]);
    expect([1, 2, 3, 4].map((number) => api.loadCheckpoint(dir.dir, idOf(number)))).toEqual([null, null, null, null]);
  });
});

describe('limits', () => {
  test('values may lie 1,000 levels deep', () => {
    const dir = scratch();
    const { id } = create(dir, { messages: nested(999) });
    expect(JSON.stringify(api.loadCheckpoint(dir.dir, id).messages)).toBe(JSON.stringify(nested(999)));
  });

  test.each([1000, 200_000])('messages nested %i deep are refused, and leave nothing', async (depth) => {
    const [dir, messages] = [scratch(), nested(depth)];
    const refusal = { code: 'ERR_LIMIT_EXCEEDED', message: expect.stringMatching(/limit.*nesting|nesting limit/) };
    expect(() => create(dir, { messages })).toThrow(expect.objectContaining(refusal));
    const creating = new api.CheckpointStore(dir.dir).create({ ...FIELDS, messages, captureFiles: true });
    await expect(creating).rejects.toMatchObject(refusal);
    expect(dir.list()).toEqual([]);
  });

  test('a stored file is read at any depth', () => {
    const dir = scratch();
    const deep = `${'['.repeat(500_000)}${']'.repeat(500_000)}`;
    folderOf(dir).write({ [`${idOf(1)}.json`]: `{"id":"deep","name":${deep},"messages":[${deep},${deep}]}` });
    const metas = api.listCheckpoints(dir.dir);
    expect(metas.map(({ messageCount }) => messageCount)).toEqual([2]);
    expect(api.formatCheckpointList(metas)).toContain('2 messages');
    expect(api.loadCheckpoint(dir.dir, idOf(1)).messages.length).toBe(2);
  });

  test.each([2 ** 29, 2 ** 40])('a file of %i bytes, too long for a string, loads as null', async (size) => {
    const dir = scratch();
    fs.truncateSync(folderOf(dir).path(`${create(dir).id}.json`), size);
    const id = folderOf(dir).list().at(-1).replace('.json', '');
    expect(await new api.CheckpointStore(dir.dir).load(id)).toBe(null);
  });

  test('a conversation too large to load again is refused, and leaves nothing', () => {
    const dir = scratch();
    const messages = Array(60).fill({ role: 'user', content: 'x'.repeat(10_000_000) });
    const refusal = { code: 'ERR_LIMIT_EXCEEDED', message: expect.stringContaining('size limit') };
    expect(() => create(dir, { messages })).toThrow(expect.objectContaining(refusal));
    expect(dir.list()).toEqual([]);
  });
});
