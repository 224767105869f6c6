export type { GiveUpMetricOptions, GiveUpReason, MetricMethods } from './metrics';
export { Npmtail } from './npmtail';
export type * from './props';
