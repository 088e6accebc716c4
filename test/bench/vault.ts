// A real Vault with an AppRole login, behind a relay that counts. The quota is Vault's own. Each
// cluster has one certificate of its own name, and no webhook yet. One run of each.
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { IN_FLIGHT } from '../../lib/issuers/pacer.js';
import { CLI, NODE_FLAGS } from '../support/cli.js';
import { type ControlPlane, startControlPlane } from '../support/cluster/control-plane.js';
import { writeKubeconfig } from '../support/cluster/kubeconfig.js';
import { startFront } from '../support/front.js';
import type { ReportedResult } from '../support/operator.js';
import { startVault } from '../support/vault.js';
import { CLUSTERS } from './fleet.js';
import { atMost, type Figure, ratio } from './measure.js';
import { runNode } from './process.js';

/** Signatures a second, well below what the sweep would ask for. */
const QUOTA = 10;

/** The clusters share an API server, so each has a certificate of its own name. */
async function fleetIn(plane: ControlPlane, namespace: string, issuer?: object) {
  await plane.admin.create('/api/v1/namespaces', { metadata: { name: namespace } });
  const folder = await mkdtemp(join(plane.folder, 'fleet-'));
  const names = Array.from({ length: CLUSTERS }, (_, index) => `c${index}`);
  for (const name of names)
    await writeKubeconfig(join(folder, name), { [name]: plane.adminAccess });
  const config = {
    clusters: names.map((name) => ({ kubeconfig: `./${name}`, labels: { name } })),
    defaults: { issuer },
    certificates: names.map((name) => ({
      name,
      clusterSelector: `name=${name}`,
      secret: `${namespace}/${name}`,
      service: `${namespace}/${name}`,
      awaitInstall: false,
    })),
  };
  await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
  return async (): Promise<number> => {
    const { stdout, wallMs } = await runNode(folder, [
      ...NODE_FLAGS,
      CLI,
      'reconcile',
      '-o',
      'json',
    ]);
    const results: ReportedResult[] = JSON.parse(stdout).results;
    const healthy = results.filter(({ state }) => state === 'Healthy').length;
    if (healthy !== CLUSTERS) throw new Error(`${healthy} certificates were healthy`);
    return wallMs;
  };
}

export async function measureVault(): Promise<Figure[]> {
  const plane = await startControlPlane();
  const vault = await startVault(plane.folder);
  const front = await startFront(vault.address);
  try {
    await vault.api('sys/auth/approle', { type: 'approle' });
    const role = 'auth/approle/role/certrotor';
    await vault.api(role, { token_policies: ['certrotor'], role_id: 'ours' });
    const file = join(plane.folder, 'secret-id');
    await writeFile(file, (await vault.api(`${role}/secret-id`, {})).data.secret_id);
    const auth = { appRole: { roleId: 'ours', secretId: { file } } };
    const issuer = { vault: { address: front.url, mount: 'pki', role: 'webhooks', auth } };
    const count = (part: string) =>
      front.seen.splice(0).filter(({ url }) => url.includes(part)).length;

    const own = await (await fleetIn(plane, 'own'))();
    const sweep = await fleetIn(plane, 'free', issuer);
    const free = await sweep();
    const logins = count('/login');
    await sweep();
    const whenHealthy = count('/');

    await vault.api('sys/quotas/rate-limit/pki', { path: 'pki', rate: QUOTA });
    const throttled = await (await fleetIn(plane, 'throttled', issuer))();
    const refused = front.statuses.filter((status) => status === 429).length;
    const bound = (what: string, value: number, limit: number): Figure => ({
      what,
      measured: String(value),
      target: atMost(limit, value, ''),
    });
    return [
      ratio(`First issue for ${CLUSTERS} clusters, against CAs of their own`, free, own),
      bound('Logins', logins, 1),
      bound('Most requests in flight', front.mostInFlight, IN_FLIGHT),
      bound('Requests of a healthy sweep', whenHealthy, 1),
      ratio(
        `Under a quota of ${QUOTA} a second, against the least time that allows`,
        throttled,
        (1000 * CLUSTERS) / QUOTA,
      ),
      bound('Requests that the quota refused, with no certificate lost', refused, 2 * CLUSTERS),
    ];
  } finally {
    front.stop();
    await vault.stop();
    await plane.stop();
  }
}
