import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { parse } from 'yaml';
import { eventually } from '../../test/support/eventually.js';
import { trusts } from '../../test/support/pki.js';
import { type Count, underTraffic } from '../../test/support/webhook/traffic.js';
import type { MixedCluster } from './mixed-cluster.js';
import { besideOwners } from './owners.js';
import { outputOf, report, show } from './terminal.js';

const DISCOVER = 'discover --kubeconfig kubeconfig';
const SHORT_DELAY = 'defaults: { propagationDelay: 3s }';
const DECISIONS = /because|secret:|mode:|# - /;

export interface Adoption extends Count {
  /** The objects that changed though certrotor must not own them. */
  readonly touched: readonly string[];
}

/** Writes certrotor.yaml, and returns the names of the certificates that it manages. */
async function discover(folder: string): Promise<string[]> {
  const text = await outputOf(folder, DISCOVER);
  await writeFile(join(folder, 'certrotor.yaml'), `${text}${SHORT_DELAY}\n`);
  console.log(`\n$ certrotor ${DISCOVER} | tee certrotor.yaml | grep -E '${DECISIONS.source}'`);
  for (const line of text.split('\n')) if (DECISIONS.test(line)) console.log(line);
  console.log(`$ echo '${SHORT_DELAY}' >> certrotor.yaml`);
  const entries: { name: string; mode?: string }[] = parse(text).certificates;
  return entries.filter(({ mode }) => mode !== 'monitor').map(({ name }) => name);
}

/** The last scene: from no configuration to new CAs, beside owners that go on running. */
export async function adopt({
  folder,
  adoptable,
  foreign,
  owners,
}: MixedCluster): Promise<Adoption> {
  console.log(
    '\n5. A third cluster has the layouts of cert-controller, certgen, kubebuilder, Kyverno and Istio.',
  );
  console.log(
    "   Stand-ins for cert-controller and Kyverno's operator keep writing their caBundles.",
  );
  const versions = async () => {
    const each = foreign.map(async (product) =>
      (await product.versions()).map((version) => `${product.namespace}: ${version}`),
    );
    return (await Promise.all(each)).flat();
  };
  const before = await versions();
  const oldBundles = await Promise.all(adoptable.map((product) => product.bundle()));
  const servesUnderNewCa = () =>
    adoptable.every(({ pod }, index) => !trusts(oldBundles[index] ?? '', pod.serving() ?? ''));

  async function work(): Promise<void> {
    await show(folder, 'scan --kubeconfig kubeconfig --within 90d');
    const managed = await discover(folder);
    await show(folder, 'reconcile');
    console.log();
    for (const name of managed) {
      const command = `rotate ${name} --ca --wait`;
      console.log(`$ certrotor ${command} > /dev/null`);
      await outputOf(folder, command);
    }
    await eventually('every adopted pod serves a leaf of its new CA', servesUnderNewCa, 30_000);
    await show(folder, 'status');
  }

  const calls = [...adoptable, ...foreign].map(({ admit }) => admit);
  const count = await underTraffic(calls, () => besideOwners(owners, work));
  report('during the adoption and the CA rotations', count);

  const after = await versions();
  const changed = [...before, ...after].filter((v) => !before.includes(v) || !after.includes(v));
  const touched = [...new Set(changed.map((version) => version.replace(/@\d+$/, '')))];
  console.log(
    `=> Kyverno's and Istio's Secrets and caBundles: ${touched.length > 0 ? `changed (${touched.join(', ')})` : 'untouched'}`,
  );
  return { ...count, touched };
}
