import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { soonestExpiry } from '../../../lib/report/summary.js';
import { embeddedMetrics, sweepMetricsOf } from '../../../lib/service/observers/sweep-metrics.js';
import { result } from '../../support/events.js';
import { ROOT } from '../../support/programs/cache.js';

test("a credential has its own figure and alarm, and is not the certificates' soonest", () => {
  const results = [
    result({ notAfter: 9000 }),
    result({ kind: 'Credential', name: 'ours', notAfter: 2000 }),
  ];
  const figures = sweepMetricsOf({ results, unreached: [], startedAt: 0, endedAt: 0 });
  const template = readFileSync(join(ROOT, 'serverless.yml'), 'utf8');
  const alarmed = /CredentialExpiryAlarm:.*?MetricName: (\w+)/s.exec(template)![1]!;

  expect(JSON.parse(embeddedMetrics(figures))).toMatchObject({ SecondsToExpiry: 9, [alarmed]: 2 });
  expect(soonestExpiry(results, 0)).toContain('shop in prod-eu');
});
