// Finds the fault points that lie on a call's way, so that no test needs a list of them.
import fs from 'node:fs';
import path from 'node:path';
import { inProcess, packageRoot, scratch } from './index.mjs';

/** The names of the fault points in `src/`, without those in folders whose name is in `except`. */
export function faultPoints({ except = [] } = {}) {
  const source = path.join(packageRoot, 'src');
  const isWanted = (file) => file.endsWith('.rs') && !file.split(path.sep).some((part) => except.includes(part));
  const files = fs.readdirSync(source, { recursive: true }).filter(isWanted);
  const code = files.map((file) => fs.readFileSync(path.join(source, file), 'utf8')).join('\n');
  return [...new Set(Array.from(code.matchAll(/fault::point\("([^"]+)"\)/g), ([, name]) => name))].toSorted();
}

/**
 * Makes `to` equal to `from`, and writes only what differs, since making files is what takes the time. This also runs
 * in other processes, so it is handed the `fs` module.
 */
function mirror(files, from, to) {
  const [wanted, found] = [from, to].map((place) => files.lstatSync(place, { throwIfNoEntry: false }));
  const isSameKind = wanted?.mode === found?.mode;
  if (isSameKind && wanted?.isDirectory()) {
    const names = new Set([...files.readdirSync(from), ...files.readdirSync(to)]);
    for (const name of names) mirror(files, `${from}/${name}`, `${to}/${name}`);
  } else if (!(isSameKind && wanted?.isFile() && files.readFileSync(from).equals(files.readFileSync(to)))) {
    files.rmSync(to, { recursive: true, force: true, maxRetries: 5 });
    if (wanted) files.cpSync(from, to, { recursive: true, preserveTimestamps: true, verbatimSymlinks: true });
  }
}

/** Runs `work` again and again from the same start, each time ready to die at the next point. */
const TRY_EACH = (work) => `async (addon, { points, backup, home, note, input }) => {
  const files = require('node:fs');
  for (const point of points) {
    (${mirror})(files, backup, home);
    files.writeFileSync(note, point);
    process.env.AGENT_STATE_KILL_AT = point;
    await Promise.allSettled([(${work})(addon, input)]);
  }
}`;

/**
 * Kills `work(api, input)` at each of `points` that it reaches, and yields that point's name. All that `work` changes
 * must lie in the folder `home`, which is as the kill left it at each yield. Every run starts from what `home` holds
 * now. The yielded `restore()` brings that back, and so does the end of the iteration.
 */
export async function* killsAt(points, home, work, input) {
  const spare = scratch();
  const places = { backup: spare.path('backup'), home: home.dir, note: spare.path('note') };
  const restore = () => mirror(fs, places.backup, home.dir);
  mirror(fs, home.dir, places.backup);
  for (let rest = points; rest.length > 0;) {
    const { signal, error } = await inProcess(TRY_EACH(work), { ...places, points: rest, input });
    if (error) throw new Error(error.message);
    if (!signal) break;
    const point = spare.read('note');
    if (signal !== 'SIGKILL') throw new Error(`The process got ${signal} on its way to ${point}`);
    yield { point, restore };
    rest = rest.slice(rest.indexOf(point) + 1);
  }
  restore();
}
