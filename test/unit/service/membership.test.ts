import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';
import { createLog, createService } from '../../../lib/service/service.js';
import { MINUTE, systemClock } from '../../../lib/util/time.js';

test('a cluster that joins or leaves is logged once', async ({ onTestFinished }) => {
  const folder = await mkdtemp(join(tmpdir(), 'certrotor-membership-'));
  onTestFinished(() => rm(folder, { recursive: true }));
  const config = parseConfig('clusters: [{kubeconfig: ./k}]\ndiscovery: {}', join(folder, 'f'));
  const lines: object[] = [];
  const log = createLog({ write: (line) => void lines.push(JSON.parse(line)) });
  let now = Date.now();
  const service = createService({
    config,
    log,
    env: {},
    clock: { ...systemClock, now: () => now },
  });

  for (const names of [
    ['a', 'b'],
    ['b', 'c'],
    ['b', 'c'],
  ]) {
    const kubeconfig = {
      clusters: [{ name: 'one', cluster: { server: 'https://127.0.0.1:1' } }],
      contexts: names.map((name) => ({ name, context: { cluster: 'one' } })),
    };
    await writeFile(join(folder, 'k'), JSON.stringify(kubeconfig));
    await service.clusters();
    now += MINUTE;
  }
  expect(lines).toMatchObject([
    { level: 'info', cluster: 'c', msg: expect.stringContaining('joined') },
    { level: 'warn', cluster: 'a', msg: expect.stringContaining('left') },
  ]);
});
