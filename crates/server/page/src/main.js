/** @import { Overview, Status } from './types.js' */

import { chosen } from './address.js';
import { ask, hasToken, isRefusal, reason, Refused, setToken, sleep } from './api.js';
import { showCharts } from './charts.js';
import { fill, find, part } from './dom.js';
import { noteLostServer, showEvents } from './events.js';
import { fillExplain, refreshExplanation } from './explain.js';
import { showExposure } from './exposure.js';
import { setUpFilters } from './filters.js';
import { refreshPackage, showPackage } from './package.js';
import { showHealth, showLog, showStatus } from './status.js';
import { clock } from './time.js';

const REFRESH_EVERY = 2000;
/** The status is never queued behind readers, so a server that takes longer than this is lost. */
const STATUS_TIMEOUT = 6000;

const token = find('token', HTMLInputElement);

/** @type {Overview | undefined} */
let firstOverview;
/** @type {number | undefined} */
let lastHeard;
let isWaitingForToken = false;
let shownView = '';

/** Shows the view that the URL names. */
function route() {
  if (!firstOverview) return;
  const isPackage = Boolean(chosen('release') || chosen('timeline'));
  const view = isPackage ? 'package' : chosen('view') === 'exposure' ? 'exposure' : 'events';
  for (const other of ['events', 'package', 'exposure']) part(`${other}-view`).hidden = other !== view;
  for (const tab of ['events', 'exposure']) part(`${tab}-tab`).ariaCurrent = tab === view ? 'page' : null;
  if (view === 'package') showPackage(firstOverview);
  if (view === 'exposure') showExposure();
  if (view === 'events') {
    showEvents();
    fillExplain();
    void refreshExplanation();
  }
  // Someone on a keyboard or a screen reader goes on from the new view's top.
  if (shownView && (view !== shownView || isPackage)) {
    part(`${view}-view`).focus({ preventScroll: true });
    if (view !== 'events') scrollTo(0, 0);
  }
  shownView = view;
}

async function refresh() {
  try {
    /** @type {Status} */
    const status = await ask('status', { timeout: STATUS_TIMEOUT });
    /** @type {Overview} */
    const overview = await ask('overview');
    lastHeard = Date.now();
    showOnly('main');
    showLost('');
    showStatus(status);
    showLog(status.log, overview);
    showCharts(overview.history);
    if (!firstOverview) {
      firstOverview = overview;
      part('tabs').hidden = false;
      part('exposure-tab').hidden = overview.isPublic;
      setUpFilters(overview);
      route();
    } else {
      void refreshExplanation();
      void refreshPackage();
    }
  } catch (error) {
    if (isRefusal(error, 401)) {
      askForToken();
      return;
    }
    const what = error instanceof Refused ? `The server says: ${reason(error)}.` : 'Lost the server.';
    showHealth('Offline', 'bad');
    showLost(`${what} ${lastHeard ? `What you see is from ${clock(lastHeard)}. ` : ''}Trying again…`);
  }
}

/** @param {'main' | 'login'} id */
function showOnly(id) {
  for (const other of ['main', 'login']) part(other).hidden = other !== id;
}

/** @param {string} message */
function showLost(message) {
  part('lost').hidden = !message;
  part('main').classList.toggle('stale', Boolean(message));
  fill('lost', message);
  noteLostServer(Boolean(message));
}

function askForToken() {
  isWaitingForToken = true;
  showOnly('login');
  showLost('');
  showHealth('Locked', '');
  fill('login-error', hasToken() ? 'The server refused that token.' : '');
  token.focus();
}

part('login').addEventListener('submit', (event) => {
  event.preventDefault();
  setToken(token.value.trim());
  token.value = '';
  fill('login-error');
  isWaitingForToken = false;
  void refresh();
});

addEventListener('popstate', route);
document.addEventListener('visibilitychange', () => void refresh());

const shouldRefresh = () => !document.hidden && !isWaitingForToken;
for (;;) {
  if (shouldRefresh()) await refresh();
  await sleep(REFRESH_EVERY);
}
