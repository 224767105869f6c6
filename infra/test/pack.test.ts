import assert from 'node:assert/strict';
import { execFileSync, spawnSync } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { delimiter, join } from 'node:path';
import { describe, test } from 'node:test';
import { cleanEnvironment, fakeBinaries, INFRA, newFolder, once, REGISTRY, ROLES } from './support/files';
import { Synthesized } from './support/template';

function pack(binaries: string, destination: string) {
  const env = cleanEnvironment({ NPMTAIL_BINARIES: binaries });
  return spawnSync('npm', ['pack', '--json', '--pack-destination', destination], {
    cwd: INFRA,
    env,
    encoding: 'utf8',
  });
}

/** An empty app outside the checkout, with the tarball and its required peers installed. */
const installed = once(() => {
  const app = newFolder();
  const { status, stdout, stderr } = pack(
    [fakeBinaries('x86_64'), fakeBinaries('arm64')].join(delimiter),
    app,
  );
  assert.equal(status, 0, stderr);
  const [{ filename, files }] = JSON.parse(stdout) as [{ filename: string; files: { path: string }[] }];
  const peers = ['aws-cdk-lib', 'constructs'].map((name) => {
    const { version } = createRequire(__filename)(`${name}/package.json`) as { version: string };
    return `${name}@${version}`;
  });
  writeFileSync(join(app, 'package.json'), '{ "private": true }');
  const options = ['--prefer-offline', '--no-audit', '--no-fund', '--silent'];
  execFileSync('npm', ['install', ...options, `./${filename}`, ...peers], {
    cwd: app,
    env: cleanEnvironment({}),
  });
  return { app, files: files.map(({ path }) => path) };
});

describe('the packed construct', () => {
  test('carries every binary and no test, and leaves no copy in the checkout', () => {
    const { files } = installed();
    const binaries = ['x86_64', 'arm64'].flatMap((architecture) =>
      ROLES.map((role) => `binaries/${architecture}/npmtail-${role}/bootstrap`),
    );
    assert.deepEqual(
      files.filter((path) => !path.startsWith('dist/lib/')).sort(),
      [...binaries, 'README.md', 'package.json'].sort(),
    );
    assert.equal(existsSync(join(INFRA, 'binaries')), false);
  });

  test('synthesises in an empty CDK app, for both architectures, without construct-hub', () => {
    const { app } = installed();
    assert.equal(existsSync(join(app, 'node_modules', 'construct-hub')), false);
    const program = `
      import { App, Stack, aws_lambda as lambda } from 'aws-cdk-lib';
      import { Npmtail } from 'npmtail-cdk';
      const app = new App({ outdir: 'cdk.out' });
      for (const [name, architecture] of [['Intel', undefined], ['Arm', lambda.Architecture.ARM_64]]) {
        new Npmtail(new Stack(app, name), 'Npmtail', { registryUrl: '${REGISTRY}', architecture });
      }
      app.synth();`;
    writeFileSync(join(app, 'app.mjs'), program);
    execFileSync(process.execPath, ['app.mjs'], { cwd: app, env: cleanEnvironment({}) });
    for (const [name, architecture] of [
      ['Intel', 'x86_64'],
      ['Arm', 'arm64'],
    ] as const) {
      const template = new Synthesized(join(app, 'cdk.out', `${name}.template.json`));
      assert.deepEqual(template.handler('processor').Properties.Architectures, [architecture]);
    }
  });

  test('offers the hub source at its own entry, and marks the retired metrics deprecated in its types', () => {
    const entry = createRequire(join(installed().app, 'app.js')).resolve('npmtail-cdk/construct-hub');
    assert.match(readFileSync(entry, 'utf8'), /NpmtailSource/);
    const types = readFileSync(join(entry, '../../metrics.d.ts'), 'utf8');
    assert.equal(types.match(/@deprecated Not emitted/g)?.length, 7);
  });

  test('is not made without its binaries', () => {
    const { status, stderr } = pack(fakeBinaries('x86_64', ['follower']), newFolder());
    assert.notEqual(status, 0);
    assert.match(stderr, /npmtail-processor.bootstrap is missing/);
    assert.equal(existsSync(join(INFRA, 'binaries')), false);
  });
});

test('the lockfile names no registry', () => {
  assert.doesNotMatch(readFileSync(join(INFRA, 'package-lock.json'), 'utf8'), /"resolved":/);
});
