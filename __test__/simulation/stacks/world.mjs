// Stacked items in a clone whose remote moves on. A teammate pushes, and pull requests are squashed there.
//
// Each token is a file of its own, so nothing conflicts, and the model knows exactly what each branch must hold: all that was
// added to it, but for what was deleted. To land, sync, pull or push is to pool those two sets.
import { execFileSync } from 'node:child_process';
import fs from 'node:fs';
import { createRequire } from 'node:module';
import path from 'node:path';
import { weighted } from '../../support/random.mjs';
import { ensure } from '../engine/run.mjs';

const api = createRequire(import.meta.url)('../../..');

const NAMES = ['a', 'b', 'c'];
const TEAMMATE = ['-c', 'user.name=Teammate'];
const STEPS = {
  add: 26,
  delete: 12,
  land: 12,
  sync: 10,
  read: 10,
  teammate: 7,
  fetch: 4,
  pull: 3,
  pullRequest: 6,
  evict: 2,
  remove: 4,
};

/** A git that is too old for one of these formats ignores its variable. */
const NEW_FORMATS = { GIT_DEFAULT_HASH: 'sha256', GIT_DEFAULT_REF_FORMAT: 'reftable' };

class Work {
  added = new Set();
  deleted = new Set();

  /** Takes in all of `other`. */
  pool(other) {
    other.added.forEach((token) => this.added.add(token));
    other.deleted.forEach((token) => this.deleted.add(token));
    return this;
  }

  get files() {
    return [...this.added].filter((token) => !this.deleted.has(token));
  }
}

class Game {
  time = 0;
  main = new Work();
  remote = new Work();
  fetched = new Work();
  /** By name: its `item`, all of its `work`, and its `own` tokens. */
  items = new Map();
  /** Tokens that were deleted before any shared branch had them. Another item that has one may still land it. */
  open = new Set();

  constructor(home, route, formats, tally) {
    Object.assign(this, {
      home,
      route,
      formats,
      tally,
      root: path.join(home, 'root'),
      theirs: path.join(home, 'theirs'),
    });
    this.git(home, 'init', '--bare', '--initial-branch=main', 'remote');
    for (const name of ['theirs', 'root']) {
      this.git(home, 'clone', '-c', 'user.name=Test', '-c', 'user.email=test@example.com', 'remote', name);
      if (name === 'theirs') this.teammate();
    }
    [this.main, this.fetched].forEach((work) => work.pool(this.remote));
  }

  /** One clock for all commits makes their ids repeat. */
  get variables() {
    const date = `${1_800_000_000 + this.time} +0000`;
    return {
      ...process.env,
      ...this.formats,
      AGENT_STATE_GIT: this.route,
      GIT_AUTHOR_DATE: date,
      GIT_COMMITTER_DATE: date,
    };
  }

  git(cwd, ...words) {
    return execFileSync('git', words, { cwd, env: this.variables, encoding: 'utf8', stdio: 'pipe' }).trim();
  }

  async call(method, work) {
    const before = process.env;
    process.env = this.variables;
    const { value, error } = await this.tally.attempt(method, work).finally(() => (process.env = before));
    ensure(!error, `${method} rejects with ${error?.code}`, error?.message);
    return value;
  }

  check(what, folder, work) {
    const found = fs.readdirSync(folder).filter((name) => name.startsWith('tk-') && !this.open.has(name));
    const wanted = work.files.filter((token) => !this.open.has(token));
    const [extra, missing] = [found.filter((it) => !wanted.includes(it)), wanted.filter((it) => !found.includes(it))];
    ensure(extra.length === 0, `after ${what}, a deleted or foreign file is there`, extra.join());
    ensure(missing.length === 0, `after ${what}, a file is missing`, missing.join());
  }

  async play(step) {
    this.time += 1;
    const entry = this.items.get(step.in);
    if (['teammate', 'fetch', 'pull'].includes(step.do)) return this[step.do]();
    if (!entry) return this.start(step);
    await this[step.do](entry, step);
  }

  async start({ in: name, from }) {
    const below = this.items.get(from);
    const startPoint = below?.item.branch ?? (from === 'origin/main' ? from : undefined);
    const item = new api.IsolatedWorktree(this.root, path.join(this.home, name), `ws/${name}-${this.time}`, 'main');
    await this.call('open', () => item.open({ startPoint }));
    const work = new Work().pool(below?.work ?? (startPoint ? this.fetched : this.main));
    this.items.set(name, { item, work, own: new Set() });
  }

  async add({ item, work, own }) {
    const token = `tk-${this.time}`;
    fs.writeFileSync(path.join(item.path, token), `${token}\n`);
    await this.call('commit', () => item.commit(`Add ${token}`));
    [work.added, own].forEach((set) => set.add(token));
  }

  async delete({ item, work }, { nth }) {
    const token = work.files.at(-1 - nth);
    if (!token || this.open.has(token)) return;
    fs.rmSync(path.join(item.path, token));
    await this.call('commit', () => item.commit(`Delete ${token}`));
    work.deleted.add(token);
  }

