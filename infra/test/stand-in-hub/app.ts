// The Construct Hub source on a stand-in for a hub, for the emulator. From infra/, after `npm run build`:
//
//   NPMTAIL_HUB_BASE_URL=URL npx cdk deploy --app 'node dist/test/stand-in-hub/app.js'
//
// It takes the real app's settings, and NPMTAIL_CANARY_PACKAGE. NPMTAIL_UPSTREAM_BUCKET names an existing
// staging bucket, and NPMTAIL_KNOWN_VERSIONS_TABLE an existing table. The lists default to the files beside
// this one. The output IngestionQueueUrl is where the ingestion messages go.
import { Role } from 'aws-cdk-lib/aws-iam';
import { deploymentProps, listObject, upstreamBucket } from '../../bin/props-from-options';
import { runApp } from '../../bin/run';
import { NpmtailSource } from '../../lib/hub';
import { bindToStandIn } from './hub';

runApp("npmtail's Construct Hub source, on a stand-in for a hub", (stack, options) => {
  const source = new NpmtailSource({
    ...deploymentProps(stack, options),
    stagingBucket: upstreamBucket(stack, options),
    canaryPackage: options.text('canaryPackage'),
  });
  const sources = bindToStandIn(stack, source, {
    baseUrl: options.text('hubBaseUrl') ?? options.refuse('hubBaseUrl', 'is required'),
    denyList: listObject(stack, options, 'denyList'),
    licenseList: listObject(stack, options, 'licenseList'),
  });
  const operator = options.text('operatorRoleArn');
  if (operator !== undefined) source.grantOperator(Role.fromRoleArn(stack, 'Operator', operator));

  // MiniStack can deploy neither a metric-math alarm nor a composite one.
  const canary = sources.node.findChild('NpmJs').node.findChild('Canary');
  canary.node.tryRemoveChild('Alarm');
  canary.node.tryRemoveChild('NotRunningOrFailing');
});
