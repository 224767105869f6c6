import { resolve } from 'node:path';
import type { Duration } from 'aws-cdk-lib';
import type { Construct } from 'constructs';
import { refuse } from '../lib/checks';
import { parseDuration } from '../lib/durations';

/** The app's settings: the context key `pollInterval`, or else the variable `NPMTAIL_POLL_INTERVAL`. */
export class Options {
  public constructor(
    private readonly scope: Construct,
    private readonly environment: NodeJS.ProcessEnv = process.env,
  ) {}

  public text(key: string): string | undefined {
    const value: unknown = this.scope.node.tryGetContext(key) ?? this.environment[variableName(key)];
    if (value === undefined || value === '') return undefined;
    // cdk.json can hold numbers, booleans and arrays.
    const parts: unknown[] = Array.isArray(value) ? value : [value];
    if (parts.some((part) => typeof part === 'object')) this.refuse(key, 'must be text', value);
    return parts.join();
  }

  public list(key: string): string[] | undefined {
    return this.text(key)
      ?.split(',')
      .map((item) => item.trim())
      .filter(Boolean);
  }

  /** Reads a setting with a parser that gives `undefined` for what it does not understand. */
  public parsed<T>(key: string, form: string, parse: (text: string) => T | undefined): T | undefined {
    const text = this.text(key);
    return text === undefined ? undefined : (parse(text) ?? this.refuse(key, `must be ${form}`, text));
  }

  public choice<T>(key: string, choices: Record<string, T>): T | undefined {
    const known = new Map(Object.entries(choices));
    return this.parsed(key, [...known.keys()].join(' or '), (text) => known.get(text));
  }

  public flag(key: string): boolean | undefined {
    return this.choice(key, { true: true, false: false });
  }

  public integer(key: string): number | undefined {
    return this.parsed(key, 'a whole number', parseInteger);
  }

  public duration(key: string): Duration | undefined {
    return this.parsed(key, 'a duration such as 100ms, 30s, 5m, 6h or 7d', parseDuration);
  }

  public refuse(key: string, rule: string, found?: unknown): never {
    return refuse(`${variableName(key)} (context ${key})`, rule, found);
  }
}

export function parseInteger(text: string): number | undefined {
  return /^\d+$/.test(text) ? Number(text) : undefined;
}

/** `npm --prefix infra run` moves to infra/, but a path is meant from where it was typed. */
export function fromWorkingFolder(path: string): string {
  return resolve(process.env.INIT_CWD ?? '.', path);
}

function variableName(key: string): string {
  return `NPMTAIL_${key.replace(/[A-Z]/g, '_$&').toUpperCase()}`;
}
