import { execSync } from 'node:child_process';
import { statSync } from 'node:fs';
import type { Stack } from 'aws-cdk-lib';
import { Table } from 'aws-cdk-lib/aws-dynamodb';
import { Architecture } from 'aws-cdk-lib/aws-lambda';
import { RetentionDays } from 'aws-cdk-lib/aws-logs';
import { Bucket, type IBucket } from 'aws-cdk-lib/aws-s3';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Secret } from 'aws-cdk-lib/aws-secretsmanager';
import { Topic } from 'aws-cdk-lib/aws-sns';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import type {
  DeploymentProps,
  EventKind,
  ListObject,
  NpmtailProps,
  PausableRole,
  WebhookOptions,
} from '../lib';
import { FUNCTION_ROLES } from '../lib/defaults';
import { fromWorkingFolder, type Options, parseInteger } from './options';

// Words such as event kinds are passed on unchecked, since the construct checks them.

export function deploymentProps(stack: Stack, options: Options): DeploymentProps {
  const once = options.flag('once');
  const table = options.text('knownVersionsTable');
  const binaries = options.text('binaries');
  return {
    registryUrl: options.text('registryUrl') ?? configuredRegistry(options),
    feedUrl: options.text('feedUrl'),
    since: options.parsed('since', 'now, start or a sequence number', (text) =>
      text === 'now' || text === 'start' ? text : parseInteger(text),
    ),
    publishedAfter: options.parsed(
      'publishedAfter',
      'all, or a time such as 2026-01-02T03:04:05Z',
      parseFloor,
    ),
    packages: options.list('package'),
    window: options.duration('window'),
    polling: once === undefined ? undefined : !once,
    pollInterval: options.duration('pollInterval'),
    recheckBase: options.duration('recheckBase'),
    giveUpAfter: options.duration('giveUpAfter'),
    concurrency: options.integer('batchConcurrency'),
    batchTimeout: options.duration('batchTimeout'),
    tarballOrigins: options.list('tarballOrigin'),
    knownVersionsTable: table === undefined ? undefined : Table.fromTableName(stack, 'AdoptedTable', table),
    metrics: options.choice('metrics', { emf: 'emf', api: 'api' } as const),
    paused: options.list('paused') as PausableRole[] | undefined,
    architecture: options.choice('architecture', { x86_64: Architecture.X86_64, arm64: Architecture.ARM_64 }),
    binaries: binaries && fromWorkingFolder(binaries),
    memory: Object.fromEntries(FUNCTION_ROLES.map((role) => [role, options.integer(`${role}Memory`)])),
    logRetention: options.parsed(
      'logRetention',
      'a period that CloudWatch offers, such as 7d or 30d',
      parseRetention,
    ),
  };
}

export function npmtailProps(stack: Stack, options: Options): NpmtailProps {
  const retention = options.duration('stageRetention');
  const topic = options.text('alarmTopicArn');
  const queue = options.text('versionsQueueArn');
  return {
    ...deploymentProps(stack, options),
    events: options.list('events') as EventKind[] | undefined,
    profile: options.choice('profile', { 'construct-hub': 'construct-hub' } as const),
    denyList: listObject(stack, options, 'denyList'),
    licenseList: listObject(stack, options, 'licenseList'),
    staging: retention && { retention },
    webhook: webhook(stack, options),
    migrateFrom: upstreamBucket(stack, options),
    versionsQueue: queue === undefined ? undefined : Queue.fromQueueArn(stack, 'VersionsQueue', queue),
    alarmTopic: topic === undefined ? undefined : Topic.fromTopicArn(stack, 'AlarmTopic', topic),
    dashboard: options.flag('dashboard'),
  };
}

export function upstreamBucket(stack: Stack, options: Options): IBucket | undefined {
  const name = options.text('upstreamBucket');
  return name === undefined ? undefined : Bucket.fromBucketName(stack, 'UpstreamBucket', name);
}

/** An object in S3, or a local file that is uploaded with the stack. */
export function listObject(stack: Stack, options: Options, key: string): ListObject | undefined {
  return options.parsed(key, 's3://BUCKET/KEY or an existing file', (text) => {
    const [, bucketName, objectKey] = /^s3:\/\/([^/]+)\/(.+)$/.exec(text) ?? [];
    if (bucketName && objectKey)
      return { bucket: Bucket.fromBucketName(stack, key, bucketName), key: objectKey };
    const path = fromWorkingFolder(text);
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return undefined;
    const asset = new Asset(stack, key, { path });
    return { bucket: asset.bucket, key: asset.s3ObjectKey };
  });
}

function webhook(stack: Stack, options: Options): WebhookOptions | undefined {
  const url = options.text('webhook');
  const arn = options.text('webhookSecretArn');
  if (url === undefined && arn === undefined) return undefined;
  if (url === undefined) return options.refuse('webhook', 'is required with a webhook secret');
  // What was given in its place may be the secret itself, so the error does not repeat it.
  if (!arn?.startsWith('arn:')) {
    return options.refuse(
      'webhookSecretArn',
      'must be the full ARN of the signing secret in Secrets Manager',
    );
  }
  return { url, secret: Secret.fromSecretCompleteArn(stack, 'WebhookSecret', arn) };
}

function configuredRegistry(options: Options): string {
  let url: string;
  try {
    url = execSync('npm config get registry', {
      encoding: 'utf8',
      stdio: ['ignore', 'pipe', 'ignore'],
    }).trim();
  } catch {
    return options.refuse('registryUrl', 'is required, because `npm config get registry` failed');
  }
  if (URL.canParse(url))
    console.error(`npmtail: using the registry at ${new URL(url).host}, from npm's configuration`);
  return url;
}

/** A time needs its zone, or the floor would depend on the machine that deploys. */
function parseFloor(text: string): Date | 'all' | undefined {
  if (text === 'all') return text;
  const day = /^(\d{4}-\d\d-\d\d)(T\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:\d\d))?$/.exec(text)?.[1];
  if (day === undefined || Number.isNaN(Date.parse(text))) return undefined;
  // Date would roll 30 February over into March.
  return new Date(day).toISOString().startsWith(day) ? new Date(text) : undefined;
}

function parseRetention(text: string): RetentionDays | undefined {
  return Object.values(RetentionDays).find(
    (days): days is RetentionDays => `${days}d` === text && typeof days === 'number',
  );
}
