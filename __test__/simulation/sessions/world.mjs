// A service with two tenants and three workers. Both tenants use the same session ids and the same state folders.
//
// Each turn adds a unique token to the transcript, and each upload is a file with one. After every step:
//   - the stored transcript is exactly the acknowledged turns since the last delete, each once, and the code matches it;
//   - the store keeps the versions that its workers' options ask for;
//   - no token has left a worker's disk unless the store has it, its turn failed, or it was reverted or deleted.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import { random, weighted } from '../../support/random.mjs';
import { ensure } from '../engine/run.mjs';
import { Session } from './model.mjs';
import { bucketShelf, folderShelf } from './shelves.mjs';

const api = createRequire(import.meta.url)('../../..');

const TENANTS = ['a', 'b'];
const IDS = ['s1', 's2'];
const WORKERS = [0, 1, 2];
const NOTHING = new Session();
const BODY_FAILS = new Error('The body fails');
const STEPS = {
  turn: 44,
  retry: 14,
  upload: 8,
  edit: 4,
  loseFile: 2,
  dehydrate: 5,
  checkpoint: 2,
  hydrate: 2,
  evictLocal: 3,
  delete: 3,
  begin: 2,
  fork: 2,
  revert: 4,
  backUp: 2,
  putBack: 2,
  read: 3,
};
const FATES = { ends: 60, throws: 10, aborted: 8, overtaken: 6, twinned: 4, deleted: 3, saves: 3, outage: 1 };

const linesOf = (file) => (fs.existsSync(file) ? fs.readFileSync(file, 'utf8').split('\n').filter(Boolean) : []);
const uploadsIn = (folder) => fs.readdirSync(folder).filter((name) => name.startsWith('upload-'));
const tokensIn = (folder) => [
  ...linesOf(path.join(folder, 'transcript')),
  ...uploadsIn(folder).map((name) => name.slice('upload-'.length)),
];
const git = (cwd, ...args) =>
  execFileSync('git', ['-c', 'user.name=Test', '-c', 'user.email=test@example.com', ...args], { cwd, stdio: 'pipe' });

function ensureEqual(actual, expected, kind) {
  ensure(isDeepStrictEqual(actual, expected), kind, () => `${JSON.stringify(actual)}, not ${JSON.stringify(expected)}`);
}

class Game {
  /** By `tenant/id`. */
  sessions = new Map();
  /** The tokens in each stored session, as a new worker finds them. */
  stored = new Map();
  /** `tenant/id/token` of what may leave a worker's disk although the store lacks it. */
  dropped = new Set();
  tokens = [];
  keys = [];
  backups = {};

  constructor(home, tally, shelves, histories, hasCode) {
    Object.assign(this, { home, tally, shelves });
    if (hasCode) {
      git(home, 'init', '--quiet', '--initial-branch=main', 'origin');
      git(path.join(home, 'origin'), 'commit', '--quiet', '--allow-empty', '-m', 'seed');
    }
    this.workers = histories.map((history, number) => {
      const state = path.join(home, `worker-${number}`);
      fs.mkdirSync(state);
      const stores = Object.fromEntries(
        TENANTS.map((it) => [it, shelves[it].open(state, { requiredFiles: [], history })]),
      );
      if (hasCode) git(home, 'clone', '--quiet', 'origin', `clone-${number}`);
      const item =
        hasCode && new api.IsolatedWorktree(`${home}/clone-${number}`, `${home}/item-${number}`, 'task', 'main');
      // `finished` has a turn whose commit failed, and `tenantOf` whose folder it is, both by session id.
      return { state, history, stores, item, finished: {}, tenantOf: {} };
    });
    this.readers = Object.fromEntries(TENANTS.map((it) => [it, shelves[it].open(path.join(home, `reader-${it}`))]));
  }

  choose(choices) {
    const step = {
      do: weighted(choices, STEPS),
      worker: choices.pick(WORKERS),
      tenant: choices.chance(0.85) ? 'a' : 'b',
      id: choices.chance(0.85) ? 's1' : 's2',
    };
    const last = this.keys.at(-1);
    if (step.do === 'retry' && last)
      return { ...(choices.chance(0.5) ? last : { ...choices.pick(this.keys), worker: step.worker }), fate: 'ends' };
    if (step.do === 'turn' || step.do === 'retry') {
      return {
        ...step,
        do: 'turn',
        key: `key-${this.keys.length}`,
        fate: weighted(choices, FATES),
        lands: choices.chance(0.5),
      };
    }
    return { ...step, back: choices.below(4) };
  }

