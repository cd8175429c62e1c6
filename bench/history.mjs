// Sessions with a history on each remote store, near and far: a turn, a cold hydrate, and what travels and is stored.
import fs from 'node:fs';
import path from 'node:path';
import { FilesystemSessionStore } from '../index.js';
import { startLink } from './slow-link.mjs';
import * as session from './snapshot-session.mjs';
import { STORES, onEachServer, open } from './stores.mjs';

export const title = 'History';
export const baseline = 'tar and node:zlib for a near commit, and otherwise the same store without history';

/** @typedef {import('./measure.mjs').Bench} Bench */
/** @typedef {ReturnType<typeof open>} Store */
/** @typedef {{ bytes: number, requests: number }} Traffic */

const { ID, MB } = session;
const OPTIONS = { history: 10 };
const TURNS_COUNTED = 12;
const FAR = { roundTripMs: 20, bytesPerSecond: 12.5 * MB };
/** A cold hydrate may take one and a half times as long as that of a whole archive. */
const HYDRATE_TARGET = 0.67;
/** The two layouts share a server and a session id, so each has an epoch of its own. */
const EPOCHS = { ours: 1, baseline: 2 };

/** @type {(part: number, whole: number) => string} */
const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)}%`;

/** @type {(store: Store, epoch: number) => Promise<import('../index.js').SnapshotCommitResult>} */
async function commit(store, epoch) {
  const { version } = await store.probeSnapshot(ID, epoch);
  return store.commitSnapshot(ID, { baseVersion: version, turnKey: `t${version}` }, epoch);
}

/** One session, stored in both layouts. */
class Rig {
  turns = 0;

  /** @type {Store[]} */
  stores = [];

  /**
   * @param {string} root
   * @param {import('../scripts/servers.mjs').Server['recipe']} recipe
   * @param {string} original A state folder to start from.
   */
  constructor(root, recipe, original) {
    this.root = root;
    this.recipe = recipe;
    this.state = path.join(root, 'state');
    this.copy = path.join(root, 'copy');
    // A process remembers a session's last archive by its path, and a commit with a history would make it forget.
    this.stateOf = { ours: this.state, baseline: path.join(root, 'alias') };
    fs.cpSync(original, this.state, { recursive: true });
    fs.symlinkSync(this.state, this.stateOf.baseline, 'junction');
  }

  /** @type {(folder: string, options?: object, port?: number) => Store} */
  open(folder, options, port) {
    const store = open(this.recipe(folder, options, { port }));
    this.stores.push(store);
    return store;
  }

  play() {
    session.playTurn(this.state, (this.turns += 1));
  }

  /** A side's `before`, which plays one turn in each round for all sides. */
  eachRound() {
    let played = -1;
    return (/** @type {number} */ round) => round > played && ((played = round), this.play());
  }

  /** @type {(side: keyof EPOCHS, before: (round: number) => unknown, port?: number) => import('./measure.mjs').Side} */
  committing(side, before, port) {
    const [writer, reader] = [
      this.open(this.stateOf[side], side === 'ours' ? OPTIONS : {}, port),
      this.open(this.copy),
    ];
    let baseVersion = 0;
    return {
      before: async (round) => (before(round), (baseVersion = (await writer.probeSnapshot(ID, EPOCHS[side])).version)),
      run: () => writer.commitSnapshot(ID, { baseVersion, turnKey: `t${baseVersion}` }, EPOCHS[side]),
      after: () => reader.hydrateSnapshot(ID, EPOCHS[side]).then(() => session.fingerprint(this.copy)),
    };
  }

  /** @type {(port?: number) => Record<keyof EPOCHS, import('./measure.mjs').Side>} */
  hydrating(port) {
    const reader = this.open(this.copy, {}, port);
    const side = (/** @type {number} */ epoch) => ({
      before: () => fs.rmSync(this.copy, { recursive: true, force: true }),
      run: () => reader.hydrateSnapshot(ID, epoch),
      after: () => session.fingerprint(this.copy),
    });
    return { ours: side(EPOCHS.ours), baseline: side(EPOCHS.baseline) };
  }

  async close() {
    await Promise.all(this.stores.map((store) => store.close?.()));
    fs.rmSync(this.root, { recursive: true });
  }
}

/** @type {(bench: Bench, name: string, server: import('../scripts/servers.mjs').Server, original: string) => Promise<void>} */
async function onServer(bench, name, server, original) {
  const [rig, link] = [
    new Rig(path.join(bench.scratch, name), server.recipe, original),
    await startLink(server.port, FAR),
  ];
  const [size, rounds] = bench.quick ? ['5 MB', 1] : ['50 MB', 9];
  const writer = rig.open(rig.state, OPTIONS);
  for (let turn = 0; turn < (bench.quick ? 2 : 25); turn += 1) await commit(writer, EPOCHS.ours).then(() => rig.play());

  const [archive, near] = [path.join(rig.root, 'original.tar.br'), rig.eachRound()];
  await bench.compare({
    operation: `a turn's commit, ${name}`,
    size,
    target: bench.quick ? undefined : 15,
    rounds: bench.quick ? 1 : 21,
    ours: rig.committing('ours', near),
    baseline: {
      before: near,
      run: () => session.packAsOriginal(rig.state, archive),
      after: () => session.fingerprint(rig.state),
    },
  });
  // The link's address counts as another store's, so the folder moves there with an epoch that is new.
  const { sizeBytes = 0 } = await commit(rig.open(rig.stateOf.baseline, {}, link.port), EPOCHS.baseline);
  const far = rig.eachRound();
  const [ours, whole] = [rig.committing('ours', far, link.port), rig.committing('baseline', far, link.port)];
  await bench.compare({ operation: `a turn's commit, ${name}, far`, size, rounds, ours, baseline: whole });
  const hydrate = { size, rounds, target: HYDRATE_TARGET };
  await bench.compare({ operation: `cold hydrate, ${name}`, ...hydrate, ...rig.hydrating() });
  await bench.compare({ operation: `cold hydrate, ${name}, far`, ...hydrate, ...rig.hydrating(link.port) });

  /** @type {(work: () => Promise<unknown>) => Promise<Traffic>} */
  const trafficOf = async (work) => {
    const [before, , after] = [link.counts(), await work(), link.counts()];
    const bytes = after.sent + after.received - before.sent - before.received;
    return { bytes, requests: after.requests - before.requests };
  };
  /** @type {(label: string, traffic: Traffic) => void} */
  const note = (label, { bytes, requests }) =>
    bench.note(`${name}: ${label}`, `${percent(bytes, sizeBytes)} of the archive, in ${requests} requests`);
  const [sender, receiver] = [rig.open(rig.state, OPTIONS, link.port), rig.open(rig.copy, {}, link.port)];
  const receive = () => receiver.hydrateSnapshot(ID, EPOCHS.ours);
  await Promise.all([sender.exists(ID), receiver.exists(ID)]);
  // Some commits also check or move old packs, so one turn does not stand for all.
  /** @type {Traffic[][]} */
  const [turns, hydrates] = [[], []];
  while (turns.length < (bench.quick ? 1 : TURNS_COUNTED)) {
    rig.play();
    turns.push(await trafficOf(() => commit(sender, EPOCHS.ours)));
    hydrates.push(await trafficOf(receive));
  }
  for (const all of [turns, hydrates]) all.sort((a, b) => a.bytes - b.bytes);
  note(`the median of ${turns.length} turns`, turns[turns.length >> 1]);
  note('the largest of those turns', turns[turns.length - 1]);
  note('a hydrate from one turn behind', hydrates[hydrates.length >> 1]);
  fs.rmSync(rig.copy, { recursive: true });
  note('a cold hydrate', await trafficOf(receive));
  await rig.close();
  await link.stop();
}

