import { Validations } from 'aws-cdk-lib';
import type { ITable } from 'aws-cdk-lib/aws-dynamodb';
import { Grant, type IGrantable } from 'aws-cdk-lib/aws-iam';
import type { IBucket } from 'aws-cdk-lib/aws-s3';
import type { ISecret } from 'aws-cdk-lib/aws-secretsmanager';
import type { IQueue } from 'aws-cdk-lib/aws-sqs';
import type { IConstruct } from 'constructs';

// CDK's own grant methods give whole families of actions. These give the ones that the code calls.

export function allow(grantee: IGrantable, actions: string[], resourceArns: string[]): void {
  Grant.addToPrincipal({ grantee, actions, resourceArns });
}

/** Without `s3:ListBucket`, S3 answers 403 for an absent key, and a first run could not tell that it is one. */
export function allowObjectRead(grantee: IGrantable, bucket: IBucket, ...keys: string[]): void {
  allow(
    grantee,
    ['s3:GetObject'],
    keys.map((key) => bucket.arnForObjects(key)),
  );
  allow(grantee, ['s3:ListBucket'], [bucket.bucketArn]);
  bucket.encryptionKey?.grantDecrypt(grantee);
}

export function allowObjectWrite(grantee: IGrantable, bucket: IBucket, key: string, ...more: string[]): void {
  allow(grantee, ['s3:PutObject', ...more], [bucket.arnForObjects(key)]);
  bucket.encryptionKey?.grant(grantee, 'kms:Decrypt', 'kms:GenerateDataKey');
}

export function allowQueue(grantee: IGrantable, queue: IQueue, ...actions: string[]): void {
  allow(
    grantee,
    actions.map((action) => `sqs:${action}`),
    [queue.queueArn],
  );
  queue.encryptionMasterKey?.grant(grantee, 'kms:Decrypt', 'kms:GenerateDataKey');
}

export function allowTable(grantee: IGrantable, table: ITable, ...actions: string[]): void {
  allow(
    grantee,
    actions.map((action) => `dynamodb:${action}`),
    [table.tableArn],
  );
  table.encryptionKey?.grantDecrypt(grantee);
}

export function allowSecret(grantee: IGrantable, secret: ISecret): void {
  // A secret imported by name lacks the six random characters that end its real ARN.
  allow(grantee, ['secretsmanager:GetSecretValue'], [secret.secretFullArn ?? `${secret.secretArn}-??????`]);
  secret.encryptionKey?.grantDecrypt(grantee);
}

/** Tells cdk-nag, in apps that run it, why one of its AwsSolutions rules does not apply. */
export function acknowledge(scope: IConstruct, rule: string, reason: string): void {
  Validations.of(scope).acknowledge({ id: `AwsSolutions-${rule}`, reason });
}
