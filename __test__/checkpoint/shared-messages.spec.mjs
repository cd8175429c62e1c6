// Checkpoints that share their messages.
import { randomBytes } from 'node:crypto';
import fs from 'node:fs';
import { describe, expect, test } from 'vitest';
import { api, inProcess, random, scratch, seeds } from '../support/index.mjs';
import { FIELDS, bytesOf, contents, folderOf, opened, plantFixture, remotely } from './support.mjs';

const SHARING = { shareMessages: true };
const logsOf = (dir) => folderOf(dir).at('.messages');
const said = (...texts) => texts.map((content) => ({ role: 'user', content }));
const noise = (length) => randomBytes(length / 2).toString('hex');

function sharing() {
  const workspace = opened(scratch().at('work').write({ a: 'then' }), SHARING);
  const save = (messages, fields) => workspace.store.create({ ...FIELDS, messages, ...fields });
  const timesStored = (text) =>
    Object.values(contents(folderOf(workspace.dir)))
      .join()
      .split(text).length - 1;
  return { ...workspace, save, timesStored };
}

test('every function and store of this release reads one, and no reader of *.json sees it', async () => {
  const { dir, store, capture } = sharing();
  const made = await capture({ name: 'first', messages: said('one', 'two'), filesTouched: ['a'] });
  const plain = new api.CheckpointStore(dir.dir);
  for (const loaded of [api.loadCheckpoint(dir.dir, made.id), await plain.load(made.id), await store.load(made.id)]) {
    expect(JSON.stringify(loaded)).toBe(JSON.stringify(made));
  }
  expect(Object.keys(contents(folderOf(dir))).filter((name) => name.endsWith('.json'))).toEqual([]);
  const whole = await plain.create(FIELDS);
  const meta = {
    id: made.id,
    name: 'first',
    createdAt: made.createdAt,
    sessionId: 's',
    messageCount: 2,
    filesTouchedCount: 1,
  };
  expect(api.listCheckpoints(dir.dir)).toEqual([expect.objectContaining({ id: whole.id }), meta]);
  await plain.prune({ keepLast: 2 });
  dir.write({ a: 'now' });
  expect((await plain.restoreFiles(made.id)).written).toEqual(['a']);
  expect([api.deleteCheckpoint(dir.dir, made.id), logsOf(dir).list()]).toEqual([true, []]);
});

test('200 checkpoints of a growing conversation take at most 5 times its size', async () => {
  const { dir, store, save } = sharing();
  const messages = Array.from({ length: 200 }, () => said(noise(3400), 'Go on.')).flat();
  for (let turn = 1; turn <= 200; turn += 1) await save(messages.slice(0, 2 * turn));
  expect(bytesOf(dir, { blocks: true })).toBeLessThan(5 * JSON.stringify(messages).length);
  expect((await store.load((await store.list())[0].id)).messages).toEqual(messages);
});

test('a fork shares with the session that it came from, and a stranger has a log of its own', async () => {
  const { dir, save, timesStored } = sharing();
  const [common, other] = [noise(1000), noise(1000)];
  await save(said(common), { sessionId: 'first' });
  await save(said(common, 'forked'), { sessionId: 'fork' });
  await save(said(other), { sessionId: 'stranger' });
  await save(said(common, 'more'), { sessionId: 'first' });
  expect([timesStored(common), logsOf(dir).list().length]).toEqual([1, 2]);
});

test('a conversation that has left most of a large log behind begins another', async () => {
  const { dir, store, save } = sharing();
  const long = await save(said(noise(5_000_000), 'kept'));
  const compacted = await save(said('a summary', 'kept'));
  expect(logsOf(dir).list()).toHaveLength(2);
  await store.delete(long.id);
  expect([await store.load(compacted.id), bytesOf(dir) < 2000]).toEqual([compacted, true]);
});

