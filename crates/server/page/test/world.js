// The real binary, following a small fake npm on loopback.

import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';

const target = resolve(import.meta.dirname, '../../../..', process.env.CARGO_TARGET_DIR ?? 'target');
const BINARY = process.env.TEST_BINARY ?? join(target, 'debug/npmtail');

/** It only keeps a broken build from hanging. */
export const PATIENCE = Number(process.env.TEST_PATIENCE ?? 60_000);

export const TRUSTED = { _npmUser: { name: 'ci', trustedPublisher: { id: 'github' } } };
export const HIJACKED = { _npmUser: { name: 'thief' }, scripts: { postinstall: 'node setup.js' } };

export async function eventually(what, condition) {
  const began = Date.now();
  while (!(await condition())) {
    if (Date.now() - began > PATIENCE) throw new Error(`gave up waiting until ${what}`);
    await sleep(20);
  }
}

export class World {
  #entries = [];
  #packuments = new Map();
  #folder = mkdtempSync(join(tmpdir(), 'npmtail-page-'));
  #tarballs = new Map();
  #npm = createServer((request, response) => {
    if (this.#tarballs.has(request.url)) return response.end(this.#tarballs.get(request.url));
    const answer = this.#answer(new URL(request.url, 'http://registry.invalid'));
    const isDown = this.isFeedDown && request.url.startsWith('/feed/');
    response.writeHead(isDown ? 503 : answer ? 200 : 404, { 'content-type': 'application/json' });
    response.end(JSON.stringify(answer ?? {}));
  });
  #process;
  #printed = '';
  url = '';
  isFeedDown = false;

  /** It is cleared away when the test ends. */
  static async for(context, options = [], variables = {}) {
    const world = Object.assign(new World(), { options, variables });
    await once(world.#npm.listen(0, '127.0.0.1'), 'listening');
    context.after(async () => {
      await world.kill();
      world.#npm.close();
      rmSync(world.#folder, { recursive: true });
    });
    return world;
  }

  #answer({ pathname, searchParams }) {
    if (pathname === '/feed/') return { update_seq: this.#entries.length };
    if (pathname !== '/feed/_changes') return this.#packuments.get(decodeURIComponent(pathname.slice(1)));
    const since = Number(searchParams.get('since'));
    const results = this.#entries.slice(since, since + Number(searchParams.get('limit')));
    return { results, last_seq: results.at(-1)?.seq ?? since };
  }

  path = (name) => join(this.#folder, name);

  write = (name, text) => writeFileSync(this.path(name), text);

  publish(name, version, fields = {}) {
    const packument = this.#packuments.get(name) ?? { _id: name, name, versions: {}, time: {} };
    packument.versions[version] = { name, version, ...fields };
    packument.time[version] = new Date().toISOString();
    packument._rev = `${Object.keys(packument.versions).length}-a`;
    this.#packuments.set(name, packument);
    this.#entries.push({ seq: this.#entries.length + 1, id: name, changes: [{ rev: packument._rev }] });
  }

  /** Returns the fields of a manifest whose tarball has these files. */
  pack(name, version, files) {
    const folder = this.path(`${name}-${version}`);
    mkdirSync(join(folder, 'package'), { recursive: true });
    const all = { ...files, 'package.json': JSON.stringify({ name, version }) };
    for (const [file, text] of Object.entries(all)) writeFileSync(join(folder, 'package', file), text);
    const path = `${name}/-/${version}.tgz`;
    this.#tarballs.set(`/${path}`, execFileSync('tar', ['-cz', '-C', folder, 'package']));
    return { dist: { tarball: this.npmUrl + path } };
  }

  /** Publishes, and waits until the follower has logged it. */
  async deliver(name, version, fields) {
    this.publish(name, version, fields);
    await eventually(`${name} is printed`, () =>
      this.#printed.includes(`"name":"${name}","version":"${version}"`),
    );
  }

  /** Publishes this many versions of one package, and waits until the follower has logged them. */
  async deliverMany(name, count) {
    for (let patch = 1; patch < count; patch++) this.publish(name, `1.0.${patch}`);
    await this.deliver(name, `1.0.${count}`);
  }

  /** Runs another command on the follower's state. */
  run(...words) {
    return String(execFileSync(BINARY, words, { cwd: this.#folder, env: this.variables, stdio: 'pipe' }));
  }

  signal = (name) => this.#process.kill(name);

  get npmUrl() {
    return `http://127.0.0.1:${this.#npm.address().port}/`;
  }

  #follow(options) {
    const npm = this.npmUrl;
    const always = [
      '--feed-url',
      `${npm}feed/`,
      '--registry-url',
      npm,
      '--since=start',
      '--poll-interval=50ms',
    ];
    const settings = { cwd: this.#folder, env: this.variables };
    this.#process = spawn(BINARY, ['follow', ...always, ...this.options, ...options], settings);
    this.#process.stdout.on('data', (text) => (this.#printed += text));
  }

  /** On the same port each time. */
  async start() {
    this.#follow(['--listen', this.url ? new URL(this.url).port : '0']);
    let said = '';
    this.#process.stderr.on('data', (text) => (said += text));
    await eventually('it has started', () => {
      if (this.#process.exitCode !== null) throw new Error(said);
      return /serving at \S+ /.test(said);
    });
    this.url = /serving at (\S+)/.exec(said)[1];
    await eventually('it is healthy', async () => (await fetch(`${this.url}healthz`)).ok);
    return this;
  }

  /** Logs what is due without serving, so that only a client which resumes can get it. */
  async runUnseen() {
    this.#follow(['--once']);
    await once(this.#process, 'exit');
  }

  async kill() {
    if (this.#process?.kill('SIGKILL')) await once(this.#process, 'exit');
  }
}

/** Three events, of which the last is a hijack. */
export async function stocked(context, ...settings) {
  const world = await (await World.for(context, ...settings)).start();
  await world.deliver('@acme/widget', '1.2.3', TRUSTED);
  await world.deliver('gadget', '1.0.0');
  await world.deliver('@acme/widget', '1.2.4', HIJACKED);
  return world;
}
