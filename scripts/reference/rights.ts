import { parseConfig } from '../../lib/config/load.js';
import { memberPermissions } from '../../lib/credentials/permissions.js';
import { coveredBy, type Permission, type Subject } from '../../lib/job/permission.js';
import { cleanupPermissionsFor, hubPermissions, permissionsFor } from '../../lib/sweep/jobs.js';
import { groupBy } from '../../lib/util/values.js';
import { code, table } from './markdown.js';

const load = (file: object): ReturnType<typeof parseConfig> =>
  parseConfig(JSON.stringify(file), 'example', { mayLackWork: true });

/** What `manifests` prints with no flag. */
function inMember(file: object): Permission[] {
  const config = load(file);
  return permissionsFor({ ...config, watch: true }, cleanupPermissionsFor(config));
}

function beyond(file: object, base: object): Permission[] {
  const isHeld = coveredBy(inMember(base));
  return inMember(file).filter((each) => !isHeld(each));
}

function toRenew(subject: Subject): Permission[] {
  const { clusters = [] } = load({ clusters: [{ kubeconfig: 'clusters', renew: {} }] });
  return clusters.flatMap((source) => memberPermissions(source, subject));
}

const inHub = (file: object): Permission[] => hubPermissions(load(file));
const toRead = (source: object): Permission[] => inHub({ clusters: [source] });

const shop = (more: object = {}): object => ({
  certificates: [{ name: 'shop', secret: 'shop/tls', service: 'shop/webhook', ...more }],
});
const [MONITOR, MANAGE] = [{ discovery: {} }, { discovery: { mode: 'manage' } }];
const SIGNER = { signerName: 'example.com/webhooks', caBundle: { configMap: 'pki/ca', key: 'ca' } };
const BUNDLE = {
  name: 'corp',
  sources: [{ configMap: 'pki/ca', key: 'ca' }],
  target: { configMap: 'corp-ca', key: 'ca' },
};
const approving = (preset: string): object => ({ csrApprovals: [{ name: 'rule', preset }] });
const FLEET = { namespace: 'fleet' };

const TABLES: Record<string, () => Record<string, Permission[]>> = {
  certificates: () => ({
    '`discovery: {}`': inMember(MONITOR),
    '`discovery: {mode: manage}` adds': beyond(MANAGE, MONITOR),
    'A listed certificate': inMember(shop({ mode: 'monitor' })),
    'Managing it adds': beyond(shop(), shop({ mode: 'monitor' })),
    '`certManager`': inMember({ certManager: {} }),
  }),
  others: () => ({
    '`issuer.signerName`': beyond(shop({ issuer: SIGNER }), shop()),
    'A trust bundle': inMember({ trustBundles: [BUNDLE] }),
    'Approving `kubelet-serving`': inMember(approving('kubelet-serving')),
    '`gardener-seed` adds': beyond(approving('gardener-seed'), approving('kubelet-serving')),
    'Renewing a token': toRenew({ kind: 'ServiceAccount', namespace: 'fleet', name: 'account' }),
    'Renewing a client certificate': toRenew({ kind: 'User', name: 'user' }),
  }),
  hub: () => ({
    '`secrets`': toRead({ secrets: FLEET }),
    '`secrets` that are renewed': toRead({ secrets: FLEET, renew: {} }),
    '`argocd`': toRead({ argocd: {} }),
    '`clusterApi`': toRead({ clusterApi: FLEET }),
    '`clusterProfiles`': toRead({
      clusterProfiles: { ...FLEET, providers: [{ kubeconfig: 'clusters' }] },
    }),
    '`issuer.caSecret`': inHub(shop({ issuer: { caSecret: 'pki/ca' } })),
  }),
};

/** Those that differ only in `field` become one, which lists its values. */
function joined<Row extends Record<string, string>>(rows: readonly Row[], field: keyof Row): Row[] {
  return groupBy(rows, (row) => JSON.stringify({ ...row, [field]: undefined })).map((group) => ({
    ...group[0],
    [field]: group.map((row) => row[field]).join(', '),
  }));
}

function rowsOf(feature: string, permissions: readonly Permission[]): string[][] {
  const single = permissions
    .map(({ verb, resource, namespace = '', name }) => ({
      verb,
      resource,
      namespace: namespace && code(namespace),
      name: name ? code(name) : '',
    }))
    .sort((a, b) => a.verb.localeCompare(b.verb));
  return joined(joined(joined(single, 'verb'), 'name'), 'resource')
    .sort((a, b) => a.namespace.localeCompare(b.namespace))
    .map(({ verb, resource, namespace, name }, index) => [
      index === 0 ? feature : '',
      verb,
      resource,
      namespace,
      name,
    ]);
}

export function rights(name: string): string {
  const features = TABLES[name]?.();
  if (!features) throw new Error(`There is no table of rights "${name}"`);
  const rows = Object.entries(features).flatMap(([feature, each]) => rowsOf(feature, each));
  return table(['For', 'Verbs', 'Resources', 'Only in', 'Only named'], rows);
}
