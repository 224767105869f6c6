// The views of one package: its timeline, and each of its releases.

/** @import { Overview } from './types.js' */

import { addressOf, chosen, splitSpec } from './address.js';
import { readEvents, reason } from './api.js';
import { diff } from './diff.js';
import { element, fill, link, part } from './dom.js';
import { explanation } from './explain.js';
import { exposure } from './exposure.js';
import { showHistory } from './history.js';
import { row } from './row.js';

/** These end every version of their package. */
const REMOVALS = ['package.unpublished', 'package.deleted'];

let showing = new AbortController();
/**
 * What the view asks again at each refresh. Each keeps its own place.
 * @type {(() => Promise<void>)[]}
 */
let updates = [];

const subject = () => chosen('release') || chosen('timeline');

export async function refreshPackage() {
  if (!subject()) return;
  // An update that is still under way is not started a second time.
  const due = updates;
  const { signal } = showing;
  updates = [];
  await Promise.all(
    due.map(async (update) => {
      await update();
      if (!signal.aborted) updates.push(update);
    }),
  );
}

/**
 * @param {string} id
 * @param {() => Promise<(Node | string)[]>} load
 * @param {AbortSignal} signal
 */
const filling = (id, load, signal) => async () => {
  const parts = await load();
  if (!signal.aborted) fill(id, ...parts);
};

/**
 * Lists all that the log holds of one version, oldest first.
 * @param {string} name
 * @param {string} version
 * @param {AbortSignal} signal
 */
function releaseEvents(name, version, signal) {
  const list = part('package-events');
  const note = element('li', 'mark', 'Searching the log…');
  list.replaceChildren(note);
  /** @type {Record<string, string | number>} */
  let place = {};
  let hasRows = false;
  return async () => {
    try {
      for (let isBehind = true; isBehind;) {
        const { entries, next, more, log } = await readEvents({ package: name, ...place }, signal);
        for (const entry of entries) {
          const endsIt = hasRows && REMOVALS.includes(entry.event.type);
          if (entry.event.version !== version && !endsIt) continue;
          note.before(row(entry, { inFull: true }));
          hasRows = true;
        }
        place = { after: next, log };
        isBehind = more;
      }
      note.textContent = 'The log holds no event of this version.';
      note.hidden = hasRows;
    } catch (error) {
      note.textContent = `Cannot load the events: ${reason(error)}.`;
      note.hidden = false;
    }
  };
}

/**
 * The tarballs are kept a moment after the release is logged, so this asks until they are.
 * @param {string} spec
 * @param {AbortSignal} signal
 */
function releaseDiff(spec, signal) {
  let isShown = false;
  return async () => {
    if (isShown) return;
    const { isFinal, parts } = await diff(spec);
    if (signal.aborted) return;
    if (isFinal) part('package-diff').replaceChildren(...parts);
    else fill('package-diff', ...parts);
    isShown = isFinal;
  };
}

/** @param {Overview} overview */
export function showPackage({ watches, isPublic }) {
  showing.abort();
  showing = new AbortController();
  const { signal } = showing;
  const spec = subject();
  const { name, version } = splitSpec(spec);
  if (version === null) fill('package-title', name);
  else fill('package-title', link('', addressOf(name), name), `@${version}`);
  fill('package-events-title', version === null ? 'Timeline' : 'What it changed, and what became of it');
  for (const id of ['package-state', 'package-locks', 'package-diff']) fill(id);
  part('package-locks-card').hidden = !watches || version === null;
  part('package-diff-card').hidden = isPublic || version === null;

  updates = [filling('package-state', () => explanation(spec), signal)];
  if (version === null) {
    void showHistory(part('package-events'), { parameters: { package: name }, admits: () => true, signal });
  } else {
    updates.push(releaseEvents(name, version, signal));
    if (!isPublic) updates.push(releaseDiff(spec, signal));
    if (watches) updates.push(filling('package-locks', () => exposure(spec), signal));
  }
  void refreshPackage();
}
