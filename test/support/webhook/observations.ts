// What scan would have read of a cluster, made without one.

import type { Observation } from '../../../lib/certificates/apply/observe.js';
import { judgeObserved } from '../../../lib/certificates/discovery/scan/judge.js';
import { serversOf } from '../../../lib/certificates/served.js';
import type { Facts } from '../../../lib/certificates/sources/discovered/decision.js';
import type { ScanResult } from '../../../lib/inspect/scan.js';
import type { Setting } from '../../../lib/kube/auth/providers/aks/login.js';
import type { Metadata } from '../../../lib/kube/resources/metadata.js';
import { readCertificates } from '../../../lib/pki/certificate.js';
import { callersIn } from '../../../lib/servers/inventory.js';
import { type CaBundleField, type TargetKind, targetObject } from '../../../lib/servers/kinds.js';
import { encode } from '../cluster/client.js';
import { DAY, makeCa, makeLeaf, type PairOptions } from '../pki.js';

export const HOST = 'hook.shop.svc';
export const SERVICE = { namespace: 'shop', name: 'hook' };

/** `pem` is the caBundle. Without a URL it calls `SERVICE`. */
export type Entry = Partial<CaBundleField> & { readonly pem?: string; readonly kind?: TargetKind };

const metadataOf = (name: string, more?: Partial<Metadata>) => ({
  name,
  resourceVersion: '1',
  ...more,
});

/** Each entry is an object of its own, named `c0`, `c1` and so on. */
export function serversCalledBy(...entries: Entry[]) {
  const objects = entries.map(
    ({ pem = '', kind = 'ValidatingWebhookConfiguration', ...field }, n) => {
      const service = field.url ? undefined : SERVICE;
      const fields = [{ path: '', service, caBundle: encode(pem), ...field }];
      return [`c${n}`, targetObject(kind, metadataOf(`c${n}`), fields)] as const;
    },
  );
  return serversOf(callersIn({ objects: new Map(objects) }));
}

export interface Sketch {
  readonly ca?: PairOptions;
  readonly leaf?: PairOptions;
  readonly entry?: Entry;
  readonly target?: Partial<Metadata>;
  /** `false`: it may not be read. */
  readonly secret?: Partial<Metadata> | false;
  readonly facts?: Partial<Facts>;
  readonly more?: Partial<Observation>;
}

const FACTS: Facts = {
  ...{ mount: 'required', content: 'named', trust: 'trusted', caKey: { at: 'nowhere' } },
  ...{ calledCa: false, maySign: false, combined: false, isOurs: false, pinned: false },
  ...{ trustsCaEntry: true, knownMaker: false },
};

/** One fail-closed webhook for pods, and its Secret. */
export async function observed(sketch: Sketch = {}): Promise<Observation> {
  const ca = await makeCa(sketch.ca);
  const chain = readCertificates((await makeLeaf(ca, { names: [HOST], ...sketch.leaf })).cert);
  const { webhook = 'pods' } = sketch.entry ?? {};
  const [server] = serversCalledBy({ pem: ca.cert, webhook, ...sketch.entry });
  const rules = [{ operations: ['CREATE'], apiGroups: [''], resources: ['pods'] }];
  const webhooks = [{ name: webhook, failsClosed: true, rules, isNarrowed: false }];
  const metadata = metadataOf('c0', sketch.target);
  const details = new Map([['validatingwebhookconfiguration/c0', { metadata, webhooks }]]);
  const known = { server, details, answers: [], unseen: [] };
  if (sketch.secret === false)
    return { ...known, sight: { kind: 'unseen', why: 'it is forbidden' }, ...sketch.more };
  return {
    ...known,
    sight: { kind: 'seen', chain, where: 'in the Secret shop/tls' },
    secret: {
      id: 'shop/tls',
      metadata: metadataOf('tls', sketch.secret),
      chain,
      facts: { ...FACTS, ...sketch.facts },
      hasRecord: false,
      hasItsKey: true,
    },
    ...sketch.more,
  };
}

export async function scanned(sketch: Sketch = {}, setting: Partial<Setting> = {}) {
  const usual: Setting = { now: Date.now(), within: 30 * DAY, absent: new Set(), isComplete: true };
  const judged = judgeObserved(await observed(sketch), { ...usual, ...setting });
  const { notBefore, notAfter } = judged.server.first ?? {};
  const about = { cluster: 'prod', kind: 'Certificate', name: 'shop/hook', actions: [] } as const;
  return { ...about, ...judged, notBefore, notAfter } satisfies ScanResult;
}
