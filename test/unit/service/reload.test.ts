import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { createGeneration } from '../../../functions/server/generation.js';
import { followFile } from '../../../functions/server/reload.js';
import { loadConfig, parseConfig } from '../../../lib/config/load.js';
import { createMonitor } from '../../../lib/service/observers/monitor.js';
import { createLog, createService } from '../../../lib/service/service.js';
import { MINUTE, systemClock } from '../../../lib/util/time.js';

const withWork = (name: string) => `certificates: [{name: ${name}, secret: a/b, service: a/c}]`;

async function setUp() {
  const folder = await mkdtemp(join(tmpdir(), 'certrotor-reload-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const logged: string[] = [];
  const log = createLog({ write: (line) => void logged.push(JSON.parse(line).msg) });
  return { folder, file: join(folder, 'certrotor.yaml'), logged, log };
}

const HANG_UP = Symbol('SIGHUP');

/** Before each look, a minute passes, and the file gets the next text or is removed. */
async function follow(
  steps: readonly (string | undefined | typeof HANG_UP)[],
  onLoad?: (file: string, count: number) => unknown,
) {
  const { file, log, logged } = await setUp();
  await writeFile(file, withWork('first'));
  const [left, stop] = [[...steps], new AbortController()];
  let [now, loads, hangUp] = [0, 0, () => {}];
  async function sleep(): Promise<void> {
    if (left.length === 0) return stop.abort();
    const step = left.shift();
    now += MINUTE;
    if (step === HANG_UP) hangUp();
    else await (step === undefined ? rm(file, { force: true }) : writeFile(file, step));
  }
  const used: string[] = [];
  const outcomes: boolean[] = [];
  const followed = await followFile(file, {
    log,
    clock: { now: () => now, sleep },
    signal: stop.signal,
    onHangUp: (listener) => (hangUp = listener),
    onOutcome: (outcome) => outcomes.push(outcome),
  });
  await followed.reloadOnChange(
    () => loadConfig(file).finally(() => onLoad?.(file, ++loads)),
    async ({ certificates }) => void used.push(certificates[0].name),
  );
  return { used, logged, outcomes };
}

test('a file that is briefly missing, empty or half written is passed over', async () => {
  const next = withWork('next');
  const steps = [undefined, '', next.slice(0, 20), withWork('valid'), next, next, next];
  expect(await follow(steps)).toEqual({ used: ['next'], logged: [], outcomes: [true] });
});

test('the same content is loaded again only on SIGHUP', async () => {
  const same = withWork('first');
  expect((await follow([same, same, same])).used).toEqual([]);
  expect((await follow([HANG_UP, same, same])).used).toEqual(['first']);
});

test('a refused file is tried again in silence, and SIGHUP repeats the cause', async () => {
  const next = withWork('next');
  const { used, logged, outcomes } = await follow([next, next, next, HANG_UP, next], (_, count) => {
    if (count < 4) throw new Error('not mounted yet');
  });
  expect(logged).toEqual(Array(2).fill(expect.stringContaining('not mounted yet')));
  expect([used, outcomes]).toEqual([['next'], [false, false, false, true]]);
});

test('what changes while it is being loaded is not used', async () => {
  const [half, whole] = [withWork('half'), withWork('whole')];
  const { used } = await follow([half, half, whole, whole], (file) => writeFile(file, whole));
  expect(used).toEqual(['whole']);
});

test('a configuration without authentication is refused beyond loopback', async () => {
  const { file, log } = await setUp();
  const options = { log, env: {}, clock: systemClock, monitor: createMonitor(), address: '::' };
  await expect(createGeneration(parseConfig(withWork('a'), file), options)).rejects.toThrow(
    'would let anyone',
  );
});

test('a selector that a reload narrows is logged, with the clusters that it loses', async () => {
  const { folder, file, log, logged } = await setUp();
  const clusters = [{ name: 'one', cluster: { server: 'https://127.0.0.1:1' } }];
  for (const name of ['eu', 'us']) {
    const contexts = [{ name, context: { cluster: 'one' } }];
    await writeFile(join(folder, name), JSON.stringify({ clusters, contexts }));
  }
  const sources = 'clusters: [{kubeconfig: eu, labels: {at: eu}}, {kubeconfig: us}]';
  const options = { log, env: {}, clock: systemClock };
  const old = createService({ ...options, config: parseConfig(`${sources}\ndiscovery: {}`, file) });
  await old.clusters();
  const config = parseConfig(`${sources}\ndiscovery: {clusterSelector: at=eu}`, file);
  await createService({ ...options, config, previous: old.membership() }).clusters();
  expect(logged).toEqual(['discovery no longer selects us']);
});
