import { type Content, createSources } from '../../../lib/bundles/sources.js';
import { encodeRecord } from '../../../lib/certificates/record/format.js';
import { EMPTY_RECORD } from '../../../lib/certificates/record/record.js';
import { parseConfig } from '../../../lib/config/load.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { toBase64 } from '../../../lib/kube/resources/secrets.js';
import { type Certificate, readCertificates } from '../../../lib/pki/certificate.js';
import { standInCluster, standInRun } from '../../support/fleet.js';
import { type Gate, MemoryCluster } from '../../support/memory-api.js';

const SHOP = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };

export class Member extends MemoryCluster {
  labels: Record<string, string> = {};
  unreadable = false;
  failure?: Error;
  reads = 0;

  constructor() {
    super();
    this.put('namespaces', { metadata: { name: 'shop' } });
  }

  readonly gate: Gate = async (_, perform) => {
    this.reads += 1;
    if (this.failure) throw this.failure;
    return perform();
  };

  secret(name: string, text: Record<string, string>) {
    const data = Object.fromEntries(Object.entries(text).map(([k, v]) => [k, toBase64(v)]));
    this.put('secrets', { metadata: { namespace: 'shop', name }, data });
  }

  record(cas: { signer: string; staged?: string; earlier?: string[] }) {
    const authority = (pem: string) => ({ certificate: parse(pem), neededUntil: 0, replacedAt: 0 });
    this.secret(
      'tls-certrotor',
      encodeRecord({
        ...EMPTY_RECORD,
        signer: authority(cas.signer),
        staged: cas.staged ? authority(cas.staged) : undefined,
        earlier: (cas.earlier ?? []).map(authority),
      }),
    );
  }
}

export const parse = (pem: string): Certificate => readCertificates(pem)[0]!;

/** One bundle in the clusters a, b and c, which are stand-ins, as is the hub. */
export function world(sources: object[], { bundle = {}, target = {}, certificate = {} } = {}) {
  const { certificates, trustBundles } = parseConfig(
    JSON.stringify({
      certificates: [{ ...SHOP, ...certificate }],
      trustBundles: [
        { name: 'corp', sources, target: { configMap: 'out', key: 'pem', ...target }, ...bundle },
      ],
    }),
    'f',
  );
  const members = { a: new Member(), b: new Member(), c: new Member() };
  const hub = new Member();
  let created: ReturnType<typeof createSources> | undefined;
  function content(cluster: keyof typeof members = 'a', fresh = false) {
    const clusters = Object.entries(members).map(([name, member]) => ({
      ...standInCluster(name, () => member.api(member.gate), member.labels),
      unreadable: member.unreadable ? new KubeError('Forbidden', 'no') : undefined,
    }));
    const api = members[cluster].api(members[cluster].gate);
    const run = standInRun({ api, clock: hub.clock, clusters, hub: () => hub.api(hub.gate) });
    created ??= createSources(run.sweep, certificates);
    const here = { ...run, cluster: clusters.find(({ name }) => name === cluster)! };
    return created.content(trustBundles![0]!, here, { fresh });
  }
  return { ...members, hub, content, spec: certificates[0]! };
}

export function usable(content: Content) {
  if (!content.usable) throw new Error(content.problem.message);
  return content;
}

export function refusal(content: Content) {
  if (content.usable) throw new Error('it is usable');
  return `${content.problem.state} ${content.problem.reason}: ${content.problem.message}`;
}
