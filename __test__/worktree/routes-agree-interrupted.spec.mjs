// The same random history twice, with filters and line endings in play: once calmly through git, and once with each
// call killed or aborted at a random point. Both must end with the same bytes.
import { expect, test } from 'vitest';
import { killsAt } from '../support/fault-points.mjs';
import { api, inProcess, random, repository, scratch, seeds } from '../support/index.mjs';
import {
  ITEM_POINTS,
  SCRAMBLING_FILTER,
  callWithSignal,
  configure,
  filesIn,
  locksAndStrayRefs,
  onBothRoutes,
  planItem,
  request,
  withEnvironment,
} from './support.mjs';
import { identify, lost } from './work.mjs';

const ATTRIBUTES =
  '*.bat text eol=crlf\n*.enc filter=scramble\n*.both filter=scramble text eol=crlf\n*.txt text=auto\n';
const KINDS = ['bat', 'enc', 'both', 'txt'];
/** Only the person in the root edits these, so that their edits stop no landing. */
const PERSONS_FILES = KINDS.map((kind) => `mine.${kind}`);
const ROUNDS = 4;

/** Enough lines that two edits seldom conflict. */
const manyLines = (name) => Array.from({ length: 40 }, (_, n) => `line ${n} of ${name}\n`).join('');

function twin(origin, settings) {
  const home = scratch();
  home.git('clone', '--quiet', '--no-checkout', origin.dir, 'root');
  const root = configure(identify(home.at('root')), { ...SCRAMBLING_FILTER, ...settings });
  root.git('reset', '--quiet', '--hard');
  return planItem(api, root);
}

const outcomeOf = (side, method, args) =>
  callWithSignal(api, request(side, method, ...args)).then(
    (value) => ({ value }),
    (error) => ({ error }),
  );

/** What a repeated call must agree on. It may say `empty` or `current` for work that the first one finished. */
const gist = ({ value, error }) => error?.code ?? (value?.status === 'conflict' ? value : 'done');

const seen = (dir) => ({
  files: filesIn(dir),
  committed: dir.git('rev-parse', 'HEAD^{tree}'),
  isMerging: dir.state().merging,
});

class Twins {
  /** The uncommitted edits, as the names of their files. */
  edited = { root: new Set(), tree: new Set() };
  /** The methods whose calls were killed or aborted. */
  interrupted = [];
  #edits = 0;

  constructor(seed) {
    this.dice = random(seed);
    const files = KINDS.flatMap((kind) => [`a.${kind}`, `src/b.${kind}`, `mine.${kind}`]).map((name) => [
      name,
      manyLines(name),
    ]);
    const origin = repository({ '.gitattributes': ATTRIBUTES, ...Object.fromEntries(files) });
    const settings = { 'core.autocrlf': this.dice.pick([false, true, 'input']) };
    this.calm = twin(origin, settings);
    this.shaken = twin(origin, settings);
    this.both = [this.calm, this.shaken];
  }

  /**
   * Makes the same `count` edits in the root or the item's tree of both twins. No two edits write the same text.
   * They go to files in `preferred`, if the tree has any of those.
   */
  edit(where, count, preferred = []) {
    const { below, chance, pick } = this.dice;
    for (let done = 0; done < count; done += 1) {
      const files = filesIn(this.calm[where]);
      const words = `edit ${(this.#edits += 1)}`;
      const known = Object.keys(files).filter((name) => !name.startsWith('.') && !PERSONS_FILES.includes(name));
      const anyFile = chance(0.2) ? `new/${this.#edits}.${pick(KINDS)}` : pick(known.toSorted());
      const name = pick(preferred.filter((file) => file in files)) ?? anyFile;
      const lines = (files[name] ?? manyLines(name).replaceAll('\n', pick(['\n', '\r\n']))).split('\n');
      const at = below(lines.length - 1);
      const content = lines.with(at, lines[at].replace(/[^\r]*/, words)).join('\n');
      const isDeletion = name in files && chance(0.1);
      for (const { [where]: dir } of this.both) {
        if (isDeletion) dir.remove(name);
        else dir.write({ [name]: content });
      }
      this.edited[where].add(name);
    }
  }

  commitWithGit(where) {
    for (const side of this.both) side[where].commit(`${where} work ${this.#edits}`);
    this.edited[where].clear();
  }

