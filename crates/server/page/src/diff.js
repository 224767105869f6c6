// What a release changed in its files, line by line.

/** @import { Diff, FilePatch } from './types.js' */

import { ask, reason } from './api.js';
import { counted, element, whole } from './dom.js';

/** Files are shown open while they come to no more lines than this. The others are drawn when they are opened. */
const OPEN_LINES = 400;

/** @type {Record<string, string>} */
const KINDS = { '+': 'added', '-': 'removed', '@': 'place' };

/**
 * Each line starts with a mark of ours, so no file's content can pass for a heading.
 * @param {string} patch
 */
function split(patch) {
  const lines = patch.replace(/\n$/, '').split(/\r?\n/);
  const firstHunk = lines.findIndex((line) => line.startsWith('@@'));
  const heading = firstHunk < 0 ? lines : lines.slice(0, firstHunk);
  const remarks = heading
    .filter((line) => !/^(---|\+\+\+) /.test(line))
    .map((line) => line.replace(/^# /, ''));
  return { remarks, lines: lines.slice(heading.length) };
}

/**
 * A long run of blanks is written as its length, since it is how code gets pushed out of sight.
 * @param {string} line
 */
function drawn(line) {
  const pieces = line.replaceAll('\t', '  ').split(/( {80,})/);
  const shown = pieces.map((piece, index) =>
    index % 2 ? element('mark', '', `${piece.length} blanks`) : piece,
  );
  return element('div', KINDS[line.charAt(0)] ?? '', ...shown);
}

/**
 * @param {FilePatch} file
 * @param {{ lines: number }} room
 */
function fileView({ path, patch }, room) {
  const { remarks, lines } = split(patch);
  /** @param {string} mark */
  const count = (mark) => whole(lines.filter((line) => line.startsWith(mark)).length);
  const counts = lines.length ? element('span', 'muted', ` +${count('+')} −${count('-')}`) : null;
  const view = element('details', 'patch', element('summary', '', element('code', '', path), counts));
  function draw() {
    const code = element('pre', '');
    for (const line of lines) code.append(drawn(line));
    view.append(...remarks.map((remark) => element('p', 'muted', remark)), code);
  }
  view.open = lines.length <= room.lines;
  if (view.open) {
    room.lines -= lines.length;
    draw();
  } else {
    view.addEventListener('toggle', draw, { once: true });
  }
  return view;
}

/**
 * `isFinal` is false while asking again could bring more, as it can just after a release.
 * @param {string} spec
 */
export async function diff(spec) {
  /** @param {string} options */
  const command = (options) => element('code', '', `npmtail diff ${spec} ${options}`);
  try {
    /** @type {Diff} */
    const { kept, previous, files, notes } = await ask(`diff/${encodeURIComponent(spec)}`);
    if (!kept) {
      const why =
        'Its files are not kept. With --inspect, the follower keeps those of a release that has a signal.';
      const advice = element('p', 'muted', 'While npm has the version, you can run ', command('--patch'));
      return { isFinal: false, parts: [element('p', '', why), advice] };
    }
    const other =
      previous === null ? 'There is no earlier version to compare with' : `Compared with ${previous}`;
    const room = { lines: OPEN_LINES };
    const parts = [
      element('p', '', `${other}: ${counted(files.length, 'file')}.`),
      ...notes.map((note) => element('p', 'error', note, ' See ', command('--patch --state FILE'))),
      ...files.map((file) => fileView(file, room)),
    ];
    return { isFinal: true, parts };
  } catch (error) {
    return { isFinal: false, parts: [element('p', 'error', `Cannot load the files: ${reason(error)}.`)] };
  }
}
