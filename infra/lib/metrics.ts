import { Duration } from 'aws-cdk-lib';
import { Metric, type MetricOptions } from 'aws-cdk-lib/aws-cloudwatch';

export type GiveUpReason = 'Laggy' | 'Missing' | 'Unreachable';

/** Each metric's default statistic, and period in minutes. */
const EMITTED = {
  ChangeCount: ['Sum', 1],
  LastSeq: ['Maximum', 1],
  BatchProcessingTime: ['Average', 1],
  RemainingTime: ['Minimum', 5],
  LateChangeCount: ['Sum', 5],
  LateChangeLag: ['Maximum', 5],
  FeedResets: ['Sum', 5],
  FeedGaps: ['Sum', 5],
  NpmJsChangeAge: ['Minimum', 1],
  PackageVersionCount: ['Sum', 1],
  PackageVersionAge: ['Maximum', 1],
  RelevantPackageVersions: ['Sum', 1],
  UnprocessableEntity: ['Sum', 1],
  DenyListedCount: ['Sum', 5],
  IneligibleLicense: ['Sum', 5],
  MetadataFetchFailures: ['Sum', 5],
  FailedPackumentRetrievals: ['Sum', 5],
  PackumentGiveUps: ['Sum', 5],
  PackumentDelay: ['p90', 5],
  VersionsDelivered: ['Sum', 5],
  DeliveryLatency: ['p95', 5],
  NpmRequests: ['Sum', 5],
  AuditDifferences: ['Sum', 5],
  AuditRetries: ['Sum', 5],
  AuditStopped: ['Sum', 5],
  TarballFailures: ['Sum', 5],
  WebhookFailures: ['Sum', 5],
} as const;

/** Construct Hub once emitted these. Their methods remain so that code which calls them still compiles. */
const RETIRED = {
  LaggyPackuments: ['Maximum', 5],
  LaggyPackumentLag: ['p90', 5],
  LaggyPackumentsRecovered: ['Sum', 5],
  LaggyPackumentGiveUps: ['Sum', 5],
  MissingPackuments: ['Sum', 5],
  MissingPackumentsRecovered: ['Sum', 5],
  MissingPackumentGiveUps: ['Sum', 5],
} as const;

const DEFAULTS = { ...EMITTED, ...RETIRED };

export type EmittedMetric = keyof typeof EMITTED;

export function metric(
  namespace: string,
  metricName: keyof typeof DEFAULTS,
  options?: MetricOptions,
): Metric {
  const [statistic, minutes] = DEFAULTS[metricName];
  return new Metric({ statistic, period: Duration.minutes(minutes), ...options, namespace, metricName });
}

// eslint-disable-next-line @typescript-eslint/no-explicit-any -- TypeScript demands this signature of a mixin.
type AbstractClass = abstract new (...args: any[]) => object;