  async play(step) {
    const worker = this.workers[step.worker];
    const before = this.workers.map((it) => this.held(it));
    const name = `${step.tenant}/${step.id}`;
    const at = { ...step, worker, name, store: worker.stores[step.tenant], folder: path.join(worker.state, step.id) };
    if (step.do === 'turn') this.keys.push(step);
    await this[step.do](at);
    for (const id of ['fork', 'putBack'].includes(step.do) ? IDS : [step.id]) await this.checkStore(step.tenant, id);
    this.workers.forEach((it, number) => this.checkNothingLost(before[number], this.held(it)));
  }

  session(name) {
    return this.sessions.get(name) ?? NOTHING;
  }

  newToken({ tenant }) {
    this.tokens.push(`${tenant}-${this.tokens.length}`);
    return this.tokens.at(-1);
  }

  /** `tenant/id/token` of all that is on a worker's disk. */
  held({ state }) {
    const folders = fs.readdirSync(state).filter((name) => !name.startsWith('.'));
    return new Set(
      folders.flatMap((name) => tokensIn(path.join(state, name)).map((it) => `${it[0]}/${name.slice(0, 2)}/${it}`)),
    );
  }

  drop(name, tokens) {
    for (const token of tokens) this.dropped.add(`${name}/${token}`);
  }

  checkNothingLost(before, after) {
    for (const entry of before) {
      const isSafe =
        after.has(entry) || this.dropped.has(entry) || this.stored.get(entry.slice(0, 4))?.includes(entry.slice(5));
      ensure(isSafe, "a folder's only copy is destroyed", entry);
    }
  }

  async checkStore(tenant, id) {
    const [name, reader] = [`${tenant}/${id}`, this.readers[tenant]];
    const [session, folder] = [this.session(name), path.join(this.home, `reader-${tenant}`, id)];
    const versions = (await reader.listVersions(id)).map(({ version }) => version);
    fs.rmSync(folder, { recursive: true, force: true });
    if (versions.length > 0) await reader.hydrateSnapshot(id);
    this.stored.set(name, versions.length > 0 ? tokensIn(folder) : []);
    ensureEqual(linesOf(path.join(folder, 'transcript')), session.lines, 'the stored transcript is wrong');
    ensureEqual(
      versions,
      session.kept.map(({ version }) => version),
      'the wrong versions are kept',
    );
    ensure(
      this.stored.get(name).every((token) => token[0] === tenant),
      "a session has another tenant's work",
      name,
    );
  }

  /** Makes a call that may only be refused with one of `codes`. */
  async call(method, work, ...codes) {
    const outcome = await this.tally.attempt(method, work);
    if (outcome.error && !codes.includes(outcome.error.code ?? outcome.error)) throw outcome.error;
    return outcome;
  }

  /** The worker's folder is about to be replaced or removed. */
  release({ worker, id }) {
    delete worker.finished[id];
  }

  async turn(at) {
    const { worker, store, name, id, key, fate, tenant } = at;
    const worktree = (name === 'a/s1' && worker.item) || undefined;
    const [known, earlier, controller] = [
      this.session(name).turns.get(key),
      worker.finished[id],
      new AbortController(),
    ];
    const canResume = earlier?.name === name && earlier.key === key && earlier.base === this.session(name);
    let attempt;
    this.release(at);
    worker.tenantOf[id] = tenant;

    const body = async ({ sessionDir, baseVersion }) => {
      const [base, transcript] = [this.session(name), path.join(sessionDir, 'transcript')];
      ensure(!known, 'a stored turn runs again', key);
      ensure(!canResume, 'a finished turn runs again', key);
      ensureEqual(linesOf(transcript), base.lines, 'a turn starts from the wrong transcript');
      attempt = { name, key, base, token: this.newToken(at) };
      if (worktree) this.workOnCode(worker, attempt);
      const save = () => store.commitSnapshot(id, { baseVersion, turnKey: `${key} so far ${attempt.token}` });
      if (fate === 'saves' && worktree) {
        ensureEqual(await save().catch(({ code }) => code), 'ERR_SESSION_NOT_READY', 'progress lacks its code');
      } else if (fate === 'saves') {
        await save();
        this.sessions.set(name, (attempt.base = base.committed(base.lines, worker.history)));
      }
      fs.appendFileSync(transcript, `${attempt.token}\n`);
      await this.meanwhile(at, attempt, controller);
      return attempt.token;
    };
    const run = () => store.runTurn(id, { turnKey: key, worktree, signal: controller.signal }, body);
    const excuses = { throws: BODY_FAILS, aborted: 'ABORT_ERR', outage: 'ERR_STORE_UNAVAILABLE' };
    const { value, error } = await this.call('runTurn', run, excuses[fate]);
    this.shelves[tenant].comeUp?.();

    const done = attempt ?? (earlier?.key === key ? earlier : undefined);
    const [now, lands] = [
      this.session(name),
      value?.status === 'committed' || (fate === 'outage' && error && at.lands),
    ];
    if (error && fate !== 'throws') worker.finished[id] = done;
    if (lands) {
      ensure(done && done.base === now, 'a turn lands on what it did not start from', key);
      this.sessions.set(name, now.committed([...now.lines, done.token], worker.history, done));
    }
    if (worktree)
      worker.edit = value && value.status !== 'superseded' ? { base: this.session(name), tokens: [] } : undefined;
    if (value?.status === 'superseded')
      ensure(done.base !== now && !now.turns.has(key), 'a turn is superseded by nothing', key);
    else if (value)
      ensureEqual(
        { version: value.version, result: value.result },
        this.session(name).turns.get(key),
        'an outcome is untrue',
      );
  }

