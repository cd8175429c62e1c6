// Commit and hydrate on a filesystem store, with the archives' sizes and what the calls cost the event loop.
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import fs from 'node:fs';
import path from 'node:path';
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { fileURLToPath } from 'node:url';
import { FilesystemSessionStore } from '../index.js';
import { subjectsOf } from './subjects.mjs';
import * as session from './snapshot-session.mjs';

export const title = 'Snapshots';
export const baseline = 'tar and node:zlib. For real text, the ratio is to zstd where that is faster';

const { ID, MB } = session;
/** @type {Record<number, { turn: number, first: number, hydrate: number }>} */
const TARGETS = { 5: { turn: 7, first: 2, hydrate: 2 }, 50: { turn: 22, first: 2, hydrate: 2.5 } };
const hasZstd = spawnSync('zstd', ['--version']).status === 0;

/** @type {(script: string, ...args: string[]) => Promise<void>} */
const shell = (script, ...args) => session.succeeded(spawn('sh', ['-c', script, 'sh', ...args], { stdio: 'inherit' }));

/** @type {(megabytes: number, repetitive?: boolean) => (stateDir: string) => void} */
const madeUp = (megabytes, repetitive) => (stateDir) => session.makeSession(stateDir, megabytes * MB, repetitive);

/** One session, which each side stores in its own way. */
class Rig {
  version = 0;

  /**
   * @param {string} root
   * @param {(stateDir: string) => void} fill
   */
  constructor(root, fill) {
    this.root = root;
    this.state = this.at('state');
    fill(this.state);
    this.writer = new FilesystemSessionStore(this.at('store'), this.state);
    this.reader = new FilesystemSessionStore(this.at('store'), this.at('ours'));
  }

  /** @param {string} name */
  at(name) {
    return path.join(this.root, name);
  }

  async commit() {
    const landed = await this.writer.commitSnapshot(ID, { baseVersion: this.version, turnKey: `t${this.version}` });
    this.version = landed.version;
    return landed;
  }

  /** How each side stores the session, and how it brings it back into a folder of the side's name. */
  get methods() {
    const [brotli, zstd] = [this.at('original.tar.br'), this.at('zstd.tar.zst')];
    return {
      ours: { pack: () => this.commit(), unpack: () => this.reader.hydrateSnapshot(ID) },
      baseline: {
        pack: () => session.packAsOriginal(this.state, brotli),
        unpack: () => session.unpackAsOriginal(brotli, this.at('baseline')),
      },
      zstd: {
        pack: () => shell('tar -cf - -C "$1" "$2" | zstd -3 -T0 -qfo "$3"', this.state, ID, zstd),
        unpack: () =>
          session.replaceSession(this.at('zstd'), (into) => shell('zstd -dc "$1" | tar -xf - -C "$2"', zstd, into)),
      },
    };
  }

  /**
   * The sides of a comparison. They agree when what each has stored unpacks to the same files.
   * @param {'pack' | 'unpack'} timed
   * @param {(round: number, side: string) => unknown} [before]
   */
  sides(timed, before) {
    const [ours, original, zstd] = Object.entries(this.methods).map(([name, method]) => ({
      before: async (/** @type {number} */ round) => {
        await before?.(round, name);
        // Our fsync must not pay for what another side left unwritten.
        execFileSync('sync', ['-f', this.root]);
      },
      run: method[timed],
      after: async () => {
        if (timed === 'pack') await method.unpack();
        return session.fingerprint(this.at(name));
      },
    }));
    return { ours, baseline: original, others: hasZstd ? { 'tar \\| zstd -3 -T0': zstd } : undefined };
  }

  /** @type {(bench: import('./measure.mjs').Bench, name: string) => Promise<void>} */
  async noteSize(bench, name) {
    const { sizeBytes = 0 } = await this.commit();
    await this.methods.baseline.pack();
    const excess = 100 * (sizeBytes / fs.statSync(this.at('original.tar.br')).size - 1);
    bench.note(`Archive size, ${name}`, `${excess >= 0 ? '+' : ''}${excess.toFixed(1)}%`, 'at most +8%');
  }
}

