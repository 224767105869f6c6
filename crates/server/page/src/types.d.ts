// The parts of ../../openapi.json that the page reads.

export interface Change<Value> {
  from: Value | null;
  to: Value | null;
}

export interface Changes {
  scripts?: Record<string, Change<string>>;
  trust?: Change<string>;
  dependencies?: Record<string, Change<string>>;
  moreDependencies?: number;
  publisher?: Change<string>;
  size?: Change<number>;
  published?: Change<string>;
  findings?: Finding[];
  moreFindings?: number;
  added?: Listing;
  removed?: Listing;
  changed?: Listing;
  hosts?: Listing;
}

export interface Finding {
  signal: string;
  detail: string;
  file: string | null;
  line: number | null;
  excerpt: string | null;
}

export interface Listing {
  count: number;
  names: string[];
}

export interface LoggedEvent {
  offset: number;
  type: string;
  name: string;
  version: string | null;
  time: string | null;
  publisher?: string | null;
  previous?: string | null;
  signals?: string[] | null;
  changes?: Changes | null;
  placeholder?: string | null;
  watchedBy?: { file: string; locked: string[]; admits: boolean | null }[] | null;
  neverSeen?: boolean;
  message?: string;
  tag?: string;
  from?: string | null;
  to?: string | null;
  sinceLocked?: { locked: string; signals: string[]; changes?: Changes | null }[];
}

/** An event, and when it was logged. */
export interface Entry {
  event: LoggedEvent;
  logged: number;
}

/** Which events a list shows, for as long as the signal has not aborted. */
export interface Selection {
  parameters: Record<string, string>;
  admits: (event: LoggedEvent) => boolean;
  signal: AbortSignal;
}

export interface Page {
  events: LoggedEvent[];
  logged: number[];
  next: number;
  more: boolean;
  log: string;
}

export interface Status {
  healthy: boolean;
  problems: string[];
  warnings: string[];
  position: number;
  behind: number;
  secondsSinceLastRead: number | null;
  backlog: number;
  waiting: number;
  outbox: number;
  deadLetters: number;
  giveUps: Record<string, number>;
  pausedUntil: string | null;
  npmRequestsThisMonth: number;
  requestBudget: number;
  requestsProjected: number;
  hasProjection: boolean;
  log: Log;
}

export interface Log {
  log: string;
  oldest: number | null;
  newest: number;
  events: number;
  bytes: number;
  consumers: { name: string; lag: number; waitingSince: string | number | null }[];
}

export interface Bucket {
  versions: number;
  late: number;
  latencyMillis: number;
  latencyCount: number;
}

export interface Series {
  /** When the last bucket began, in milliseconds since 1970. */
  last: number;
  step: number;
  buckets: Bucket[];
}

export interface Overview {
  version: string;
  now: number;
  isPublic: boolean;
  watches: boolean;
  kinds: string[];
  signals: string[];
  history: { minutes: Series; day: Series };
}

export interface Explanation {
  verdict: string;
  headline: string;
  story: string[];
  advice: string;
}

export interface FileExposure {
  file: string;
  locked: { from: string; to: string | null; orEarlier: boolean }[];
  admits: boolean | null;
  unpinned: boolean;
}

export interface ExposedVersion {
  name: string;
  version: string;
  verdict: string;
  published: string | null;
  deprecated: string | null;
  removed: string | null;
  files: FileExposure[];
  unknownFiles: number;
}

export interface Exposure {
  verdict: string;
  versions: ExposedVersion[];
  files: {
    file: string;
    watchedSince: string | null;
    watchedUntil: string | null;
    gaps: { from: string; to: string | null }[];
  }[];
  unknown: string[];
}

export interface FilePatch {
  path: string;
  patch: string;
}

export interface Diff {
  kept: boolean;
  previous: string | null;
  files: FilePatch[];
  notes: string[];
}
