// Each command runs once in a new process at each size, and must show that it did its work.
// `/status` and `/metrics` are medians of 9.
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { bundle } from '../../scripts/bundle.js';
import { makeRequestEvent } from '../../lib/service/cloudevents/request-event.js';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { NO_CLOUD } from '../support/clouds.js';
import { eventually } from '../support/eventually.js';
import { makeCa } from '../support/pki.js';
import { CACHE } from '../support/programs/cache.js';
import { startServe } from '../support/serve.js';
import { targetFor } from '../support/webhook/targets.js';
import {
  type BenchCluster,
  CLUSTERS,
  copies,
  createFleet,
  serviceOf,
  withCluster,
} from './fleet.js';
import { type Figure, median, ratio } from './measure.js';
import { runNode } from './process.js';

const GROWTH = 10;
const CERTIFICATES = Math.ceil(CLUSTERS / 100);
const FLEET = Math.ceil(CLUSTERS / 50);
const LISTED = Math.ceil(CLUSTERS / 5);
const REQUESTS = 9;

const [LAMBDA, NPM] = [join(CACHE, 'bundle/lambda'), join(CACHE, 'bundle/npm')];
const settings = {
  defaults: { propagationDelay: '0s' },
  events: { auth: { insecureAllowAnonymous: true } },
};
const HEALTHY = /"state": ?"Healthy"/g;

/** Milliseconds, by the name of the row. */
type Times = Map<string, number>;

function requireCount(what: string, output: string, proof: RegExp, expected: number): void {
  const found = output.match(proof)?.length ?? 0;
  if (found !== expected)
    throw new Error(
      `${what} has ${proof} ${found} times, not ${expected}\n${output.slice(0, 2000)}`,
    );
}

/** Each run is a new process, and counts only if it prints its `proof` that many times. */
function stopwatch(folder: string, times: Times) {
  async function node(what: string, args: string[], proof: RegExp, expected: number) {
    const usage = await runNode(folder, [...NODE_FLAGS, ...args]);
    requireCount(what, usage.stdout, proof, expected);
    times.set(what, usage.wallMs);
    return usage;
  }
  return {
    cli: (command: string, proof: RegExp, expected: number, note = '') =>
      node(
        `\`${command.replace(' -o json', '')}\`${note}`,
        [CLI, ...command.split(' ')],
        proof,
        expected,
      ),
    /** Prints what `call` gives. It is an expression on the exports of `file`. */
    async module(what: string, file: string, call: string, proof: RegExp, expected: number) {
      const script = `
        Object.assign(process.env, ${JSON.stringify(NO_CLOUD)});
        const { handler, reconcile, ready } = await import('${pathToFileURL(file)}');
        const invocation = { getRemainingTimeInMillis: () => 240000 };
        process.stdout.write(JSON.stringify(await ${call} ?? null), () => process.exit());`;
      await writeFile(join(folder, 'call.mjs'), script);
      return node(what, ['call.mjs'], proof, expected);
    },
  };
}

async function reading(plane: BenchCluster, clusters: number, times: Times): Promise<void> {
  const shops = plane.shops.length;
  const all = clusters * shops;
  const { folder } = await createFleet(plane, copies(clusters, plane.adminAccess), {
    shops,
    settings,
  });
  const { cli, module } = stopwatch(folder, times);
  await writeFile(join(folder, 'other.pem'), (await makeCa()).cert);

  await cli('scan -o json', /"seen": "live"/g, all);
  await cli('discover', /^ {4}secret: shop-/gm, shops);
  for (const command of ['status', 'plan', 'reconcile'])
    await cli(`${command} -o json`, HEALTHY, all);
  await cli('status -o html', HEALTHY, all);
  await cli('verify --absent-ca other.pem -o json', RegExp(`none of ${shops} caB`, 'g'), clusters);
  await cli('wait shop-0 -o json', HEALTHY, clusters);
  await cli('clusters -o json', /"reason": "Ready"/g, clusters);

  for (const name of ['reconcile', 'ready']) {
    const call = `${name}({ config: 'certrotor.yaml' })`;
    await module(`The library's \`${name}\``, join(NPM, 'library.js'), call, HEALTHY, all);
  }

  const invoke = (name: string, event: object, proof: RegExp) => {
    const call = `handler(${JSON.stringify(event)}, invocation)`;
    return module(`Lambda's ${name} handler`, join(LAMBDA, `${name}.js`), call, proof, 1);
  };
  const swept = RegExp(`"Healthy":${all},`, 'g');
  const events = Array.from({ length: clusters }, (_, index) =>
    makeRequestEvent(`cluster-${index}`),
  );
  const Records = events.map((each) => ({ messageId: each.id, body: JSON.stringify(each) }));
  const headers = { 'content-type': 'application/cloudevents-batch+json' };
  const posted = { rawPath: '/', rawQueryString: '', headers, body: JSON.stringify(events) };
  await invoke('scheduled', {}, swept);
  await invoke('worker', { Records }, swept);
  // Its reply has no results, but each certificate takes a read of its Secret and of its record.
  const { replies } = await invoke('event', posted, /"statusCode":204/g);
  if (replies < 2 * all) throw new Error(`The event handler made only ${replies} requests`);

  await serving(folder, all, times);
}

