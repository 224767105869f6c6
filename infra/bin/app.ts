import { Role } from 'aws-cdk-lib/aws-iam';
import { Npmtail } from '../lib';
import { npmtailProps } from './props-from-options';
import { runApp } from './run';

runApp('npmtail: every new version on npm, once, on an SQS queue', (stack, options) => {
  const npmtail = new Npmtail(stack, 'Npmtail', npmtailProps(stack, options));
  const operator = options.text('operatorRoleArn');
  if (operator !== undefined) npmtail.grantOperator(Role.fromRoleArn(stack, 'Operator', operator));
});
