import { type Duration, Token } from 'aws-cdk-lib';
import { formatDuration } from './durations';

export function refuse(prop: string, rule: string, found?: unknown): never {
  throw new Error(`npmtail: ${prop} ${rule}${found === undefined ? '' : `, not ${JSON.stringify(found)}`}`);
}

export function checkOneOf(prop: string, value: string | undefined, allowed: readonly string[]): void {
  if (value !== undefined && !allowed.includes(value))
    refuse(prop, `must be one of ${allowed.join(', ')}`, value);
}

export function checkInteger(prop: string, value: number, least: number, most: number): number {
  if (!Number.isInteger(value) || value < least || value > most) {
    refuse(prop, `must be a whole number from ${least} to ${most}`, value);
  }
  return value;
}

export function checkDuration(prop: string, value: Duration, least: Duration, most: Duration): Duration {
  if (value.isUnresolved()) refuse(prop, 'must be known at synthesis');
  const length = value.toMilliseconds({ integral: false });
  if (!Number.isInteger(length) || length < least.toMilliseconds() || length > most.toMilliseconds()) {
    const found = Number.isInteger(length) ? formatDuration(value) : `${length}ms`;
    refuse(prop, `must be from ${formatDuration(least)} to ${formatDuration(most)}`, found);
  }
  return value;
}

/** Never repeats the URL in its error, since it may hold a password. */
export function checkUrl(prop: string, value: string | undefined): void {
  if (value === undefined || Token.isUnresolved(value)) return;
  if (!/^https?:\/\/\S+$/.test(value) || !URL.canParse(value)) refuse(prop, 'must be an http or https URL');
  const { username, password } = new URL(value);
  if (username || password)
    refuse(prop, 'must not hold a login, which anyone who reads the template would see');
}

export function checkOrigin(prop: string, value: string): void {
  checkUrl(prop, value);
  if (Token.isUnresolved(value)) return;
  const { href, origin } = new URL(value);
  if (href !== `${origin}/`) refuse(prop, 'must hold origins, with no path', value);
}
