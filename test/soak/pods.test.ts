// Ten-minute leaves and every kind of pod on a real node, for half an hour. Nothing else is set.
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { installChart } from '../support/node/chart.js';
import { deployEstate, oneAtATime } from '../support/node/estate.js';
import { useNode } from '../support/node/use.js';
import { createOperator } from '../support/operator.js';
import { trusts } from '../support/pki.js';
import { underTraffic } from '../support/webhook/traffic.js';

const MINUTE = 60_000;
const RENEWALS = 3;
const TEN_MINUTES = 10 / (24 * 60);

const RUNNERS = [
  { runner: 'serve', node: await useNode(), values: { enabled: true }, cronJob: {} },
  { runner: 'the CronJob', node: await useNode(), values: {}, cronJob: { enabled: true } },
];

test.concurrent.for(RUNNERS)(
  'under $runner, ten-minute leaves go through three renewals and a new CA, and no call fails',
  { timeout: 60 * MINUTE },
  async ({ node, values, cronJob }, { annotate }) => {
    // The first leaves are due at once, and leave time to set all this up.
    const first = { days: [-3 * TEN_MINUTES, 1.5 * TEN_MINUTES] } as const;
    // A Certificate lasts an hour at the least.
    const {
      all,
      requested,
      config: found,
    } = await deployEstate(node, first, {
      duration: '1h',
      renewBefore: '56m',
    });
    // Its leaf is far from its end, so under the CronJob each of its restarts waits for the next run.
    const short = all.filter((each) => !requested.includes(each));
    const config = { ...found, defaults: { duration: '10m' } };
    const operator = await createOperator(node.folder, { main: node.adminAccess }, config);
    const until = (what: string, check: () => Promise<boolean[]> | boolean[]) =>
      eventually(
        what,
        () =>
          setTimeout(2000)
            .then(check)
            .then((each) => each.every(Boolean)),
        25 * MINUTE,
      );

    async function live(): Promise<void> {
      const chart = await installChart(node, 'hub', { server: { ...values, config }, cronJob });
      // Its first sweep may have come before its rights.
      await chart.kubectl('delete', 'pods', '--selector=!job-name');
      await until('all have been renewed', () => short.map(({ leaves }) => leaves.size > RENEWALS));

      await operator.succeed('rotate --all --ca');
      await until('all have a new CA', () =>
        Promise.all(
          all.map(async ({ entry }, index) => !trusts(authorities[index]!, await entry('tls.crt'))),
        ),
      );
      await Promise.all(
        short.map(({ servesSecret }) =>
          until('its pods serve that', async () => [await servesSecret()]),
        ),
      );
      await chart.expectNoCrash();
    }
    const authorities = await Promise.all(all.map(({ entry }) => entry('ca.crt')));
    const overlaps = new Set<string>();
    const check = oneAtATime(all);
    const calls = [
      ...all.map(({ admit }) => admit),
      () => check().catch((error) => overlaps.add(error.message)),
    ];
    const started = Date.now();
    const { requests, failures } = await underTraffic(calls, live, 500);

    const restarts = await Promise.all(all.map((each) => each.restarts()));
    const rows = all.map(
      ({ namespace, leaves }, index) =>
        `${namespace}: ${leaves.size} leaves, ${restarts[index]} restarts`,
    );
    const admissions = (requests / calls.length) * all.length;
    const minutes = Math.round((Date.now() - started) / MINUTE);
    await annotate(
      [`${failures.length} of ${admissions} admissions failed in ${minutes} minutes`, ...rows].join(
        '\n',
      ),
    );
    expect(failures).toEqual([]);
    expect([...overlaps]).toEqual([]);
    for (const [index, each] of all.entries()) {
      const { shape, leaves } = each;
      expect(leaves.size).toBeGreaterThan(short.includes(each) ? RENEWALS + 1 : 1);
      if (shape.reads === 'reloads') expect(restarts[index]).toBe(0);
      else expect(restarts[index]).toBeLessThanOrEqual(leaves.size);
    }
  },
);
