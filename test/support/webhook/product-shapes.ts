// Stand-ins for how products keep their certificates. None of the products runs.

import { type Layout, LAYOUTS, secretData } from './layouts.js';
import type { Maker } from './product.js';
import { makeCa, makeLeaf, makeSelfSigned, type Pair, type PairOptions } from '../pki.js';

/** Far enough through its life that certrotor would renew it. */
export const DUE: PairOptions = { days: [-300, 65] };
const TLS = { cert: 'tls.crt', key: 'tls.key' };

export const tlsData = ({ cert, key }: Pair) => ({ 'tls.crt': cert, 'tls.key': key });

/** One mounted Secret with a CA entry, which is also the caBundle. */
export function mounted(layout: Layout = LAYOUTS.plain, secret = 'certs'): Maker {
  return async (host) => {
    const ca = await makeCa(layout.ca);
    const leaf = await makeLeaf(ca, { ...layout.leaf, names: [host] });
    return {
      secrets: { [secret]: { data: secretData(layout, ca, leaf) } },
      mounts: [{ secretName: secret }],
      serves: { secret, ...layout.keys },
      caBundle: ca.cert,
    };
  };
}

/** `ca.crt` is the same self-signed certificate as `tls.crt`. */
export function kubebuilder({
  isCa = false,
  ...options
}: PairOptions & { isCa?: boolean } = {}): Maker {
  return async (host) => {
    const pair = await makeSelfSigned({ ...options, names: [host] }, { isCa });
    const secret = 'webhook-server-cert';
    return {
      secrets: { [secret]: { data: { ...tlsData(pair), 'ca.crt': pair.cert } } },
      mounts: [{ secretName: secret }],
      serves: { secret, ...TLS },
      caBundle: pair.cert,
    };
  };
}

/** An unmounted pair that is due, with its CA and key in a second Secret. Rancher has no labels. */
export function kyverno({ labelled = true } = {}): Maker {
  return async (host) => {
    const ca = await makeCa({ subject: 'CN=*.kyverno.svc' });
    const leaf = await makeLeaf(ca, { ...DUE, names: [host] });
    const marked = (label: string) => (labelled ? { labels: { [label]: 'kyverno' } } : {});
    const metadata = marked('cert.kyverno.io/managed-by');
    return {
      secrets: {
        'kyverno-tls-ca': { data: tlsData(ca), metadata },
        'kyverno-tls-pair': { data: tlsData(leaf), metadata },
      },
      mounts: [],
      serves: { secret: 'kyverno-tls-pair', ...TLS },
      caBundle: ca.cert,
      targetMetadata: marked('webhook.kyverno.io/managed-by'),
    };
  };
}

/** The mesh's CA has the Service's name, and signs a leaf that is in no Secret. */
export function istio({ intermediate = true, keys = ['ca-cert.pem', 'ca-key.pem'] } = {}): Maker {
  return async (host) => {
    const root = intermediate ? await makeCa({ subject: 'O=Istio, CN=Root CA' }) : undefined;
    const ca = await makeCa({ ...DUE, subject: 'O=Istio, CN=Mesh CA', names: [host] }, root);
    const leaf = await makeLeaf(ca, { names: [host], days: [-1, 30] });
    const [cert = '', key = ''] = keys;
    const data = {
      [cert]: ca.cert,
      [key]: ca.key,
      'root-cert.pem': (root ?? ca).cert,
      'cert-chain.pem': ca.cert + (root?.cert ?? ''),
    };
    return {
      secrets: { cacerts: { data } },
      mounts: [{ secretName: 'cacerts', optional: true }],
      serves: { cert: leaf.cert + ca.cert, key: leaf.key },
      caBundle: (root ?? ca).cert,
    };
  };
}

/** A mounted pair that is due, and whose leaf is itself the caBundle. */
export const leafInBundle: Maker = async (host) => {
  const leaf = await makeLeaf(await makeCa(), { ...DUE, names: [host] });
  return {
    secrets: { certs: { data: tlsData(leaf) } },
    mounts: [{ secretName: 'certs', optional: true }],
    serves: { secret: 'certs', ...TLS },
    caBundle: leaf.cert,
  };
};
