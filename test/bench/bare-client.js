// The floor for a sweep: the same reads, over one connection a cluster, with nothing judged.
import { readFileSync } from 'node:fs';
import { Agent, get } from 'node:https';
import { argv } from 'node:process';

const { clusters, reads, concurrency } = JSON.parse(readFileSync(argv[2], 'utf8'));

function read(url, options) {
  return new Promise((resolve, reject) => {
    get(url, options, (reply) => {
      if (reply.statusCode !== 200) reject(new Error(`${url}: ${reply.statusCode}`));
      let body = '';
      reply.setEncoding('utf8').on('data', (chunk) => (body += chunk));
      reply.on('end', () => resolve(JSON.parse(body)));
    }).on('error', reject);
  });
}

async function work() {
  while (clusters.length > 0) {
    const { server, ca, credentials } = clusters.pop();
    const agent = new Agent({ ca, keepAlive: true, maxSockets: 1 });
    const authorization = `Bearer ${credentials.token}`;
    for (const { path, accept = 'application/json' } of reads)
      await read(server + path, { agent, headers: { authorization, accept } });
    agent.destroy();
  }
}

await Promise.all(Array.from({ length: concurrency }, work));