  /** What happens while a turn's body runs. */
  async meanwhile(at, { name, token }, controller) {
    const other = this.workers[(this.workers.indexOf(at.worker) + 1) % WORKERS.length];
    const elsewhere = { ...at, worker: other, store: other.stores[at.tenant], fate: 'ends' };
    if (at.fate === 'throws') {
      this.drop(name, [token]);
      throw BODY_FAILS;
    }
    if (at.fate === 'aborted') controller.abort();
    if (at.fate === 'outage') this.shelves[at.tenant].goDown?.(at.lands);
    if (at.fate === 'deleted') await this.delete(elsewhere);
    if (at.fate === 'twinned') await this.turn(elsewhere);
    if (at.fate === 'overtaken' || (at.lands && ['deleted', 'twinned'].includes(at.fate))) {
      await this.turn({ ...elsewhere, key: `after ${token}` });
    }
  }

  /** The code has the transcript's lines too. An item that a session starts in may hold anything. */
  workOnCode(worker, { base, token }) {
    const file = path.join(worker.item.path, 'code');
    if (base.lines.length > 0) ensureEqual(linesOf(file), base.lines, 'the code does not match the transcript');
    const edits = worker.edit?.base === base ? worker.edit.tokens : [];
    for (const edit of edits)
      ensure(fs.existsSync(path.join(worker.item.path, edit)), "a person's edit is rolled back", edit);
    fs.writeFileSync(file, [...base.lines, token].join('\n'));
  }

  /** A person works in the item between two turns. */
  edit(at) {
    const { item, edit } = at.worker;
    if (!edit) return;
    edit.tokens.push(`edit-${this.newToken(at)}`);
    fs.writeFileSync(path.join(item.path, edit.tokens.at(-1)), 'by hand');
    if (at.back > 0) return;
    git(item.path, 'add', edit.tokens.at(-1));
    git(item.path, 'commit', '--quiet', '-m', 'by hand');
  }

  upload({ worker, id, folder }) {
    if (!fs.existsSync(path.join(folder, 'transcript'))) return;
    fs.writeFileSync(path.join(folder, `upload-${this.newToken({ tenant: worker.tenantOf[id] })}`), 'attached');
  }

  /** A cleaner of old files takes a transcript that is stored as a version. */
  loseFile({ worker, id, folder }) {
    const [name, file] = [`${worker.tenantOf[id]}/${id}`, path.join(folder, 'transcript')];
    const isClean = api.readSnapshotMarker(folder)?.version > 0 && !api.readTurnSentinel(folder);
    if (isClean && isDeepStrictEqual(linesOf(file), this.session(name).lines)) fs.rmSync(file, { force: true });
  }

  /** A session that is begun by hand, and stored without a version. */
  async begin(at) {
    const { worker, store, name, id, folder } = at;
    if (this.session(name) !== NOTHING || fs.existsSync(folder) || (name === 'a/s1' && worker.item)) return;
    fs.mkdirSync(folder);
    fs.writeFileSync(path.join(folder, 'transcript'), `${this.newToken(at)}\n`);
    worker.tenantOf[id] = at.tenant;
    const method = at.back % 2 ? 'checkpoint' : 'dehydrate';
    await this.call(method, () => store[method](id));
    this.sessions.set(name, Session.withoutVersion([this.tokens.at(-1)]));
  }