/**
 * Which packs there are does not depend on the store, and a folder's are the quickest to count.
 * @type {(bench: Bench, original: string, size: string, turns: number) => Promise<void>}
 */
async function age(bench, original, size, turns) {
  const root = path.join(bench.scratch, 'aged');
  const shelf = path.join(root, 'store');
  const rig = new Rig(root, (state, options) => [FilesystemSessionStore.name, shelf, state, options], original);
  const [writer, packs] = [rig.open(rig.state, OPTIONS), path.join(shelf, `${ID}.e${EPOCHS.ours}.packs`)];
  await commit(writer, EPOCHS.ours);
  const sizeOf = (/** @type {string[]} */ names) =>
    names.reduce((sum, it) => sum + fs.statSync(path.join(packs, it)).size, 0);
  let [known, mostPacks, mostStored] = [fs.readdirSync(packs), 0, 0];
  const shares = [];
  while (rig.turns < turns) {
    rig.play();
    const { version, sizeBytes = 0 } = await commit(writer, EPOCHS.ours);
    const [now, manifest] = [fs.readdirSync(packs), sizeOf([`../${ID}.e${EPOCHS.ours}.v${version}.tar.br`])];
    shares.push((sizeOf(now.filter((name) => !known.includes(name))) + manifest) / sizeBytes);
    [known, mostPacks, mostStored] = [
      now,
      Math.max(mostPacks, now.length),
      Math.max(mostStored, sizeOf(now) / sizeBytes),
    ];
  }
  const [label, hasTargets] = [`${turns} turns of ${size}`, size === '50 MB'];
  const [median, total] = [shares.toSorted((a, b) => a - b)[turns >> 1], shares.reduce((a, b) => a + b)];
  bench.note(
    `${label}: sent in the median turn`,
    `${percent(median, 1)} of the archive`,
    hasTargets ? 'at most 4%' : '',
  );
  bench.note(`${label}: sent on average`, `${percent(total, turns)} of the archive`, hasTargets ? 'at most 8%' : '');
  const stored = `${mostStored.toFixed(2)} times one archive, in up to ${mostPacks} packs`;
  bench.note(
    `${label}: the most stored for ${OPTIONS.history + 1} versions`,
    stored,
    hasTargets ? 'under 2 times' : '',
  );
  await commit(rig.open(rig.stateOf.baseline), EPOCHS.baseline);
  const hydrate = { operation: `cold hydrate after ${turns} turns, filesystem`, size, target: HYDRATE_TARGET };
  await bench.compare({ ...hydrate, rounds: bench.quick ? 1 : 9, ...rig.hydrating() });
  await rig.close();
}

/** @param {Bench} bench */
export async function run(bench) {
  const [small, large] = ['small', 'large'].map((name) => path.join(bench.scratch, name));
  session.makeSession(small, 5 * MB);
  if (!bench.quick) session.makeSession(large, 50 * MB);
  const stores = bench.quick ? STORES.slice(-1) : STORES;
  await onEachServer(bench, stores, (name, server) => onServer(bench, name, server, bench.quick ? small : large));
  if (!bench.quick) await age(bench, large, '50 MB', 200);
  await age(bench, small, '5 MB', bench.quick ? 20 : 1000);
}
