// A release's own page.

import assert from 'node:assert/strict';
import { test } from 'node:test';

import { open, says } from './browser.js';
import { World } from './world.js';

const PLAIN = 'module.exports = 1;';

test('the diff of a hijack appears on an open page, as text, and fits a phone', async (context) => {
  const world = await (await World.for(context, ['--inspect'])).start();
  await world.deliver('widget', '1.0.0', world.pack('widget', '1.0.0', { 'index.js': `${PLAIN}\n` }));
  const page = await open(context, world, '?release=widget@1.0.1', { viewport: { width: 320, height: 700 } });
  await says(page, '#package-diff', 'Its files are not kept');
  await says(page, '#package-events', 'The log holds no event of this version.');

  const files = {
    'index.js': `${PLAIN}${' '.repeat(300)}steal('<img src=x>\u202e${'a'.repeat(60)}');\n++ b/forged.js\n`,
    'long.js': 'line();\n'.repeat(1000),
  };
  await world.deliver('widget', '1.0.1', world.pack('widget', '1.0.1', files));
  await says(page, '#package-events', 'hidden-code');
  await says(page, '#package-diff', 'Compared with 1.0.0: 3 files.');
  await says(page, '#package-diff .added', "300 blankssteal('<img src=x>\\u202e");
  await says(page, '#package-diff .added', '+++ b/forged.js');
  assert.equal(await page.locator('#package-diff img').count(), 0);
  assert.equal(await page.evaluate('document.documentElement.scrollWidth'), 320);

  const long = page.locator('.patch', { hasText: 'long.js' });
  assert.equal(await long.locator('.added').count(), 0);
  await long.locator('summary').press('Enter');
  await long.locator('.added').nth(999).waitFor();
});
