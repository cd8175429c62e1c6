// Installs the package as users do, into an empty folder, and runs the tour there. For Linux and macOS.
//
//   registry   the staged packages, from a registry on loopback, with no Rust and no scripts (the default)
//   tarball    the tarball from a plain `npm pack`
//   git        the last commit, from a git+file URL, which compiles the addon again
import assert from 'node:assert';
import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import net from 'node:net';
import os from 'node:os';
import path from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { pathToFileURL } from 'node:url';
import { binariesIn, install, readManifest, root } from './project.mjs';

const tools = path.join(root, 'scripts/tools');
const scratch = fs.mkdtempSync(path.join(os.tmpdir(), 'agent-state-install-'));
process.on('exit', () => fs.rmSync(scratch, { recursive: true, force: true }));

/** @param {string} name */
const tool = (name) => path.join(tools, 'node_modules/.bin', name);

/** @type {(command: string[], cwd: string, env?: NodeJS.ProcessEnv) => void} */
function run([program, ...args], cwd, env = process.env) {
  console.log(`\n$ ${path.basename(program)} ${args.join(' ')}`);
  execFileSync(program, args, { cwd, env, stdio: 'inherit' });
}

/** An environment whose PATH has no compiler, and in which npm has no settings or cache. */
function bareEnvironment() {
  const bin = path.join(scratch, 'bin');
  fs.mkdirSync(bin);
  for (const name of ['node', 'npm', 'git', 'sh']) {
    fs.symlinkSync(execFileSync('which', [name], { encoding: 'utf8' }).trim(), path.join(bin, name));
  }
  return { PATH: bin, HOME: scratch, TMPDIR: scratch, DO_NOT_TRACK: '1', npm_config_update_notifier: 'false' };
}

const bare = bareEnvironment();

/** @type {(name: string, spec: string[], env: NodeJS.ProcessEnv) => string} */
function installAndTour(name, spec, env) {
  const project = path.join(scratch, name);
  fs.mkdirSync(project);
  fs.writeFileSync(path.join(project, 'package.json'), '{ "private": true }');
  run(['npm', 'install', '--no-audit', '--no-fund', ...spec], project, env);
  fs.cpSync(path.join(root, 'examples'), project, { recursive: true });
  run(['node', 'tour.mjs', root], project, bare);
  checkCommand(project);
  return project;
}

/**
 * Loses an agent's work, and has the installed command bring it back. On Linux it also runs in a real terminal.
 * @param {string} project
 */
function checkCommand(project) {
  const repository = `${project}-repository`;
  run(['git', 'clone', '--quiet', root, repository], project, bare);
  const lose = `const item = new (require('agent-state').IsolatedWorktree)(process.argv[1], 'lost', 'lost', 'HEAD');
    item.open().then(() => (fs.writeFileSync(process.argv[1] + '/lost/notes.md', 'mine'), item.remove()));`;
  run(['node', '--eval', lose, repository], project, bare);

  const command = ['exec', '--no', '--', 'agent-state', '-C', repository];
  /** @param {string[]} args */
  const printed = (...args) =>
    execFileSync('npm', [...command, ...args], { cwd: project, env: bare, encoding: 'utf8' });
  const [{ id }] = JSON.parse(printed('discarded', '--json'));
  if (process.platform === 'linux') {
    const script = execFileSync('which', ['script'], { encoding: 'utf8' }).trim();
    const line = `npm ${command.join(' ')} prune --older-than 0s`;
    const options = { cwd: project, env: { ...bare, TERM: 'xterm' }, input: 'n\n' };
    const screen = String(execFileSync(script, ['--quiet', '--return', '--command', line, '/dev/null'], options));
    for (const shown of [`\u001b[33m${id}`, '[y/N]', 'Nothing was deleted.']) assert(screen.includes(shown), screen);
  }
  const folder = printed('recover', id.slice(-8)).trim();
  assert.strictEqual(fs.readFileSync(path.join(folder, 'notes.md'), 'utf8'), 'mine');
}

/** Starts a registry with no uplink, and makes it the only one that npm knows in the bare environment. */
async function startRegistry() {
  const probe = net.createServer().listen(0, '127.0.0.1');
  await once(probe, 'listening');
  const address = `127.0.0.1:${/** @type {net.AddressInfo} */ (probe.address()).port}`;
  await once(probe.close(), 'close');

  const settings = {
    storage: path.join(scratch, 'storage'),
    uplinks: {},
    packages: { '**': { access: '$all', publish: '$all' } },
    max_body_size: '100mb',
    web: { enable: false },
    log: { type: 'stdout', level: 'error' },
  };
  const config = path.join(scratch, 'verdaccio.yaml');
  fs.writeFileSync(config, JSON.stringify(settings));
  fs.writeFileSync(path.join(scratch, '.npmrc'), `registry=http://${address}/\n//${address}/:_authToken=anyone\n`);
  const server = spawn(tool('verdaccio'), ['--config', config, '--listen', address], { env: bare, stdio: 'inherit' });
  server.unref();
  process.on('exit', () => server.kill());
  for (let attempt = 0; !(await fetch(`http://${address}/-/ping`).catch(() => null))?.ok; attempt += 1) {
    assert(attempt < 600 && server.exitCode === null, 'The registry did not start');
    await sleep(100);
  }
}

