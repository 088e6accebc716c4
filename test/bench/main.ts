import { spawnSync } from 'node:child_process';
import { availableParallelism, cpus } from 'node:os';
import { join } from 'node:path';
import { bundleCli } from '../support/cli.js';
import { condaBin } from '../support/programs/conda.js';
import { measureBundles } from './bundles.js';
import { measureCertManager } from './cert-manager.js';
import { measureChanges } from './changes.js';
import { measureColdStart } from './cold-start.js';
import { measureDiscovery } from './discovery.js';
import { measureEnroll } from './enroll.js';
import { measureEvents } from './events.js';
import { measureInterfaces } from './interfaces.js';
import { measureIssuing } from './issuing.js';
import { measureLargeCluster } from './large-cluster.js';
import { type Figure, ratio } from './measure.js';
import { measurePage } from './page.js';
import { measureRestart } from './restart.js';
import { measureScan } from './scan.js';
import { measureHanging, measureHugeFleet, measureLatency, measureSweep } from './sweep.js';
import { measureVault } from './vault.js';
import { measureIdle, measureLargeWatch, measureWatch } from './watch.js';

const BENCHMARKS: Record<string, () => Promise<Figure[]>> = {
  sweep: measureSweep,
  latency: measureLatency,
  hanging: measureHanging,
  'huge-fleet': measureHugeFleet,
  idle: measureIdle,
  watch: measureWatch,
  'large-watch': measureLargeWatch,
  'large-cluster': measureLargeCluster,
  discovery: measureDiscovery,
  'cert-manager': measureCertManager,
  issuing: measureIssuing,
  vault: measureVault,
  'changes-listed': () => measureChanges('listed'),
  'changes-discovery': () => measureChanges('discovery'),
  'changes-cert-manager': () => measureChanges('certManager'),
  events: measureEvents,
  restart: measureRestart,
  bundles: measureBundles,
  enroll: measureEnroll,
  page: measurePage,
  scan: measureScan,
  interfaces: measureInterfaces,
  async 'cold-start'() {
    const { handlerMs, bareMs } = await measureColdStart();
    return [
      ratio('Bundled handler to its first connection, against node -e 0', handlerMs, bareMs, 10),
    ];
  },
};

const asked = process.argv.slice(2);
const unknown = asked.find((name) => !(name in BENCHMARKS));
if (unknown)
  throw new Error(
    `No benchmark is named ${unknown}. There are: ${Object.keys(BENCHMARKS).join(', ')}`,
  );

if (!process.version.startsWith('v24.')) {
  const node = join(await condaBin(['nodejs=24']), 'node');
  const again = spawnSync(node, [...process.execArgv, ...process.argv.slice(1)], {
    stdio: 'inherit',
  });
  process.exit(again.status ?? 1);
}

await bundleCli();
console.log(`Node ${process.version}, ${availableParallelism()} cores of ${cpus()[0]?.model}\n`);
console.log('| Benchmark | What | Measured | Target |\n| --- | --- | --- | --- |');
for (const name of asked.length > 0 ? asked : Object.keys(BENCHMARKS)) {
  for (const { what, measured, target } of await BENCHMARKS[name]!()) {
    const verdict = target ? `${target.text}: ${target.met ? 'met' : 'MISSED'}` : '';
    console.log(`| \`${name}\` | ${what} | ${measured} | ${verdict} |`);
    if (target && !target.met) process.exitCode = 1;
  }
}
