// The second promise: the base branch gains exactly the work that was reported as landed, and loses nobody else's.
import { ensure } from '../../engine/run.mjs';
import { minus, tokensIn } from '../look/tokens.mjs';
import { hasMarkers } from '../people/edits.mjs';

export const ensureNone = (list, kind) => ensure(list.length === 0, kind, list.join(', '));

/** The newest commit that both have, if there is just one. */
function forkOf(a, b) {
  const shared = [...a.ancestors].filter((commit) => b.ancestors.has(commit));
  return shared.find((commit) => commit.ancestors.size === shared.length);
}

/** The tokens that the item has deleted from a file that the base branch has not touched. */
function deletedBy(item, base) {
  const untouched = [...(forkOf(item, base)?.files ?? [])].filter(([file, text]) => base.files.get(file) === text);
  const tokens = untouched.flatMap(([file, text]) => tokensIn(text).map((token) => ({ file, token })));
  return tokens.filter(({ token }) => !item.tokens.has(token));
}

/** The commit `landed` must be `base` with the work of the commit `item`. */
export function checkLanded({ base, item, landed }, { deleted }) {
  ensure(landed.ancestors.has(base), 'the history of the base branch is rewritten', landed.id);
  ensureNone(minus(item.tokens, landed.tokens, deleted), 'work that was reported as landed is not on the base branch');
  ensureNone(minus(landed.tokens, base.tokens, item.tokens), "the base branch gains what is not the item's");
  ensureNone(minus(base.tokens, landed.tokens, deleted), 'the base branch loses what nobody has deleted');
  const stayed = deletedBy(item, base).filter(({ file, token }) => tokensIn(landed.files.get(file)).includes(token));
  ensureNone(
    stayed.map(({ token }) => token),
    "the item's deletion does not land",
  );
  const hadMarkers = [...base.files.values()].some(hasMarkers);
  const marked = [...landed.files].filter(([, text]) => !hadMarkers && hasMarkers(text));
  ensureNone(
    marked.map(([file]) => file),
    'an open conflict lands',
  );
}
