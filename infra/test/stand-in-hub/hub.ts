import { join } from 'node:path';
import { CfnOutput, type Stack } from 'aws-cdk-lib';
import { Role, ServicePrincipal } from 'aws-cdk-lib/aws-iam';
import { Asset } from 'aws-cdk-lib/aws-s3-assets';
import { Queue } from 'aws-cdk-lib/aws-sqs';
import type { IPackageSource } from 'construct-hub';
import { Construct } from 'constructs';
import type { ListObject } from '../../lib';
import { listInBucket } from '../../lib/lists';

export interface StandInOptions {
  readonly baseUrl: string;
  readonly denyList?: ListObject;
  readonly licenseList?: ListObject;
}

/** Binds a source as a hub would, with nothing behind the ingestion queue. Returns the sources' scope. */
export function bindToStandIn(stack: Stack, source: IPackageSource, options: StandInOptions): Construct {
  const hub = new Construct(stack, 'ConstructHub');
  const queue = new Queue(hub, 'IngestionQueue');
  new CfnOutput(stack, 'IngestionQueueUrl', { value: queue.queueUrl });
  const uploaded = (file: string) => {
    const asset = new Asset(hub, file, { path: join(__dirname, '../../../test/stand-in-hub', file) });
    return { bucket: asset.bucket, key: asset.s3ObjectKey };
  };
  const ignore = () => undefined;

  const sources = new Construct(hub, 'Sources');
  source.bind(sources, {
    baseUrl: options.baseUrl,
    queue,
    ingestion: new Role(hub, 'Ingestion', { assumedBy: new ServicePrincipal('lambda.amazonaws.com') }),
    denyList: listInBucket('DENY_LIST', options.denyList ?? uploaded('deny-list.json')),
    licenseList: listInBucket('LICENSE_LIST', options.licenseList ?? uploaded('allowed-licenses.json')),
    monitoring: { addHighSeverityAlarm: ignore, addMediumSeverityAlarm: ignore, addLowSeverityAlarm: ignore },
    overviewDashboard: { addDLQMetricToDashboard: ignore, addConcurrentExecutionMetricToDashboard: ignore },
  });
  return sources;
}