/** Adds the `metric*()` methods to a class: the construct and the hub source have different bases. */
// eslint-disable-next-line @typescript-eslint/explicit-function-return-type -- the class is the type.
export function withMetrics<Base extends AbstractClass>(base: Base) {
  abstract class WithMetrics extends base {
    public abstract readonly metricsNamespace: string;

    /** Feed entries that had no receipt. */
    public metricChangeCount(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'ChangeCount', options);
    }

    /** The feed's head. */
    public metricLastSeq(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LastSeq', options);
    }

    /** Milliseconds that the follower spent on a page after fetching it. */
    public metricBatchProcessingTime(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'BatchProcessingTime', options);
    }

    /** Milliseconds left in the follower's invocation. */
    public metricRemainingTime(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'RemainingTime', options);
    }

    /** Entries that appeared behind the follower's position. */
    public metricLateChangeCount(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LateChangeCount', options);
    }

    /** Milliseconds by which an entry was late. */
    public metricLateChangeLag(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LateChangeLag', options);
    }

    /** Times that the feed's head fell behind the follower's position. */
    public metricFeedResets(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'FeedResets', options);
    }

    /** Times that the follower jumped ahead and left a range to the auditor. */
    public metricFeedGaps(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'FeedGaps', options);
    }

    /** Milliseconds from a packument's last change to its check. */
    public metricNpmJsChangeAge(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'NpmJsChangeAge', options);
    }

    /** Versions in the packuments that were checked. */
    public metricPackageVersionCount(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'PackageVersionCount', options);
    }

    /** Milliseconds from the publication of a new version to its discovery. */
    public metricPackageVersionAge(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'PackageVersionAge', options);
    }

    /** New versions that passed every filter. */
    public metricRelevantPackageVersions(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'RelevantPackageVersions', options);
    }

    /** Documents that were not usable packuments. */
    public metricUnprocessableEntity(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'UnprocessableEntity', options);
    }

    /** Versions that the deny list refused. */
    public metricDenyListedCount(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'DenyListedCount', options);
    }

    /** Versions that the licence list refused. */
    public metricIneligibleLicense(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'IneligibleLicense', options);
    }

    /** Checks that could not reach the registry. */
    public metricMetadataFetchFailures(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'MetadataFetchFailures', options);
    }

    /** Checks that did not get the announced revision, for any reason. */
    public metricFailedPackumentRetrievals(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'FailedPackumentRetrievals', options);
    }

    /** Requests that were given up: all of them, or those with one reason. */
    public metricPackumentGiveUps(options: MetricOptions & { reason?: GiveUpReason } = {}): Metric {
      const { reason, ...rest } = options;
      const dimensionsMap = reason && { Reason: reason };
      return metric(this.metricsNamespace, 'PackumentGiveUps', { dimensionsMap, ...rest });
    }

    /** Seconds that a request waited, when it caught up after a failed check. */
    public metricPackumentDelay(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'PackumentDelay', options);
    }

    /** Versions that the processor handed over. */
    public metricVersionsDelivered(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'VersionsDelivered', options);
    }

    /** Milliseconds from feed entry to hand-over. */
    public metricDeliveryLatency(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'DeliveryLatency', options);
    }

    /** Requests to the feed and the registry, by all functions. */
    public metricNpmRequests(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'NpmRequests', options);
    }

    /** Entries that the auditor queued because their record differed. */
    public metricAuditDifferences(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'AuditDifferences', options);
    }

    /** Give-ups that the auditor queued for another check. */
    public metricAuditRetries(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'AuditRetries', options);
    }

    /** Ranges that the auditor abandoned at 500,000 differences. */
    public metricAuditStopped(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'AuditStopped', options);
    }

    /** Tarballs that had a wrong hash or were given up. */
    public metricTarballFailures(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'TarballFailures', options);
    }

    /** Posts that the receiver did not accept. */
    public metricWebhookFailures(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'WebhookFailures', options);
    }

    /** @deprecated Not emitted. Use `metricFailedPackumentRetrievals()`. */
    public metricLaggyPackuments(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LaggyPackuments', options);
    }

    /** @deprecated Not emitted. Use `metricPackumentDelay()`. */
    public metricLaggyPackumentLag(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LaggyPackumentLag', options);
    }

    /** @deprecated Not emitted. Use `metricPackumentDelay({ statistic: 'SampleCount' })`. */
    public metricLaggyPackumentsRecovered(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LaggyPackumentsRecovered', options);
    }

    /** @deprecated Not emitted. Use `metricPackumentGiveUps({ reason: 'Laggy' })`. */
    public metricLaggyPackumentGiveUps(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'LaggyPackumentGiveUps', options);
    }

    /** @deprecated Not emitted. Use `metricFailedPackumentRetrievals()`. */
    public metricMissingPackuments(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'MissingPackuments', options);
    }

    /** @deprecated Not emitted. Use `metricPackumentDelay({ statistic: 'SampleCount' })`. */
    public metricMissingPackumentsRecovered(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'MissingPackumentsRecovered', options);
    }

    /** @deprecated Not emitted. Use `metricPackumentGiveUps({ reason: 'Missing' })`. */
    public metricMissingPackumentGiveUps(options?: MetricOptions): Metric {
      return metric(this.metricsNamespace, 'MissingPackumentGiveUps', options);
    }
  }
  return WithMetrics;
}
