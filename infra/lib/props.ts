import type { Duration } from 'aws-cdk-lib';
import type { Billing, ITable } from 'aws-cdk-lib/aws-dynamodb';
import type { Architecture } from 'aws-cdk-lib/aws-lambda';
import type { RetentionDays } from 'aws-cdk-lib/aws-logs';
import type { IBucket } from 'aws-cdk-lib/aws-s3';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { ITopic } from 'aws-cdk-lib/aws-sns';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { EVENT_KINDS, SIGNALS } from './names';

/** A function's job. It runs the binary `npmtail-<role>` and is named `<deployment name>-<role>`. */
export type FunctionRole =
  'follower' | 'processor' | 'auditor' | 'stager' | 'sender' | 'migrate' | 'canary' | 'restager';

/** A function whose schedule or queue mapping can be switched off. */
export type PausableRole = 'follower' | 'processor' | 'auditor' | 'stager' | 'sender' | 'canary';

export type EventKind = (typeof EVENT_KINDS)[number];

/** What a release changed. See docs/signals.md. */
export type Signal = (typeof SIGNALS)[number];

/** What a standalone deployment and a Construct Hub source have in common. */
export interface DeploymentProps {
  /** The registry that serves packuments and tarballs: what `npm config get registry` prints. */
  readonly registryUrl: string;

  /**
   * The prefix of the functions' names, unique within the account and region.
   * @default - the stack's name
   */
  readonly name?: string;

  /**
   * The folder that holds `_changes`.
   * @default - npm's feed
   */
  readonly feedUrl?: string;

  /**
   * Where a new state starts in the feed. An existing state ignores it.
   * @default - `now`, and `start` for a Construct Hub source
   */
  readonly since?: 'now' | 'start' | number;

  /**
   * The floor: versions published earlier are not delivered.
   * @default - an hour before the first run when `since` is `now` and there is no profile, and else `all`
   */
  readonly publishedAfter?: Date | 'all';

  /**
   * Globs of the package names to follow, such as `@acme/*`: `*` stands for any characters and `?` for one.
   * @default - every package
   */
  readonly packages?: readonly string[];

  /**
   * How far back each run looks for entries that the feed added late. At most 7 days.
   * @default Duration.hours(6)
   */
  readonly window?: Duration;

  /**
   * Whether the follower polls the feed between its sweeps. Without it, a version waits up to five minutes.
   * @default true
   */
  readonly polling?: boolean;

  /** @default Duration.seconds(5) */
  readonly pollInterval?: Duration;

  /**
   * The shortest wait before a recheck. At most an hour.
   * @default Duration.seconds(30)
   */
  readonly recheckBase?: Duration;

  /**
   * The age at which a failed check gives up. At most 7 days.
   * @default Duration.hours(24)
   */
  readonly giveUpAfter?: Duration;

  /**
   * How many batches of ten the processor, and with staging the stager, work on at once: 2 to 10.
   * @default - 10 with `reserveConcurrency`. Else what fits a quota of 10: 7, or 5 with a webhook, 3 with
   * staging or `inspect`, and 2 with more than one of these
   */
  readonly concurrency?: number;

  /**
   * Reserves one execution each for the follower and the auditor, so that other functions cannot crowd them
   * out. Lambda refuses this unless 100 stay unreserved, and a new account's quota can be 10.
   * @default - false, and true for a Construct Hub source
   */
  readonly reserveConcurrency?: boolean;

  /**
   * The requests to npm that a month should stay within. See docs/concepts/budget.md.
   * @default 5_000_000
   */
  readonly requestBudget?: number;

  /**
   * The timeout of the processor, the stager and the sender. Their queues hide a message for six times as long.
   * @default Duration.minutes(5)
   */
  readonly batchTimeout?: Duration;

  /**
   * Origins besides the registry's from which the stager may fetch tarballs.
   * @default - none
   */
  readonly tarballOrigins?: readonly string[];

  /**
   * An existing table to adopt, with the string keys `name` and `version`.
   * @default - a new table
   */
  readonly knownVersionsTable?: ITable;

  /** @default Billing.onDemand() */
  readonly knownVersionsTableBilling?: Billing;

