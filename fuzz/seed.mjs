// Starts each target's corpus with real inputs: the stored fixtures, and connection strings of each form.
import fs from 'node:fs';
import zlib from 'node:zlib';

/** @type {(target: string, name: string, bytes: string | Buffer) => void} */
function add(target, name, bytes) {
  const folder = new URL(`corpus/${target}/`, import.meta.url);
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(new URL(name.replaceAll('/', '-'), folder), bytes);
}

for (const folder of ['parity/stored', 'fixtures/snapshot'].map(
  (it) => new URL(`../__test__/${it}/`, import.meta.url),
)) {
  for (const name of fs.readdirSync(folder, { recursive: true, encoding: 'utf8' })) {
    const read = () => fs.readFileSync(new URL(name, folder));
    if (name.endsWith('.meta.json')) add('meta', name, read());
    if (!name.endsWith('.tar.br')) continue;
    if (name.startsWith('history')) {
      add('manifest', name, read());
      continue;
    }
    add('index', name, read());
    add('tar', name, zlib.brotliDecompressSync(read()).subarray(0, 32_768));
  }
}
add('connection_string', 'key', 'DefaultEndpointsProtocol=https;AccountName=a;AccountKey=a2V5;EndpointSuffix=b');
add('connection_string', 'signature', 'BlobEndpoint=http://127.0.0.1/a;SharedAccessSignature=sv=1&sig=2');
add('connection_string', 'emulator', 'UseDevelopmentStorage=true;DevelopmentStorageProxyUri=http://127.0.0.1');
add('connection_string', 'url', 'postgres://u:p@127.0.0.1:1/d?sslmode=require&options=-c%20a');
add('connection_string', 'pairs', "host=127.0.0.1 password='a\\' b' sslmode = prefer");
const manifest = new URL('../__test__/fixtures/stored-worktree-v1/manifest.json', import.meta.url);
add('stored_worktree', 'manifest', fs.readFileSync(manifest));
