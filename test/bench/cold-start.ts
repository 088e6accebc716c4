// From spawning the scheduled Lambda handler to its first connection, in turn with `node -e 0`.
// Medians of 15. The code for issuing, SQS, the clouds' logins, Vault, KMS and CloudEvents loads
// only when a run needs it.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { rm } from 'node:fs/promises';
import { createServer, type Server } from 'node:net';
import { join } from 'node:path';
import { bundle } from '../../scripts/bundle.js';
import { writeFleet } from '../support/operator.js';
import { makeCa } from '../support/pki.js';
import { listen, temporaryFolder } from '../support/programs/processes.js';

export interface ColdStart {
  readonly runs: number;
  /** The median of `node -e 0`, from spawn to exit. */
  readonly bareMs: number;
  /** The median of the scheduled handler, from spawn until it connects to its cluster. */
  readonly handlerMs: number;
  readonly ratio: number;
}

const INVOKE = `
const { handler } = await import('./bundle/scheduled.js');
await handler({}, { getRemainingTimeInMillis: () => 240000 });`;

/** The two alternate, so that a busy machine slows both alike. */
export async function measureColdStart(runs = 15): Promise<ColdStart> {
  const folder = temporaryFolder();
  const cluster = createServer((socket) => socket.on('error', () => undefined).resume());
  try {
    const server = `https://127.0.0.1:${await listen(cluster)}`;
    const { cert: ca } = await makeCa({ subject: 'CN=kubernetes' });
    await bundle('lambda', join(folder, 'bundle'));
    await writeFleet(
      folder,
      { main: { server, ca, credentials: { token: 'unused' } } },
      { certificates: [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook' }] },
    );
    const bare: number[] = [];
    const handler: number[] = [];
    for (let run = 0; run < runs; run++) {
      bare.push(await timeBareNode());
      handler.push(await timeToConnect(folder, cluster));
    }
    const [bareMs, handlerMs] = [median(bare), median(handler)];
    return { runs, bareMs, handlerMs, ratio: handlerMs / bareMs };
  } finally {
    cluster.close();
    await rm(folder, { recursive: true });
  }
}

async function timeBareNode(): Promise<number> {
  const start = performance.now();
  await once(spawn(process.execPath, ['-e', '0'], { env: {}, stdio: 'ignore' }), 'exit');
  return performance.now() - start;
}

async function timeToConnect(folder: string, cluster: Server): Promise<number> {
  const start = performance.now();
  const child = spawn(process.execPath, ['--input-type=module', '-e', INVOKE], {
    cwd: folder,
    env: {},
    stdio: ['ignore', 'ignore', 'inherit'],
  });
  const exited = once(child, 'exit').then(() => false);
  const connected = await Promise.race([once(cluster, 'connection'), exited]);
  const elapsed = performance.now() - start;
  if (!connected) throw new Error('The handler ended without contacting its cluster');
  child.kill('SIGKILL');
  await exited;
  return elapsed;
}

function median(values: readonly number[]): number {
  return values.toSorted((a, b) => a - b)[Math.floor(values.length / 2)] ?? NaN;
}