  /** Either may store a folder's uploads again without a version, which makes another snapshot. */
  async storeByHand(method, { store, id, name }) {
    const before = this.readers[name[0]].listVersions(id).then(JSON.stringify);
    await before;
    await this.call(method, () => store[method](id), 'ERR_SNAPSHOT_CONFLICT', 'ERR_SESSION_NOT_READY');
    const isOther = (await before) !== JSON.stringify(await this.readers[name[0]].listVersions(id));
    const session = this.session(name);
    if (session.kept[0]?.version === 0)
      this.sessions.set(name, isOther ? Session.withoutVersion(session.lines) : session);
  }

  checkpoint(at) {
    return this.storeByHand('checkpoint', at);
  }

  dehydrate(at) {
    this.release(at);
    return this.storeByHand('dehydrate', at);
  }

  async hydrate(at) {
    const { worker, store, name, id, folder } = at;
    if (this.session(name) === NOTHING) return;
    this.release(at);
    // A folder in which no turn has run is the caller's to replace.
    if (fs.existsSync(folder) && !api.readSnapshotMarker(folder))
      this.drop(`${worker.tenantOf[id]}/${id}`, tokensIn(folder));
    await this.call('hydrate', () => store.hydrateSnapshot(id));
    worker.tenantOf[id] = at.tenant;
    ensureEqual(
      linesOf(path.join(folder, 'transcript')),
      this.session(name).lines,
      'a hydrate gives the wrong transcript',
    );
  }

  async evictLocal({ worker, store, tenant }) {
    const { value: ids } = await this.call('evictLocal', () => store.evictLocal({ maxBytes: 0 }));
    for (const id of ids) {
      ensure(worker.tenantOf[id] === tenant, "another store's folder is evicted", id);
      this.release({ worker, id });
    }
  }

  async delete({ store, name, id, back }) {
    await this.call('delete', () => (back % 2 ? store.delete(id) : store.deleteAllEpochs(id)));
    this.sessions.delete(name);
    this.drop(name, this.tokens);
  }

  async fork({ worker, store, tenant, back }) {
    const source = this.session(`${tenant}/s1`);
    const kept = source.kept[back] ?? source.kept[0];
    if (!kept || this.session(`${tenant}/s2`) !== NOTHING) return;
    await this.call('fork', () => store.fork('s1', 's2', { version: kept.version }));
    this.sessions.set(`${tenant}/s2`, source.forked(kept.lines, worker.history));
  }

  async revert(at) {
    const { worker, store, name, id, back } = at;
    const session = this.session(name);
    const kept = session.kept[back] ?? session.kept.at(-1);
    if (!kept) return;
    const options = { version: kept.version, baseVersion: session.version, turnKey: `revert ${this.newToken(at)}` };
    await this.call('revert', () => store.revert(id, options));
    this.sessions.set(name, session.committed(kept.lines, worker.history));
    this.drop(name, this.stored.get(name));
  }

  backUp({ tenant }) {
    const sessions = IDS.map((id) => [`${tenant}/${id}`, this.session(`${tenant}/${id}`)]);
    this.backups[tenant] = { putBack: this.shelves[tenant].backUp(), sessions };
  }

  putBack({ tenant }) {
    this.backups[tenant]?.putBack();
    for (const [name, session] of this.backups[tenant]?.sessions ?? []) this.sessions.set(name, session);
  }

  async read({ store, name, id }) {
    const { kept } = this.session(name);
    for (const { version, lines } of kept) {
      const { value } = await this.call('readFile', () => store.readFile(id, 'transcript', { version }));
      ensureEqual(`${value ?? ''}`.split('\n').filter(Boolean), lines, 'readFile gives the wrong transcript');
    }
    if (kept.length === 0) return;
    ensureEqual((await this.call('verify', () => store.verify(id))).value.damagedVersions, [], 'a version is damaged');
  }

  stop() {
    for (const shelf of Object.values(this.shelves)) shelf.stop?.();
  }
}

export default {
  name: 'sessions',
  length: 40,
  async start({ seed, home, tally }) {
    const choices = random(seed);
    const [isRemote, hasCode] = [seed % 3 === 0, seed % 4 === 2];
    const histories = WORKERS.map(() => (seed % 2 ? undefined : choices.pick([undefined, undefined, 3, 3, 0, false])));
    const shelves = {};
    for (const tenant of TENANTS) {
      shelves[tenant] = isRemote ? await bucketShelf(api) : folderShelf(api, path.join(home, `store-${tenant}`));
    }
    const title = `${isRemote ? 'buckets' : 'folders'}, history ${histories.map(String)}${hasCode ? ', with code' : ''}`;
    return Object.assign(new Game(home, tally, shelves, histories, hasCode), { title });
  },
};
