import { Duration } from 'aws-cdk-lib';

const MILLISECONDS = { ms: 1, s: 1_000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;

/** Writes a duration as the binaries read it: `100ms`, `30s`, `6h`. */
export function formatDuration(duration: Duration): string {
  const total = duration.toMilliseconds();
  const unit = (['h', 's'] as const).find((candidate) => total % MILLISECONDS[candidate] === 0) ?? 'ms';
  return `${total / MILLISECONDS[unit]}${unit}`;
}

export function parseDuration(text: string): Duration | undefined {
  const match = /^(\d{1,9})(ms|s|m|h|d)$/.exec(text);
  if (!match) return undefined;
  return Duration.millis(Number(match[1]) * MILLISECONDS[match[2] as keyof typeof MILLISECONDS]);
}
