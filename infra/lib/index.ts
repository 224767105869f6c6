export type { GiveUpReason } from './metrics';
export { Npmtail } from './npmtail';
export type * from './props';