  /**
   * How metrics reach CloudWatch: as embedded-format log lines, or by `PutMetricData`.
   * @default 'emf'
   */
  readonly metrics?: 'emf' | 'api';

  /**
   * Functions to leave idle. Their work waits for them.
   * @default - none
   */
  readonly paused?: readonly PausableRole[];

  /** @default Architecture.X86_64 */
  readonly architecture?: Architecture;

  /**
   * The folder that holds `npmtail-<role>/bootstrap`, as `cargo lambda build` writes it.
   * @default - `NPMTAIL_BINARIES`, else `target/lambda` in a checkout, else the binaries in this package
   */
  readonly binaries?: string;

  /**
   * Megabytes of memory, for the functions that should differ from the default.
   * @default - see docs/deploy.md
   */
  readonly memory?: Readonly<Partial<Record<FunctionRole, number>>>;

  /** @default RetentionDays.ONE_MONTH */
  readonly logRetention?: RetentionDays;
}

/** A deny list or licence list in S3. */
export interface ListObject {
  readonly bucket: IBucket;
  readonly key: string;
}

/** A lockfile, `package.json` or list of names in S3. */
export interface WatchFile extends ListObject {
  /**
   * What `watchedBy` calls the file. Its last part tells the format, as in `shop/yarn.lock`.
   * @default - the key
   */
  readonly name?: string;
}

export interface EventBusOptions {
  /** How long the archive keeps an event for replay, in whole days. */
  readonly retention: Duration;
}

export interface StagingOptions {
  /** How long a staged tarball is kept, in whole days. */
  readonly retention: Duration;
}

export interface InspectOptions {
  /** How long the two tarballs of a release with a signal are kept, in whole days. */
  readonly retention: Duration;
}

export interface WebhookOptions {
  /** @default 'standard' */
  readonly format?: 'standard';

  readonly url: string;

  /** Holds the signing secret (`whsec_` and 24 to 64 bytes in base64), or several with spaces between them. */
  readonly secret: ISecret;
}

export interface SlackWebhookOptions {
  readonly format: 'slack';

  /** Holds the incoming webhook's URL as its whole value. Whoever knows that URL can post. */
  readonly urlSecret: ISecret;
}

export interface NpmtailProps extends DeploymentProps {
  /**
   * Kinds of event to deliver besides `version.published`.
   * @default - none
   */
  readonly events?: readonly EventKind[] | 'all';

  /**
   * Delivers only the versions that show one of these signals.
   * @default - every version
   */
  readonly signals?: readonly Signal[];

  /**
   * What to add to each published version's event.
   * @default - nothing
   */
  readonly include?: readonly 'manifest'[];

  /**
   * Follows the packages that these files name, besides `packages`, and says in `watchedBy` which do.
   * @default - none
   */
  readonly watch?: readonly WatchFile[];

  /**
   * Also puts each event on a new EventBridge bus with an archive, for rules and replays.
   * @default - no bus
   */
  readonly eventBus?: EventBusOptions;

  /**
   * Delivers only the versions that Construct Hub would take.
   * @default - every version
   */
  readonly profile?: 'construct-hub';

  /** @default - nothing is denied */
  readonly denyList?: ListObject;

  /** @default - every licence is allowed */
  readonly licenseList?: ListObject;

  /**
   * Copies each tarball to S3 and verifies it before the version is announced.
   * @default - no staging
   */
  readonly staging?: StagingOptions;

  /**
   * Reads each new version's tarball and delivers `version.inspected`. With `watch`, only for the watched packages.
   * Inspections that still wait when this is switched off are never done.
   * @default - no tarball is read
   */
  readonly inspect?: InspectOptions;

  /**
   * Also posts each event. A receiver that is down holds up neither the versions queue nor the bus.
   * @default - no webhook
   */
  readonly webhook?: WebhookOptions | SlackWebhookOptions;

  /**
   * The staging bucket of a Construct Hub, whose position and known versions the first deployment imports.
   * @default - no migration
   */
  readonly migrateFrom?: IBucket;

  /**
   * A standard queue of your own for the events.
   * @default - a new queue
   */
  readonly versionsQueue?: IQueue;

  /**
   * Is told when any alarm fires.
   * @default - the alarms have no action
   */
  readonly alarmTopic?: ITopic;

  /** @default true */
  readonly dashboard?: boolean;
}
