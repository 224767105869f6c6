// Runs one invocation of Construct Hub's published follower for scripts/bench.sh, against stand-ins on loopback.
//
//   node peer.mjs BUNDLE FEED_URL REGISTRY_URL
//
// The bundle names npm's hosts, so its requests are redirected, and any other connection is refused.
import dgram from 'node:dgram';
import http from 'node:http';
import https from 'node:https';
import { createRequire } from 'node:module';
import net from 'node:net';
import { resolve } from 'node:path';
import process from 'node:process';
import { URL } from 'node:url';

const [bundle, ...urls] = process.argv.slice(2);
const standIns = [...urls, process.env.AWS_ENDPOINT_URL].map((url) => new URL(url));
const [feed, registry] = standIns;

const connect = net.Socket.prototype.connect;
net.Socket.prototype.connect = function (...args) {
  const { host, port } = args.flat()[0];
  if (host !== '127.0.0.1' || !standIns.some((url) => url.port === String(port))) {
    throw new Error(`refused a connection to ${host}:${port}`);
  }
  return connect.apply(this, args);
};
dgram.Socket.prototype.send = () => {
  throw new Error('refused a datagram');
};

// As many sockets as the follower's own agent has. Its timeout of 5 s is dropped: parsing a large reply would
// trip it, and the retries would count against the peer.
const agent = new http.Agent({ keepAlive: true, maxSockets: 100 });
const request = http.request;
https.request = (url, { method, headers }, onResponse) => {
  const standIn = url.hostname.startsWith('replicate.') ? feed : registry;
  return request(standIn.origin + url.pathname + url.search, { agent, method, headers }, onResponse);
};

Object.assign(process.env, {
  AWS_EMF_ENVIRONMENT: 'Local',
  AWS_XRAY_CONTEXT_MISSING: 'IGNORE_ERROR',
  BUCKET_NAME: 'bucket',
  FUNCTION_NAME: 'stager',
  DENY_LIST_BUCKET_NAME: 'bucket',
  DENY_LIST_OBJECT_KEY: 'deny-list.json',
});
const { handler } = createRequire(import.meta.url)(resolve(bundle));
await handler(
  {},
  {
    logGroupName: 'group',
    logStreamName: 'stream',
    awsRequestId: '1',
    getRemainingTimeInMillis: () => 300_000,
  },
);
process.exit(0);