test.each(seeds(4))('any history comes back exactly, and only what is held stays stored (seed %i)', async (seed) => {
  const [dice, { dir, store, save }] = [random(seed), sharing()];
  let [messages, count] = [[], 0];
  const fresh = () => {
    const mark = `<${(count += 1)}>`;
    return dice.pick([
      mark,
      { content: `${mark}\n  ],\n😀\ud83d${'x'.repeat(dice.below(300))}` },
      [[mark], {}],
      { mark, gone: undefined },
    ]);
  };
  const at = () => dice.below(messages.length + 1);
  const held = new Map();
  for (let round = 0; round < 60; round += 1) {
    messages = dice.pick([
      () => [...messages, fresh(), fresh()],
      () => [...messages, dice.pick([null, {}, [], 7, ...messages])],
      () => messages.toSpliced(at(), 1, fresh()),
      () => messages.toReversed(),
      () => [fresh(), ...messages.slice(at())],
      () => messages.slice(0, at()),
    ])();
    held.set((await save(messages, { sessionId: dice.pick(['a', 'a', 'b']) })).id, JSON.stringify(messages));
    const [victim, fate] = [dice.pick([...held.keys()]), dice.below(10)];
    if (fate < 2) held.delete((await store.delete(victim)) && victim);
    if (fate === 2) held.delete(api.deleteCheckpoint(dir.dir, victim) && victim);
    if (fate === 3) for (const id of await store.prune({ keepLast: 5 })) held.delete(id);

    for (const [id, text] of held) expect(JSON.stringify(api.loadCheckpoint(dir.dir, id).messages)).toBe(text);
    const marks = (texts) => new Set([...texts].join().match(/<\d+>/g));
    expect(marks(Object.values(contents(folderOf(dir))))).toEqual(marks(held.values()));
  }
});

