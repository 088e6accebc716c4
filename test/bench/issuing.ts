// Node's `monitorEventLoopDelay`, while one process is asked for 500 leaves at once. They last 365
// days and renew with 33% left.
import { monitorEventLoopDelay } from 'node:perf_hooks';
import { dueAt } from '../../lib/certificates/plan/facts/renewal.js';
import { KEY_USAGE, SERVER_AUTH } from '../../lib/pki/certificate.js';
import { issueCa, issueLeaf } from '../../lib/pki/issue.js';
import type { KeyType } from '../../lib/pki/key.js';
import { NO_NAMES } from '../../lib/pki/names.js';
import { BACKDATE, type Template } from '../../lib/pki/spec.js';
import { DAY } from '../../lib/util/time.js';
import { atMost, duration, type Figure } from './measure.js';

const COUNT = 500;
const LIFETIME = { duration: 365 * DAY, renewBefore: { fraction: 0.33 } };

async function issueTogether(keyType: KeyType) {
  const now = Date.now();
  const spec: Template = {
    subject: { commonName: 'webhook' },
    names: { ...NO_NAMES, dns: ['webhook.shop.svc'] },
    keyType,
    keyEncoding: 'pkcs8',
    keyUsage: KEY_USAGE.digitalSignature,
    extendedKeyUsages: [SERVER_AUTH],
    notBefore: now - BACKDATE,
    notAfter: now + LIFETIME.duration,
  };
  const ca = await issueCa({
    ...spec,
    subject: { commonName: 'ca' },
    keyUsage: KEY_USAGE.certSign,
  });
  const delay = monitorEventLoopDelay({ resolution: 1 });
  delay.enable();
  // The monitor records the gap between two of its ticks, so it needs one on either side.
  const tick = () => new Promise((resolve) => setTimeout(resolve, 5));
  await tick();
  const start = performance.now();
  const leaves = await Promise.all(Array.from({ length: COUNT }, () => issueLeaf(spec, ca)));
  const total = performance.now() - start;
  await tick();
  delay.disable();
  const [usual, longest] = [delay.percentile(99) / 1e6, delay.max / 1e6];
  const figure: Figure = {
    what: `Event-loop delay while ${COUNT} ${keyType} certificates are issued at once`,
    measured: `p99 ${duration(usual)}, longest ${duration(longest)}, in ${duration(total)}`,
    target: atMost(5, (100 * longest) / total, '% of the whole in one stall'),
  };
  return { figure, leaves };
}

export async function measureIssuing(): Promise<Figure[]> {
  const { figure, leaves } = await issueTogether('ecdsa-p256');
  const due = leaves.map(({ certificate }) => dueAt(certificate, LIFETIME, false) / DAY);
  const days = due.map(Math.floor);
  const busiest = Math.max(...days.map((day) => days.filter((other) => other === day).length));
  return [
    figure,
    {
      what: 'When those come due',
      measured: `over ${(Math.max(...due) - Math.min(...due)).toFixed(1)} days, ${busiest} on the busiest`,
      target: atMost(15, (100 * busiest) / COUNT, '% on one day'),
    },
  ];
}
