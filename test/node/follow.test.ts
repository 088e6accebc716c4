import { expect, test } from 'vitest';
import type { Json } from '../support/cluster/client.js';
import { eventually } from '../support/eventually.js';
import { installChart } from '../support/node/chart.js';
import { deployEstate, oneAtATime } from '../support/node/estate.js';
import { useNode } from '../support/node/use.js';
import { DUE } from '../support/webhook/product-shapes.js';
import { underTraffic } from '../support/webhook/traffic.js';

const MINUTE = 60_000;
const node = await useNode();

// Nothing is hurried: the kubelet and the three minutes that a pod has to reload take their time.
test(
  'with nothing configured every kind of pod comes to serve its new leaf, one restart at a time, and no call fails',
  { timeout: 20 * MINUTE },
  async ({ annotate }) => {
    const { all, requested, config, untilAllServe } = await deployEstate(node, DUE);
    const first = await Promise.all(all.map(({ entry }) => entry('tls.crt')));
    const isRenewed = async () =>
      (await Promise.all(all.map(({ entry }) => entry('tls.crt')))).every(
        (each) => !first.includes(each),
      );

    async function renew(): Promise<void> {
      const server = { enabled: true, config };
      const { exec, expectNoCrash } = await installChart(node, 'hub', { server });
      for (const { namespace } of requested) await exec(`rotate ${namespace}/serving`);
      // Its first sweep may have come before its rights.
      await node.kubectl('--namespace=hub', 'delete', 'pods', '--all');
      await eventually('every leaf is renewed', isRenewed, 7 * MINUTE);
      await untilAllServe(10 * MINUTE);
      expect(await exec('status')).toMatchObject({ code: 0, state: 'Healthy' });
      await expectNoCrash();
    }
    const calls = [...all.map(({ admit }) => admit), oneAtATime(all)];
    const { requests, failures } = await underTraffic(calls, renew, 400);

    expect(failures).toEqual([]);
    const events = (await node.admin.get('/api/v1/events?fieldSelector=reason=Restarted')).items;
    for (const { namespace, shape, restarts } of all) {
      const expected = shape.reads === 'reloads' ? 0 : 1;
      const told = events.filter(({ metadata }: Json) => metadata.namespace === namespace);
      expect([namespace, await restarts(), told.length]).toEqual([namespace, expected, expected]);
    }
    await annotate(`${(requests / calls.length) * all.length} admissions`);
  },
);