/** @type {(bench: import('./measure.mjs').Bench, megabytes: number) => Promise<void>} */
async function compareSpeed(bench, megabytes) {
  const rig = new Rig(path.join(bench.scratch, `speed-${megabytes}`), madeUp(megabytes));
  const [targets, common] = [
    TARGETS[megabytes],
    { size: `${megabytes} MB`, rounds: bench.quick ? 3 : 9, mostRounds: 41 },
  ];
  const empty = rig.sides('pack', (_, side) => side === 'ours' && rig.writer.delete(ID));
  await bench.compare({ operation: 'first commit', target: targets.first, ...common, ...empty });
  let played = -1;
  const afterTurn = rig.sides('pack', (round) => round > played && session.playTurn(rig.state, (played = round)));
  await bench.compare({ operation: "a turn's commit", target: targets.turn, ...common, ...afterTurn });
  // A further side sits the later rounds out, so its archive is some turns behind.
  if (hasZstd) await rig.methods.zstd.pack();
  await bench.compare({ operation: 'hydrate', target: targets.hydrate, ...common, ...rig.sides('unpack') });
  await rig.noteSize(bench, common.size);

  const delay = monitorEventLoopDelay({ resolution: 1 });
  await rig.writer.delete(ID);
  delay.enable();
  await rig.commit();
  await rig.reader.hydrateSnapshot(ID);
  await rig.reader.runTurn(ID, { turnKey: 'stall' }, () => {});
  delay.disable();
  bench.note(`Longest gap between 1 ms timers, ${common.size}`, `${(delay.max / 1e6).toFixed(1)} ms`, 'a few ms');
  fs.rmSync(rig.root, { recursive: true });
}

/**
 * The transcript is up to 50 MB of the repository's own patches.
 * @type {(bench: import('./measure.mjs').Bench, subject: import('./subjects.mjs').Subject) => Promise<void>}
 */
async function compareRealText(bench, { name, origin }) {
  const patches = execFileSync('sh', ['-c', `git log --patch main | head -c ${50 * MB}`], {
    cwd: origin,
    maxBuffer: Infinity,
  });
  const rig = new Rig(fs.mkdtempSync(path.join(bench.scratch, 'real-')), (stateDir) => {
    session.makeSession(stateDir, 0);
    fs.writeFileSync(path.join(stateDir, ID, 'events.jsonl'), patches);
  });
  for (const { pack } of Object.values(rig.methods).slice(0, hasZstd ? 3 : 2)) await pack();
  await bench.compare({
    operation: 'hydrate real text',
    size: `${name}, ${Math.ceil(patches.length / MB)} MB`,
    target: 2,
    rounds: bench.quick ? 3 : 9,
    mostRounds: 41,
    isAgainstFastest: true,
    ...rig.sides('unpack'),
  });
}

/** @param {import('./measure.mjs').Bench} bench */
async function compareSizes(bench) {
  for (const megabytes of bench.quick ? [5] : [5, 50]) {
    const rig = new Rig(path.join(bench.scratch, `repetitive-${megabytes}`), madeUp(megabytes, true));
    await rig.noteSize(bench, `${megabytes} MB, repetitive`);
  }
  const [rig, turns] = [new Rig(path.join(bench.scratch, 'aged'), madeUp(5)), bench.quick ? 20 : 200];
  for (let turn = 0; turn < turns; turn += 1) {
    await rig.commit();
    session.playTurn(rig.state, turn);
  }
  await rig.noteSize(bench, `5 MB after ${turns} turns`);
}

/**
 * Each call runs in a process of its own, whose peak memory is then that call's.
 * @type {(bench: import('./measure.mjs').Bench, sizes: number[]) => void}
 */
function measureStreaming(bench, sizes) {
  const script = fileURLToPath(new URL('snapshot-call.mjs', import.meta.url));
  for (const megabytes of sizes) {
    const root = path.join(bench.scratch, 'streaming');
    session.makeSession(path.join(root, 'state'), megabytes * MB);
    for (const call of ['first commit', 'next commit', 'hydrate', 'sha256File']) {
      execFileSync('sync', ['-f', root]);
      // A process inherits its parent's peak, so a small shell stands in between.
      const command = ['-c', '"$@"; exit', 'sh', process.execPath, script, call, root];
      const { ms, grownBytes } = JSON.parse(execFileSync('sh', command, { encoding: 'utf8' }));
      const figures = `${(ms / megabytes).toFixed(2)} ms per MB, memory +${Math.round(grownBytes / MB)} MB`;
      bench.note(`Streaming: ${call}, ${megabytes} MB`, figures, 'linear time, under +150 MB');
    }
    fs.rmSync(root, { recursive: true });
  }
}

/** @param {import('./measure.mjs').Bench} bench */
export async function run(bench) {
  if (bench.repositories.length > 0) {
    for (const subject of subjectsOf(bench)) await compareRealText(bench, subject);
    return;
  }
  for (const megabytes of bench.quick ? [5] : [5, 50]) await compareSpeed(bench, megabytes);
  await compareSizes(bench);
  measureStreaming(bench, bench.quick ? [10] : [50, 500]);
}