describe('damage', () => {
  const flipped = (bytes, at) => Buffer.from(bytes.with(at, bytes.at(at) ^ 1));
  describe.each([
    ['log', (dir) => logsOf(dir).path(logsOf(dir).list()[0])],
    ['own file', (dir, id) => folderOf(dir).path(`${id}.shared`)],
  ])("to a checkpoint's %s", (_, fileOf) => {
    test.each([
      ['is emptied', () => ''],
      ['loses its last line', (bytes) => bytes.subarray(0, bytes.lastIndexOf('\n', -2) + 1)],
      ['has a bit flipped near its end', (bytes) => flipped(bytes, -8)],
      ['has a bit flipped at its start', (bytes) => flipped(bytes, 0)],
    ])('that %s is reported, and spoils no later checkpoint', async (_, change) => {
      const { dir, store, save } = sharing();
      const { id, messages } = await save(said('the first', 'the second'));
      const file = fileOf(dir, id);
      fs.writeFileSync(file, change(fs.readFileSync(file)));
      await expect(store.load(id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
      expect(api.loadCheckpoint(dir.dir, id)).toBe(null);
      const later = await save([...messages, ...said('the third')]);
      expect([await store.delete(id), await store.load(later.id)]).toEqual([true, later]);
    });
  });

  test('by a missing log is reported, and the files can still be restored', async () => {
    const { dir, store, capture } = sharing();
    const { id } = await capture({ messages: said('lost') });
    logsOf(dir.write({ a: 'now' })).remove();
    await expect(store.load(id)).rejects.toMatchObject({ code: 'ERR_CHECKPOINT_DAMAGED' });
    expect((await store.restoreFiles(id)).written).toEqual(['a']);
  });

  test('that can be mended, and a later format, keep their messages', async () => {
    const { dir, store, save } = sharing();
    const made = await save(said('precious'));
    const [name, text] = [`${made.id}.shared`, folderOf(dir).read(`${made.id}.shared`)];
    folderOf(dir).write({ [name]: `${text},` });
    await store.prune({ keepLast: 0 });
    folderOf(dir).write({ [name]: text.replace('checkpoint 1', 'checkpoint 2') });
    await expect(store.load(made.id)).rejects.toMatchObject({ code: 'ERR_UNSUPPORTED_FORMAT' });
    await store.prune({ keepLast: 0 });
    folderOf(dir).write({ [name]: text });
    expect(await store.load(made.id)).toEqual(made);
  });
});

test('nothing is written or deleted through a link in place of the logs', async () => {
  const [{ dir, store, save }, outside] = [sharing(), scratch().write({ ['0'.repeat(16)]: 'theirs' })];
  const { id } = await save(said('one'));
  fs.symlinkSync(outside.dir, logsOf(dir).remove().dir);
  await expect(save(said('two'))).rejects.toMatchObject({ code: 'ERR_UNSAFE_PATH' });
  await store.delete(id);
  expect(contents(outside)).toEqual({ ['0'.repeat(16)]: 'theirs' });
});

describe('a kill', () => {
  test.each([
    ['messages-appended', 1],
    ['atomic-staged', 1],
    ['checkpoint-written', 2],
  ])('of a create at %s leaves it whole or absent', async (killAt, count) => {
    const { dir, store, save, timesStored } = sharing();
    const first = await save(said('one'));
    const outcome = await remotely(dir, 'create', [{ ...FIELDS, messages: said('one', 'killed') }], {
      ...SHARING,
      killAt,
    });
    expect([outcome, (await store.list()).length]).toEqual([{ signal: 'SIGKILL' }, count]);
    const next = await save(said('one', 'next'));
    await store.prune({ keepLast: 9 });
    expect([await store.load(first.id), await store.load(next.id), timesStored('killed')]).toEqual([
      first,
      next,
      count - 1,
    ]);
  });

  test.each(['messages-freeing', 'atomic-staged'])('of a deletion at %s harms no other checkpoint', async (killAt) => {
    const { dir, store, save, timesStored } = sharing();
    const [doomed, kept] = [await save(said('secret', 'common')), await save(said('common'))];
    expect(await remotely(dir, 'delete', [doomed.id], { killAt })).toEqual({ signal: 'SIGKILL' });
    expect(await store.load(kept.id)).toEqual(kept);
    await store.prune({ keepLast: 9 });
    expect([await store.load(kept.id), timesStored('secret'), logsOf(dir).list().length]).toEqual([kept, 0, 1]);
  });
});

test.each([
  ['create', 'messages-appended', 2],
  ['delete', 'messages-freeing', 0],
])('an abort of %s at %s comes too late, and the call resolves', async (method, abortAt, count) => {
  const { dir, store, save } = sharing();
  const work = (api, { root, method, fields, id }) => {
    const [store, { signal }] = [new api.CheckpointStore(root, { shareMessages: true }), new AbortController()];
    return method === 'create' ? store.create({ ...fields, messages: ['two'], signal }) : store.delete(id, { signal });
  };
  const { id } = await save(said('one'));
  const outcome = await inProcess(work, { root: dir.dir, method, fields: FIELDS, id }, { abortAt });
  expect([outcome, (await store.list()).length]).toEqual([{ wasAborted: true, value: expect.anything() }, count]);
});

test('a create that does not fit on the disk leaves the log as it was', async () => {
  const { dir, save } = sharing();
  await save(said('one'));
  const before = contents(folderOf(dir));
  const wrapper = ['bash', '-c', 'trap "" XFSZ; ulimit -f 16; exec "$@"', 'bash'];
  const { error } = await remotely(dir, 'create', [{ ...FIELDS, messages: said('one', noise(50_000)) }], {
    ...SHARING,
    wrapper,
  });
  expect([error.code, contents(folderOf(dir))]).toEqual(['EFBIG', before]);
});

test('processes that create, load and delete at once never see a wrong conversation', async () => {
  const { dir } = sharing();
  const churn = async (api, { root, fields, name }) => {
    const [store, wrong] = [new api.CheckpointStore(root, { shareMessages: true }), []];
    for (let round = 0; round < 30; round += 1) {
      const messages = ['common', `${name} ${round}`, `${name} ${round + 1}`];
      const { id } = await store.create({ ...fields, messages });
      for (const meta of await store.list()) await store.load(meta.id);
      if (`${(await store.load(id)).messages}` !== `${messages}`) wrong.push(id);
      if (round % 5) await store.delete(id);
    }
    return wrong;
  };
  const outcomes = await Promise.all(
    ['x', 'y', 'z'].map((name) => inProcess(churn, { root: dir.dir, fields: FIELDS, name })),
  );
  expect(outcomes).toEqual(Array(3).fill({ value: [] }));
});

test('shared checkpoints in format version 1 are read, and carried on', async () => {
  const { dir, store, save, timesStored } = sharing();
  plantFixture(dir, 'checkpoint-shared-v1');
  const conversations = await Promise.all((await store.list()).map(async ({ id }) => (await store.load(id)).messages));
  expect(conversations).toEqual([said('first', 'thïrd', 'fourth'), said('first', 'thïrd')]);
  await save(said('first', 'thïrd', 'fourth', 'fifth'));
  expect(timesStored('fourth')).toBe(1);
});
