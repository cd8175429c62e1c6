// What a store holds, as its server's own client sees it.
import fs from 'node:fs';
import { tree } from '../../parity/support/snapshot.mjs';

/** For each kind of store: the `{ name, size }` of all that belongs to a session, and how to replace or remove one. */
const KINDS = {
  FilesystemSessionStore: (_, { shelf }) => ({
    list: (id) =>
      Object.keys(tree(shelf))
        .filter((name) => name.startsWith(id) && !name.endsWith('/'))
        .map((name) => ({ name, size: fs.statSync(shelf.path(name)).size })),
    write: (name, bytes) => shelf.write({ [name]: bytes }),
    remove: (name) => shelf.remove(name),
  }),
  SessionBlobStore: ({ container }) => ({
    async list(prefix) {
      const found = [];
      for await (const { name, properties } of container.listBlobsFlat({ prefix }))
        found.push({ name, size: properties.contentLength });
      return found;
    },
    write: (name, bytes) => container.getBlockBlobClient(name).uploadData(bytes),
    remove: (name) => container.deleteBlob(name),
  }),
  S3SessionStore: ({ request }) => ({
    async list(prefix) {
      const xml = await (await request(`?list-type=2&prefix=${prefix}`)).text();
      return Array.from(xml.matchAll(/<Key>(.*?)<.*?<Size>(\d+)/g), ([, name, size]) => ({ name, size: Number(size) }));
    },
    write: (name, body) => request(name, { method: 'PUT', body }),
    remove: (name) => request(name, { method: 'DELETE' }),
  }),
  PostgresSessionStore({ sql }) {
    const [packs, packName] = ['agent_state.agent_state_packs', "session_id || '.packs/' || name"];
    return {
      list: (id) =>
        sql(`SELECT ${packName}, octet_length(bytes) FROM ${packs} WHERE session_id ^@ '${id}' UNION ALL
             SELECT session_id, octet_length(archive) FROM agent_state.agent_state_snapshots WHERE session_id ^@ '${id}'`)
          .split('\n')
          .filter(Boolean)
          .map((row) => ({ name: row.split('|')[0], size: Number(row.split('|')[1]) })),
      write: (name, bytes) =>
        sql(`UPDATE ${packs} SET bytes = '\\x${bytes.toString('hex')}' WHERE ${packName} = '${name}'`),
      remove: (name) => sql(`DELETE FROM ${packs} WHERE ${packName} = '${name}'`),
    };
  },
};

/** Of the session of a `fleet`, and of those whose ids start with its own. */
export function contents(server, world) {
  const { list, write, remove } = KINDS[world.a.recipe[0]](server, world);
  const all = async () => list(world.id);
  return { all, write, remove, packs: async () => (await all()).filter(({ name }) => name.includes('.packs/')) };
}

export const totalSize = (entries) => entries.reduce((sum, { size }) => sum + size, 0);