async function serving(folder: string, results: number, times: Times): Promise<void> {
  const serve = await startServe([], { folder });
  const get = async (path: string, accept = '*/*') =>
    (await fetch(new URL(path, serve.url), { headers: { accept } })).text();
  async function time(path: string, proof: RegExp, expected: number): Promise<void> {
    const samples: number[] = [];
    for (let round = 0; round < REQUESTS; round++) {
      const start = performance.now();
      const body = await get(path);
      samples.push(performance.now() - start);
      requireCount(path, body, proof, expected);
    }
    times.set(`\`${path}\` of \`serve\``, median(samples));
  }
  try {
    await eventually(
      'serve has swept',
      async () => (await get('/status', 'application/json')).match(HEALTHY)?.length === results,
    );
    await time('/status', HEALTHY, results);
    await time('/metrics', /^certrotor_\w+{.*name="shop-.*state="Healthy"/gm, results);
  } finally {
    await serve.stop();
  }
}

/** The rest of a certificate's life. Contexts that share a server would race, so there is one. */
async function writing(plane: BenchCluster, times: Times): Promise<void> {
  const { admin, adminAccess, pods } = plane;
  const shops = plane.shops.length;
  const { folder } = await createFleet(plane, [adminAccess], { shops, settings });
  const { cli } = stopwatch(folder, times);
  const wrote = (reason: string) => RegExp(`"reason": "${reason}"`, 'g');

  await cli('rotate --all --ca -o json', wrote('CASwitched'), shops);
  await Promise.all(pods.map((pod) => pod.reload()));
  await cli('retire --all -o json', wrote('CARetired'), shops);
  await admin.delete(targetFor('validating', serviceOf('shop-0')).path);
  await admin.delete('/api/v1/namespaces/shop-0/services/webhook');
  await plane.network.remove('shop-0', 'webhook-0');
  await cli('cleanup shop-0 -o json', /"verb": "delete"/g, 2);
  await cli('release --all -o json', /"verb": "delete"/g, shops - 1);
}

async function offline(plane: BenchCluster, shops: number, times: Times): Promise<void> {
  const { folder } = await createFleet(plane, [plane.adminAccess], { shops });
  const { cli } = stopwatch(folder, times);
  await cli('validate', RegExp(`is valid: ${shops} certificate`, 'g'), 1);
  await cli('manifests', /^kind: Role$/gm, shops);
}

/** These take no input, so they stand against a Node that does nothing. */
async function constant({ folder }: BenchCluster): Promise<Figure[]> {
  const times: Times = new Map();
  const { cli } = stopwatch(folder, times);
  await cli('version', /\d+\.\d+\.\d+/, 1);
  await cli('completion bash', /__complete/, 1);
  await cli('__complete sta', /^status\t/, 1, ', as at a Tab');
  const { wallMs } = await runNode(folder, [...NODE_FLAGS, '-e', '0']);
  return [...times].map(([what, ms]) => ratio(`${what}, against node -e 0`, ms, wallMs));
}

async function growth(
  unit: string,
  size: number,
  measure: (size: number, times: Times) => Promise<void>,
): Promise<Figure[]> {
  const [small, large]: [Times, Times] = [new Map(), new Map()];
  await measure(size, small);
  await measure(GROWTH * size, large);
  const sizes = `${GROWTH * size} ${unit} against ${size}`;
  return [...large].map(([what, ms]) => ratio(`${what}, ${sizes}`, ms, small.get(what)!, GROWTH));
}

export async function measureInterfaces(): Promise<Figure[]> {
  await bundle('lambda', LAMBDA);
  await bundle('npm', NPM);
  const byCertificates = await growth('certificates', CERTIFICATES, (size, times) =>
    withCluster((plane) => reading(plane, 1, times).then(() => writing(plane, times)), size),
  );
  return withCluster(
    async (plane) => [
      ...byCertificates,
      ...(await growth('clusters', FLEET, (size, times) => reading(plane, size, times))),
      ...(await growth('certificates', LISTED, (size, times) => offline(plane, size, times))),
      ...(await constant(plane)),
    ],
    1,
  );
}
