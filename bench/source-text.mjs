// Files that look like a project's source.

const WORDS = 'const return token value index error await string length parse next node state file path'.split(' ');

/**
 * 20 files to a folder, and 20 folders to a package.
 * @param {number} index
 */
export const sourceName = (index) =>
  `package${Math.floor(index / 400)}/folder${Math.floor(index / 20)}/file${index}.ts`;

/**
 * Text that no other seed gives.
 * @param {number} seed
 */
export function sourceText(seed, bytes = 4096) {
  let content = `// ${seed}\n`;
  for (let state = seed + 1; content.length < bytes;) {
    state = (state * 48_271) % 0x7fffffff;
    content += `${WORDS[state % WORDS.length]}${state % 97}${state % 7 ? ' ' : '\n'}`;
  }
  return content;
}
