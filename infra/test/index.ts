// Loads every test file into one process, so that they share the CDK library and the synthesised stacks.
import { readdirSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { INFRA } from './support/files';

for (const file of readdirSync(join(INFRA, 'test'))) {
  if (file.endsWith('.test.ts')) createRequire(__filename)(`./${file.replace(/ts$/, 'js')}`);
}
