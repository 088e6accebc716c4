// The floor for a sweep: the same requests, all at once over HTTP/2, and each leaf's signature and key.
import { Buffer } from 'node:buffer';
import { createPrivateKey, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { connect } from 'node:http2';
import { argv } from 'node:process';
import { read } from './bare-read.js';

const { clusters, reads, concurrency } = JSON.parse(readFileSync(argv[2], 'utf8'));

function check({ kind, items, data = {} }) {
  if (/^(Pod|EndpointSlice)List$/.test(kind) && items.length === 0)
    throw new Error(`An empty ${kind}`);
  if (!data['tls.crt']) return;
  const [leaf, ca, key] = ['tls.crt', 'ca.crt', 'tls.key'].map((name) =>
    Buffer.from(data[name], 'base64'),
  );
  const certificate = new X509Certificate(leaf);
  const signed = certificate.verify(new X509Certificate(ca).publicKey);
  if (!signed || !certificate.checkPrivateKey(createPrivateKey(key))) throw new Error('A bad pair');
}

async function work() {
  while (clusters.length > 0) {
    const { server, ca, credentials } = clusters.pop();
    const session = connect(server, { ca });
    const authorization = `Bearer ${credentials.token}`;
    await Promise.all(
      reads.map(({ path, accept = 'application/json', status = 200 }) =>
        read(session, { ':path': path, authorization, accept }, status).then(check),
      ),
    );
    session.close();
  }
}

await Promise.all(Array.from({ length: concurrency }, work));
