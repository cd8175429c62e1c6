// Four agents work side by side, and their work goes through a merge queue. The orchestrator is killed half-way, and
// takes the work up again. It starts no git command of its own.
//
// It adds four commits to a repository, so give it one to play in, which has a commit and your name in its settings:
//   node examples/orchestrator.mjs <repository> [base branch]
import { fork } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { IsolatedWorktree, listItems } from '../index.js';

const [repository, base = 'main'] = process.argv.slice(2);
if (!repository) throw new Error('Usage: node examples/orchestrator.mjs <repository> [base branch]');
const root = path.resolve(repository);

/** What each agent writes. Ada and Bo will clash, Cy makes a mistake, and Di builds on Ada's work before that lands. */
const TASKS = [
  { name: 'ada', files: { 'demo/ada.json': '{ "by": "ada" }\n', 'demo/team.txt': 'ada\n' } },
  { name: 'bo', files: { 'demo/bo.json': '{ "by": "bo" }\n', 'demo/team.txt': 'bo\n' } },
  { name: 'cy', files: { 'demo/cy.txt': 'Notes\n', 'demo/cy.json': '{ by: "cy" }\n' } },
  { name: 'di', files: { 'demo/ada.json': '{ "by": "ada and di" }\n' }, startPoint: 'demo/ada' },
];
/** @typedef {{ name: string, item: IsolatedWorktree }} Agent */
/** @type {Agent[]} */
const agents = [];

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

/** Each agent commits its first file, and leaves any other uncommitted. */
async function startAgents() {
  for (const { name, files, startPoint } of TASKS) {
    const item = new IsolatedWorktree(root, path.join(root, '.goodvibes/.worktrees', name), `demo/${name}`, base);
    print(`${name}: ${await item.open({ startPoint })}`);
    for (const [file, text] of Object.entries(files)) edit({ name, item }, file, () => text);
    await item.commit('Make a start', Object.keys(files).slice(0, 1));
    agents.push({ name, item });
  }
}

/** The orchestrator keeps no state of its own, since the repository knows its items. */
async function resumeAgents() {
  for (const { path: folder, branch, baseBranch } of await listItems(root)) {
    if (!branch.startsWith('demo/')) continue;
    const agent = { name: branch.slice('demo/'.length), item: new IsolatedWorktree(root, folder, branch, baseBranch) };
    print(`${agent.name}: ${await agent.item.open()}`);
    agents.push(agent);
  }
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

async function finishAll() {
  const polling = new AbortController();
  const dashboard = (async () => {
    while (!polling.signal.aborted) await Promise.all([showStatus(), sleep(50)]);
  })();
  try {
    // Ada goes first, since Di's work stands on hers.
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
  await startAgents();
  await showStatus();
  process.send('half-way');
  await once(process, 'message');
} else {
  const child = fork(new URL(import.meta.url), [root, base]);
  child.on('message', () => child.kill('SIGKILL'));
  const [, signal] = await once(child, 'exit');
  if (!signal) throw new Error('The first run failed');
  print(`orchestrator: killed by ${signal}, so it starts again`);
  await resumeAgents();
  await finishAll();
  print('orchestrator: all work has landed');
}