  /** Kills or aborts the shaken twin's call at a random point on its way. Gives null if it passes none. */
  async #interrupt(input) {
    const { below, pick } = this.dice;
    const shuffled = ITEM_POINTS.map((point) => [below(1 << 20), point]).toSorted(([a], [b]) => a - b);
    const [how, visit] = [pick(['killAt', 'killAt', 'abortAt']), pick([1, 2, 2, 3])];
    const points = shuffled.map(([, point]) => point);
    for await (const { point, restore } of killsAt(points, this.shaken.root, callWithSignal, input)) {
      // A point that is passed fewer times than `visit` gets the first visit instead.
      for (const at of new Set([`${point}:${visit}`, `${point}:1`])) {
        restore();
        const outcome = await inProcess(callWithSignal, input, { [how]: at });
        if (outcome.signal || outcome.wasAborted) return { ...outcome, place: `${how} ${at}` };
      }
      throw new Error(`The call passed ${point} only once in a while`);
    }
    return null;
  }

  /** Makes a call on both twins, and gives the gist of its outcome. */
  async call(method, ...args) {
    const { calm, shaken } = this;
    const before = { root: filesIn(shaken.root), tree: filesIn(shaken.tree) };
    const expected = await withEnvironment({ AGENT_STATE_GIT: 'cli' }, async () => {
      const outcome = await outcomeOf(calm, method, args);
      await calm.item.open();
      return gist(outcome);
    });

    // A call that is refused writes nothing, and so passes no point.
    const writes = expected === 'done' || (method === 'sync' && expected.status === 'conflict');
    const stopped = writes ? await this.#interrupt(request(shaken, method, ...args)) : null;
    const label = `${method}(${JSON.stringify(args)}), ${stopped?.place ?? 'not interrupted'}`;
    if (stopped) {
      this.interrupted.push(method);
      await shaken.item.open();
      expect(await locksAndStrayRefs(shaken.root), label).toEqual([]);
      this.#expectBeforeOrAfter(before, label);
    }

    const isFinished = stopped?.wasAborted && stopped.error?.code !== 'ABORT_ERR';
    expect(gist(isFinished ? stopped : await outcomeOf(shaken, method, args)), label).toEqual(expected);
    await shaken.item.open();
    expect([seen(shaken.root), seen(shaken.tree)], label).toEqual([seen(calm.root), seen(calm.tree)]);
    return expected;
  }

  /** Each of the item's files, and each edited one of the root's, has the bytes from before the call or after it. */
  #expectBeforeOrAfter(before, label) {
    for (const where of ['root', 'tree']) {
      const [now, after] = [filesIn(this.shaken[where]), filesIn(this.calm[where])];
      const names = where === 'root' ? this.edited.root : Object.keys({ ...before.tree, ...now, ...after });
      for (const name of names) {
        expect(now[name] ?? null, `${label}: ${where}/${name}`).toBeOneOf([
          before[where][name] ?? null,
          after[name] ?? null,
        ]);
      }
    }
  }
}

/** Settles a conflict for the item's side, so that the history can go on. */
function overrule(twins) {
  twins.commitWithGit('tree');
  for (const { tree } of twins.both) tree.git('merge', '--quiet', '--no-edit', '--strategy=ours', 'main');
}

/** Syncs into a conflict, and gives up after some more work. That must then be among the discarded work, byte for byte. */
async function clashAndGiveUp(twins) {
  const name = `clash.${twins.dice.pick(KINDS)}`;
  for (const where of ['root', 'tree']) {
    const content = `${where} side ${twins.dice.below(1000)}\n`;
    for (const side of twins.both) side[where].write({ [name]: content });
    twins.commitWithGit(where);
  }
  twins.edit('tree', 1);
  if ((await twins.call('sync', {})).status === 'conflict') {
    const draft = `half resolved\r\nafter ${twins.interrupted.length} interruptions\n`;
    for (const { tree } of twins.both) tree.write({ [name]: draft });
    await twins.call('abortSync', {});
    expect(lost(twins.shaken.root, draft)).toEqual([]);
  }
  overrule(twins);
}

/** What may happen to an item's work before it lands. The first three are the ones that make no merge commit. */
const DETOURS = [
  (twins) => twins.commitWithGit('tree'),
  (twins) => twins.call('commit', 'item work', null, {}),
  (twins) => twins.call('evict', {}),
  (twins) => twins.call('sync', {}),
  clashAndGiveUp,
];

/** Both sides work, and the item lands. */
async function playRound(twins) {
  const { below, chance, pick } = twins.dice;
  const strategy = pick(['merge', 'squash', 'squash', 'rebase']);
  const verify = chance(0.2);

  twins.edit('root', 1 + below(2));
  twins.commitWithGit('root');
  twins.edit('tree', 1 + below(3));
  // A rebase refuses a branch with a merge commit.
  await pick(strategy === 'rebase' ? DETOURS.slice(0, 3) : DETOURS)(twins);
  twins.commitWithGit('tree');

  twins.edit('root', 1 + below(2));
  const incoming = [...twins.edited.root];
  twins.commitWithGit('root');
  // A landing must carry an edit along if the base branch has changed that file too. A verified one refuses any edit.
  if (!verify) twins.edit('tree', 1 + below(2), chance(0.7) ? incoming : []);
  twins.edit('root', below(2), PERSONS_FILES);
  if ((await twins.call('land', { strategy, verify: verify || undefined })) === 'done') return;
  // Work that cannot land would stop the later landings too.
  twins.commitWithGit('tree');
  for (const { tree } of twins.both) tree.git('reset', '--quiet', '--hard', 'main');
}

/** The item is not stuck: it can still commit and land, and git finds nothing wrong. */
async function expectToGoOn({ item, root, tree }) {
  root.commit('last root work');
  tree.commit('last item work').git('merge', '--quiet', '--no-edit', '--strategy=ours', 'main');
  tree.write({ 'last.bat': 'the end\r\n' });
  await item.commit('the end');
  expect((await item.land({ strategy: 'squash' })).status).toBe('merged');
  expect([root.read('last.bat'), await locksAndStrayRefs(root)]).toEqual(['the end\r\n', []]);
  root.git('fsck', '--strict');
}

onBothRoutes((route) => {
  // Each route gets histories of its own.
  const offset = route ? 1000 : 0;
  test.each(seeds(route ? 1 : 2))(
    'kills and aborts change no byte, and leave nothing stuck (seed %i)',
    async (seed) => {
      const twins = new Twins(seed + offset);
      for (const { item } of twins.both) await item.open();
      // Landings that conflict or are refused pass no point, so a history goes on until one has been interrupted.
      const isEnough = (round) => round >= ROUNDS && twins.interrupted.includes('land');
      for (let round = 0; !isEnough(round) && round < 5 * ROUNDS; round += 1) await playRound(twins);
      await expectToGoOn(twins.shaken);
      expect(twins.interrupted).toContain('land');
    },
  );
});
