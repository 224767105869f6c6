// All text reaches the page through here, and only ever as text.

/** Characters that are invisible or that reorder their neighbours. */
const ACTIVE = /[\p{Cc}\p{Cf}\u2028\u2029]/gu;

/** No script needs more combining marks on one letter, and a pile of them paints over other lines. */
const PILED_MARKS = /(\p{M}{4})\p{M}+/gu;

/** @param {string} text */
export function printable(text) {
  const escaped = text.replace(ACTIVE, (c) => `\\u${(c.codePointAt(0) ?? 0).toString(16).padStart(4, '0')}`);
  return escaped.replace(PILED_MARKS, '$1…');
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string | null)[]} children
 */
export function element(tag, className, ...children) {
  const made = document.createElement(tag);
  if (className) made.className = className;
  made.append(...children.filter((c) => c !== null).map((c) => (typeof c === 'string' ? printable(c) : c)));
  return made;
}

/**
 * @template {HTMLElement} Kind
 * @param {string} id
 * @param {new () => Kind} kind
 */
export function find(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof kind)) throw new Error(`the page has no #${id}`);
  return found;
}

/** @param {string} id */
export const part = (id) => find(id, HTMLElement);

/**
 * Leaves what has not changed, so that a selection survives and a screen reader stays quiet. What a reader has
 * unfolded stays so.
 * @param {string} id
 * @param {(Node | string)[]} children
 */
export function fill(id, ...children) {
  const [shown, next] = [part(id), element('div', '', ...children)];
  const wereOpen = [...shown.querySelectorAll('details')].map((details) => details.open);
  next.querySelectorAll('details').forEach((details, index) => (details.open ||= wereOpen[index] ?? false));
  if (shown.innerHTML !== next.innerHTML) shown.replaceChildren(...next.childNodes);
}

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString('en');

/**
 * @param {number} count
 * @param {string} noun
 */
export const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? '' : 's'}`;

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 1) return `${whole(seconds * 1000)} ms`;
  if (seconds < 90) return `${Number(seconds.toFixed(seconds < 10 ? 1 : 0))} s`;
  if (seconds < 5400) return `${whole(seconds / 60)} min`;
  return seconds < 172800 ? `${whole(seconds / 3600)} h` : `${whole(seconds / 86400)} days`;
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(1, bytes)) / 3));
  return `${Number((bytes / 1000 ** power).toFixed(1))} ${['B', 'kB', 'MB', 'GB', 'TB'][power] ?? ''}`;
}

/**
 * @param {string} className
 * @param {string} href
 * @param {(Node | string | null)[]} children
 */
export const link = (className, href, ...children) =>
  Object.assign(element('a', className, ...children), { href });

/**
 * One entry of a description list.
 * @param {string} label
 * @param {(Node | string | null)[]} value
 */
export const fact = (label, ...value) => [element('dt', '', label), element('dd', '', ...value)];

/** @param {string} text */
export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
