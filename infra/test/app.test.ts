import assert from 'node:assert/strict';
import { join } from 'node:path';
import { describe, test } from 'node:test';
import { Options } from '../bin/options';
import { npmtailProps } from '../bin/props-from-options';
import { Npmtail } from '../lib';
import { runApp } from './support/app';
import { fakeBinaries, INFRA, newFolder, REGISTRY } from './support/files';
import { full, newStack, SECRET_ARN, synthesize, TOPIC_ARN } from './support/stacks';
import { Synthesized } from './support/template';

function readProps(variables: Record<string, string>, context: Record<string, unknown> = {}) {
  const stack = newStack('full', context);
  const props = npmtailProps(stack, new Options(stack, { NPMTAIL_REGISTRY_URL: REGISTRY, ...variables }));
  return { stack, props };
}

describe('the app', () => {
  test('builds from variables what the construct builds from props', () => {
    const { stack, props } = readProps({
      NPMTAIL_ARCHITECTURE: 'arm64',
      NPMTAIL_BINARIES: fakeBinaries('arm64'),
      NPMTAIL_FEED_URL: 'https://feed.invalid/registry',
      NPMTAIL_SINCE: '42',
      NPMTAIL_PUBLISHED_AFTER: '2026-01-02T04:04:05+01:00',
      NPMTAIL_PACKAGE: '@acme/*, left-*',
      NPMTAIL_EVENTS: 'version.deprecated,package.unpublished',
      NPMTAIL_SIGNAL: 'install-script,trust-drop',
      NPMTAIL_INCLUDE: 'manifest',
      NPMTAIL_WATCH: 's3://lists/shop/yarn.lock',
      NPMTAIL_EVENT_BUS_RETENTION: '30d',
      NPMTAIL_REQUEST_BUDGET: '1000000',
      NPMTAIL_RESERVE_CONCURRENCY: 'true',
      NPMTAIL_PROFILE: 'construct-hub',
      NPMTAIL_WINDOW: '10h',
      NPMTAIL_ONCE: 'true',
      NPMTAIL_POLL_INTERVAL: '1500ms',
      NPMTAIL_RECHECK_BASE: '5m',
      NPMTAIL_GIVE_UP_AFTER: '3600s',
      NPMTAIL_BATCH_CONCURRENCY: '4',
      NPMTAIL_BATCH_TIMEOUT: '1m',
      NPMTAIL_METRICS: 'api',
      NPMTAIL_PAUSED: 'auditor,stager',
      NPMTAIL_PROCESSOR_MEMORY: '512',
      NPMTAIL_LOG_RETENTION: '30d',
      NPMTAIL_DENY_LIST: 's3://lists/deny.txt',
      NPMTAIL_LICENSE_LIST: 's3://lists/licenses.txt',
      NPMTAIL_STAGE_RETENTION: '7d',
      NPMTAIL_TARBALL_ORIGIN: 'https://cdn.invalid',
      NPMTAIL_WEBHOOK: 'https://hook.invalid/npm',
      NPMTAIL_WEBHOOK_SECRET_ARN: SECRET_ARN,
      NPMTAIL_UPSTREAM_BUCKET: 'upstream',
      NPMTAIL_ALARM_TOPIC_ARN: TOPIC_ARN,
    });
    new Npmtail(stack, 'Npmtail', props);
    const expected = Object.entries(full().resources).filter(([id]) => !id.startsWith('Operator'));
    assert.deepEqual(synthesize(stack).resources, Object.fromEntries(expected));
  });

  test('prefers context to a variable, and reads the arrays and numbers of cdk.json', () => {
    const { props } = readProps(
      { NPMTAIL_SINCE: 'start' },
      { since: 7, package: ['a', 'b'], dashboard: false },
    );
    assert.deepEqual([props.since, props.packages, props.dashboard], [7, ['a', 'b'], false]);
  });

  test('uploads a list that is a local file', () => {
    const { props } = readProps({ NPMTAIL_DENY_LIST: join(INFRA, 'test/stand-in-hub/deny-list.json') });
    assert.match(props.denyList?.key ?? '', /^[0-9a-f]{64}\.json$/);
  });

  test('uploads a watched file, which keeps its path as its name', () => {
    const [file] = readProps({ NPMTAIL_WATCH: join(INFRA, 'package-lock.json') }).props.watch ?? [];
    assert.match(`${file?.key} ${file?.name}`, /^[0-9a-f]{64}\.json \S*package-lock\.json$/);
  });

  test('names the setting that it cannot read', () => {
    for (const [name, value] of [
      ['NPMTAIL_WINDOW', '6'],
      ['NPMTAIL_SINCE', '1e6'],
      ['NPMTAIL_ONCE', 'yes'],
      ['NPMTAIL_ARCHITECTURE', 'toString'],
      ['NPMTAIL_PUBLISHED_AFTER', '2026-01-02T03:04:05'],
      ['NPMTAIL_PUBLISHED_AFTER', '2026-02-30'],
      ['NPMTAIL_LOG_RETENTION', '8d'],
      ['NPMTAIL_DENY_LIST', 'no-such-file.txt'],
    ] as const) {
      assert.throws(() => readProps({ [name]: value }), new RegExp(`${name} .* must be .*, not "${value}"`));
    }
  });

  test('wants the ARN of the webhook secret, and does not repeat a secret given in its place', () => {
    const variables = {
      NPMTAIL_WEBHOOK: 'https://hook.invalid',
      NPMTAIL_WEBHOOK_SECRET_ARN: 'whsec_c2VjcmV0',
    };
    assert.throws(
      () => readProps(variables),
      /^(?!.*whsec).*NPMTAIL_WEBHOOK_SECRET_ARN .* must be the full ARN/,
    );
  });

  test('asks npm for the registry when none is given, and grants the operator that is', () => {
    const { status, stderr, outdir } = runApp({
      npm_config_registry: 'https://mirror.invalid/npm/',
      NPMTAIL_OPERATOR_ROLE_ARN: 'arn:aws:iam::111111111111:role/on-call',
    });
    assert.equal(status, 0, stderr);
    assert.match(stderr, /using the registry at mirror\.invalid/);
    const template = new Synthesized(join(outdir, 'npmtail.template.json'));
    assert.equal(template.variables('processor').NPMTAIL_REGISTRY_URL, 'https://mirror.invalid/npm/');
    assert.ok(
      template
        .ofType('AWS::IAM::Policy')
        .some(({ Properties }) => JSON.stringify(Properties.Roles) === '["on-call"]'),
    );
  });

  test('fails in one line when a binary is missing', () => {
    const { status, stderr } = runApp({
      NPMTAIL_REGISTRY_URL: REGISTRY,
      NPMTAIL_BINARIES: newFolder(),
    });
    assert.equal(status, 1);
    assert.match(stderr, /^npmtail: \S+bootstrap is missing\. Build it with .*\n$/);
  });
});
