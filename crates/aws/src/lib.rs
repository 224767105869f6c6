//! The ports on S3, SQS, DynamoDB and CloudWatch.
