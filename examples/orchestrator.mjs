// Three agents work side by side, and their work goes through a merge queue. The orchestrator is killed half-way, and
// takes the work up again. It starts no git command of its own.
//
// It adds three commits to a repository, so give it one to play in, which has a commit and your name in its settings:
//   node examples/orchestrator.mjs <repository> [base branch]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { IsolatedWorktree } from '../index.js';

const [repository, base = 'main'] = process.argv.slice(2);
if (!repository) throw new Error('Usage: node examples/orchestrator.mjs <repository> [base branch]');
const root = path.resolve(repository);

/** What each agent writes. Ada and Bo will clash, and Cy makes a mistake. */
const TASKS = {
  ada: { 'demo/ada.json': '{ "by": "ada" }\n', 'demo/team.txt': 'ada\n' },
  bo: { 'demo/bo.json': '{ "by": "bo" }\n', 'demo/team.txt': 'bo\n' },
  cy: { 'demo/cy.txt': 'Notes\n', 'demo/cy.json': '{ by: "cy" }\n' },
};
const agents = Object.entries(TASKS).map(([name, files]) => ({
  name,
  files,
  item: new IsolatedWorktree(root, path.join(root, '.goodvibes/.worktrees', name), `ws/${name}`, base),
}));
/** @typedef {(typeof agents)[number]} Agent */

let statusLine = '';
/** On a terminal, the status line stays below the messages. @param {string} [message] */
function print(message) {
  if (process.stdout.isTTY) process.stdout.write(`\r\x1b[K${message ? `${message}\n` : ''}${statusLine}`);
  else console.log(message ?? statusLine);
}

/** `status()` takes no lock, so it can be asked while the agents work and land. */
async function showStatus() {
  /** @param {Agent} agent */
  const describe = async ({ name, item }) => {
    const { head, ahead, behind, unfinished, files } = await item.status();
    if (!head) return `${name} away`;
    return `${name} +${ahead} -${behind}, ${unfinished ? `in a ${unfinished}` : `${files.length} edited`}`;
  };
  const line = `[${(await Promise.all(agents.map(describe))).join(' | ')}]`;
  if (line === statusLine) return;
  statusLine = line;
  print();
}

/** Stands in for an agent's tools. @type {(agent: Agent, file: string, change: (text: string) => string) => void} */
function edit({ item }, file, change) {
  const full = path.join(item.path, file);
  fs.mkdirSync(path.dirname(full), { recursive: true });
  fs.writeFileSync(full, change(fs.existsSync(full) ? fs.readFileSync(full, 'utf8') : ''));
}

/** Commits its first file, and leaves the second uncommitted. @param {Agent} agent */
async function work(agent) {
  for (const [file, text] of Object.entries(agent.files)) edit(agent, file, () => text);
  await agent.item.commit('Make a start', Object.keys(agent.files).slice(0, 1));
}

class CheckFailed extends Error {
  /** @param {string} file */
  constructor(file) {
    super(`${file} fails the check`);
    this.file = file;
  }
}

/** Stands in for the project's tests. The folder holds just what would land. @param {{ path: string }} candidate */
function verify(candidate) {
  for (const name of fs.readdirSync(path.join(candidate.path, 'demo')).filter((file) => file.endsWith('.json'))) {
    try {
      JSON.parse(fs.readFileSync(path.join(candidate.path, 'demo', name), 'utf8'));
    } catch {
      throw new CheckFailed(`demo/${name}`);
    }
  }
}

/** Brings the base branch in, and has the agent keep both sides of each conflict. @param {Agent} agent */
async function resolve(agent) {
  const synced = await agent.item.sync();
  for (const file of synced.status === 'conflict' ? synced.files : []) {
    print(`${agent.name}: resolving ${file}`);
    edit(agent, file, (text) => text.replace(/^([<=>|])\1{6}.*\r?\n/gm, ''));
  }
}

/** Goes back to the agent until its work lands. @param {Agent} agent */
async function finish(agent) {
  const { name, item } = agent;
  for (let attempt = 0; attempt < 3; attempt += 1) {
    await item.commit('Go on');
    try {
      const { status } = await item.land({ strategy: 'squash', message: `Add the work of ${name}`, verify });
      if (status !== 'conflict') {
        print(`${name}: ${status}`);
        return await item.remove();
      }
      await resolve(agent);
    } catch (error) {
      if (!(error instanceof CheckFailed)) throw error;
      print(`${name}: ${error.message}`);
      edit(agent, error.file, (text) => text.replace(/(\w+):/, '"$1":'));
    }
  }
  throw new Error(`The work of ${name} does not land. It stays in ${item.path}`);
}

/** Keeps no state of its own: `open()` says whether an agent has begun. @param {() => Promise<unknown>} halfWay */
async function orchestrate(halfWay) {
  const polling = new AbortController();
  const dashboard = (async () => {
    while (!polling.signal.aborted) await Promise.all([showStatus(), sleep(50)]);
  })();
  try {
    /** @param {Agent} agent */
    const start = async (agent) => {
      const opened = await agent.item.open();
      print(`${agent.name}: ${opened}`);
      if (opened === 'created') await work(agent);
    };
    await Promise.all(agents.map(start));
    await showStatus();
    await halfWay();
    // Ada goes first only so that each run tells the same story.
    const [first, ...others] = agents;
    await finish(first);
    await Promise.all(others.map(finish));
  } finally {
    polling.abort();
    await dashboard;
    statusLine = '';
  }
}

if (process.send) {
  // The first run, in a child process, waits for its kill.
  await orchestrate(() => new Promise(() => process.send?.('half-way')));
} else {
  const child = fork(new URL(import.meta.url), [root, base]);
  child.on('message', () => child.kill('SIGKILL'));
  const [, signal] = await once(child, 'exit');
  if (!signal) throw new Error('The first run failed');
  print(`orchestrator: killed by ${signal}, so it starts again`);
  await orchestrate(async () => {});
  print('orchestrator: all work has landed');
}