  /** `work` is about to reach a shared branch. */
  publish(work) {
    for (const token of work.deleted)
      if (!this.main.added.has(token) && !this.remote.added.has(token)) this.open.add(token);
  }

  async land({ item, work }, { strategy, isVerified }) {
    const pushed = this.git(this.root, 'merge-base', item.branch, 'origin/main');
    const { status } = await this.call('land', () =>
      item.land({ strategy, verify: isVerified ? () => {} : undefined }),
    );
    ensure(status !== 'conflict', 'a landing conflicts', strategy);
    this.publish(work);
    this.check(`a ${strategy}`, this.root, this.main.pool(work));
    const copies = this.git(this.root, 'log', '--author=Teammate', '--format=%s', 'origin/main..main');
    ensure(copies === '', 'a pushed commit is copied', copies);
    ensure(
      status === 'empty' || this.git(this.root, 'rev-list', `main..${pushed}`) === '',
      'a pushed commit is squashed',
      pushed,
    );
    if ((await item.currentHead()) === this.git(this.root, 'rev-parse', 'main')) work.pool(this.main);
  }

  async sync({ item, work }, { isRebase }) {
    const { status } = await this.call('sync', () => item.sync({ strategy: isRebase ? 'rebase' : 'merge' }));
    ensure(status !== 'conflict', 'a sync conflicts', item.branch);
    this.check('a sync', item.path, work.pool(this.main));
  }

  async read({ item, work, own }) {
    const { files } = await this.call('diff', () => item.diff());
    const isPending = (token) => !this.main.added.has(token) && !this.remote.added.has(token) && !this.open.has(token);
    const hidden = work.files.filter((token) => own.has(token) && isPending(token) && !files.includes(token));
    ensure(hidden.length === 0, 'diff leaves its own work out', hidden.join());
    const foreign = files.filter((token) => !own.has(token) && !work.deleted.has(token) && !this.open.has(token));
    ensure(foreign.length === 0, "diff has another's work", foreign.join());
    for (const token of files) {
      const sides = await this.call('readFile', () =>
        Promise.all(['base', 'head'].map((at) => item.readFile(token, { at }))),
      );
      const said = sides.map((bytes) => bytes && Buffer.from(bytes).toString().trim()).join();
      ensure(
        this.open.has(token) || said === (work.deleted.has(token) ? `${token},` : `,${token}`),
        'readFile is untrue',
        said,
      );
    }
  }

  async evict({ item }) {
    await this.call('evict', () => item.evict());
    await this.call('open', () => item.open());
  }

  /** As an orchestrator does, once the work has landed. */
  async remove(entry, step) {
    await this.land(entry, step);
    await this.call('remove', () => entry.item.remove());
    this.items.delete(step.in);
  }

  /** The teammate's clone makes the files of `work` one commit, and pushes it. */
  pushAs(work, message) {
    if (this.remote.added.size > 0) this.git(this.theirs, 'pull', '--ff-only');
    for (const token of work.files.filter((it) => !this.remote.added.has(it))) {
      fs.writeFileSync(path.join(this.theirs, token), `${token}\n`);
    }
    for (const token of work.deleted) fs.rmSync(path.join(this.theirs, token), { force: true });
    this.remote.pool(work);
    this.git(this.theirs, 'add', '--all');
    this.git(this.theirs, ...TEAMMATE, 'commit', '--allow-empty', '--message', message);
    this.git(this.theirs, 'push', 'origin', 'HEAD:main');
  }

  teammate() {
    const work = new Work();
    work.added.add(`tk-${this.time}`);
    this.pushAs(work, `Their ${this.time}`);
  }

  fetch() {
    this.git(this.root, 'fetch');
    this.fetched.pool(this.remote);
  }

  /** The person pulls, and pushes what has landed. */
  pull() {
    this.git(this.root, 'pull', '--no-rebase', '--no-edit');
    this.git(this.root, 'push');
    this.main.pool(this.remote);
    [this.remote, this.fetched].forEach((work) => work.pool(this.main));
    this.check('a pull', this.root, this.main);
  }

  pullRequest({ work }) {
    this.pull();
    this.publish(work);
    this.pushAs(work, `Pull request ${this.time}`);
    this.pull();
  }
}

export default {
  name: 'stacks',
  length: 40,
  start({ seed, home, tally }) {
    const hasNewFormats = seed % 3 === 1;
    const game = new Game(home, seed % 4 === 3 ? 'cli' : '', hasNewFormats ? NEW_FORMATS : {}, tally);
    return {
      title: (hasNewFormats ? 'SHA-256 and reftable, ' : '') + (game.route ? 'through git' : 'in process'),
      choose: (random) => ({
        do: weighted(random, STEPS),
        in: random.pick(NAMES),
        from: random.pick([...NAMES, 'main', 'origin/main']),
        nth: random.below(3),
        strategy: random.pick(['merge', 'squash', 'rebase']),
        isVerified: random.chance(0.25),
        isRebase: random.chance(0.4),
      }),
      play: (step) => game.play(step),
    };
  },
};
