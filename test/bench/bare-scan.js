// The floor for a scan: the same reads, all at once over HTTP/2, and a handshake with each pod.
import { Buffer } from 'node:buffer';
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http2 from 'node:http2';
import { argv } from 'node:process';
import { Duplex } from 'node:stream';
import tls from 'node:tls';
import WebSocket from 'ws';
import { read } from './bare-read.js';

const { clusters, reads, forwards, concurrency } = JSON.parse(readFileSync(argv[2], 'utf8'));
const unverified = {
  secureContext: tls.createSecureContext({ ca: [] }),
  rejectUnauthorized: false,
};

function soundLeafIn({ data = {} }) {
  if (!data['tls.crt']) return undefined;
  const decode = (name) => Buffer.from(data[name], 'base64');
  const leaf = new X509Certificate(decode('tls.crt'));
  const signed = leaf.verify(new X509Certificate(decode('ca.crt')).publicKey);
  return signed && leaf.checkPrivateKey(createPrivateKey(decode('tls.key'))) && leaf.fingerprint256;
}

async function servedLeaf(url, options) {
  const socket = new WebSocket(url, 'v4.channel.k8s.io', { ...options, perMessageDeflate: false });
  const stream = new Duplex({
    read() {},
    write: (chunk, _, done) => socket.send(Buffer.concat([Buffer.of(0), chunk]), () => done()),
  });
  // Each of the two channels starts with a message that only repeats the port.
  let greetings = 2;
  socket.on('message', (message) => greetings-- > 0 || stream.push(message.subarray(1)));
  await once(socket, 'open');
  const pod = tls.connect({ socket: stream, ...unverified });
  await once(pod, 'secureConnect');
  const { fingerprint256 } = pod.getPeerX509Certificate();
  pod.destroy();
  socket.terminate();
  return fingerprint256;
}

async function work() {
  while (clusters.length > 0) {
    const { server, ca, credentials } = clusters.pop();
    const secureContext = tls.createSecureContext({ ca });
    const headers = { authorization: `Bearer ${credentials.token}` };
    const api = http2.connect(server, { secureContext });
    // A port-forward takes a connection of its own, which is cheapest if it resumes this one's session.
    const served = once(api.socket, 'session').then(([session]) =>
      Promise.all(
        forwards.map((path) => servedLeaf(server + path, { secureContext, session, headers })),
      ),
    );
    const stored = await Promise.all(
      reads.map(({ path, accept = 'application/json', status = 200 }) =>
        read(api, { ':path': path, ...headers, accept }, status).then(soundLeafIn),
      ),
    );
    if (!(await served).every((leaf) => stored.includes(leaf))) throw new Error('A wrong leaf');
    api.close();
  }
}

await Promise.all(Array.from({ length: concurrency }, work));