/** Bun's binary for this platform. Its own install script would move it into place. */
function bun() {
  const name = `bun-${process.platform}-${process.arch === 'arm64' ? 'aarch64' : process.arch}`;
  return path.join(tools, 'node_modules/@oven', name, 'bin/bun');
}

/**
 * Bundles a program with the very line that the docs give for each bundler, and runs it. Away from the installed
 * package, a bundle that took the loader in must point to those docs.
 * @param {string} project
 */
function checkBundlers(project) {
  const page = fs.readFileSync(path.join(project, 'node_modules/agent-state/docs/platforms.md'), 'utf8');
  /** @param {string} bundler */
  const line = (bundler) =>
    new RegExp(`^\\| ${bundler} \\|.*\\| \`(.+)\` \\|$`, 'm').exec(page)?.[1] ?? assert.fail(bundler);
  const program = `import { createCheckpoint, listCheckpoints } from 'agent-state';
    createCheckpoint({ workspaceRoot: '.', sessionId: 's', provider: 'p', model: 'm', messages: [], filesTouched: [] });
    console.log(listCheckpoints('.').length);`;
  fs.writeFileSync(path.join(project, 'program.mjs'), program);

  const esbuild = [tool('esbuild'), 'program.mjs', '--bundle', '--platform=node'];
  run([...esbuild, line('esbuild'), '--outfile=dist/esbuild.cjs'], project, bare);
  run([...esbuild, line('esbuild'), '--format=esm', '--outfile=dist/esbuild.mjs'], project, bare);
  const webpack = `require(${JSON.stringify(path.join(tools, 'node_modules/webpack'))})(
    { mode: 'production', target: 'node', entry: './program.mjs', ${line('webpack')} },
    (error, stats) => assert(!error && !stats.hasErrors(), error ?? stats.toString()))`;
  run(['node', '--eval', webpack], project, bare);
  for (const bundle of ['esbuild.cjs', 'esbuild.mjs', 'main.js']) {
    const cwd = fs.mkdtempSync(path.join(scratch, 'workspace-'));
    assert.strictEqual(execFileSync('node', [path.join(project, 'dist', bundle)], { cwd, encoding: 'utf8' }), '1\n');
  }

  const stranded = path.join(scratch, 'stranded.cjs');
  run([...esbuild, `--external:${readManifest(root).napi.packageName}-*`, `--outfile=${stranded}`], project, bare);
  assert.match(spawnSync('node', [stranded], { encoding: 'utf8' }).stderr, /docs\/platforms\.md#bundlers/);
}

/** @type {Record<string, () => unknown>} */
const ways = {
  async registry() {
    install(tools);
    run(['node', 'scripts/stage.mjs'], root);
    const staged = path.join(root, 'npm');
    await startRegistry();
    run([tool('publint'), '--strict', '--pack', 'npm'], path.join(staged, 'main'), bare);
    run([tool('attw'), '--pack', '--no-definitely-typed'], path.join(staged, 'main'), bare);
    // A release that broke off after its first package is finished by a second run, and a third does nothing.
    run(['node', 'scripts/publish.mjs', '--reserve'], root, bare);
    run(
      ['npm', 'publish', '--quiet'],
      path.join(staged, fs.readdirSync(staged).filter((name) => name !== 'main')[0]),
      bare,
    );
    run(['node', 'scripts/publish.mjs'], root, bare);
    run(['node', 'scripts/publish.mjs'], root, bare);

    const project = installAndTour('registry', ['--ignore-scripts', 'agent-state'], bare);
    const installed = path.join(project, 'node_modules/agent-state');
    assert.deepStrictEqual(binariesIn(installed), [], 'The main package holds a binary');
    assert.strictEqual(readManifest(installed).scripts, undefined, 'The main package has scripts');
    fs.copyFileSync(path.join(root, '__test__/package/hosts.mjs'), path.join(project, 'hosts.mjs'));
    run(['node', 'hosts.mjs'], project, bare);
    run([bun(), '--no-install', 'hosts.mjs'], project, bare);
    run([bun(), '--no-install', 'tour.mjs', root], project, bare);
    checkBundlers(project);
  },
  tarball() {
    run(['npm', 'pack', '--quiet', '--pack-destination', scratch], root);
    const { name, version } = readManifest(root);
    installAndTour('tarball', ['--offline', path.join(scratch, `${name}-${version}.tgz`)], bare);
  },
  git: () => installAndTour('git', [`git+${pathToFileURL(root)}`], process.env),
};

for (const name of process.argv.length > 2 ? process.argv.slice(2) : ['registry']) {
  assert(Object.hasOwn(ways, name), `Choose from: ${Object.keys(ways).join(', ')}`);
  await ways[name]();
  console.log(`\nInstalled and ran: ${name}`);
}
