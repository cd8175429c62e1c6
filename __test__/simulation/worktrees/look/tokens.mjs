// Every write carries a token, such as `tk-17`, that nothing else has. No file name or commit message holds one.

export const tokensIn = (text) => text?.match(/\btk-\w+/g) ?? [];

/** The submodule's releases have tokens too. They are in its pointer, and in no file. */
export const isOfLibrary = (token) => token.startsWith('tk-library');

/** The tokens in a map from paths to texts. With `isWanted`, only those in the paths that it accepts. */
export function tokensOf(files, isWanted = () => true) {
  const tokens = new Set();
  for (const [file, text] of files) {
    if (isWanted(file)) for (const token of tokensIn(text)) tokens.add(token);
  }
  return tokens;
}

export function union(...collections) {
  const all = new Set();
  for (const collection of collections) for (const member of collection) all.add(member);
  return all;
}

/** The members of `collection` that none of the sets has, as a list. */
export const minus = (collection, ...sets) => [...collection].filter((it) => !sets.some((set) => set.has(it)));
