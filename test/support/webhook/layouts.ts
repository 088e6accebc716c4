import type { Pair, PairOptions } from '../pki.js';

/** How one tool fills a serving Secret. */
export interface Layout {
  readonly keys: { cert: string; key: string; ca: string; caKey?: string };
  readonly ca: PairOptions;
  readonly leaf: PairOptions;
}

const TLS_KEYS = { cert: 'tls.crt', key: 'tls.key', ca: 'ca.crt' };
const KNATIVE = { subject: 'O=knative.dev, CN=webhook', days: [-0.1, 7] } as const;
const CERTGEN = { encoding: 'sec1', days: [-1, 36500] } as const;

export const LAYOUTS = {
  'cert-controller': {
    keys: { ...TLS_KEYS, caKey: 'ca.key' },
    ca: { subject: 'O=shop, CN=shop-ca', names: ['shop-ca'], encoding: 'pkcs1', serial: '00' },
    leaf: { encoding: 'pkcs1', days: [-1, 3649] },
  },
  'kube-webhook-certgen': {
    keys: { cert: 'cert', key: 'key', ca: 'ca' },
    ca: { ...CERTGEN, subject: 'O=nil1' },
    leaf: { ...CERTGEN, subject: 'O=nil2' },
  },
  knative: {
    keys: { cert: 'server-cert.pem', key: 'server-key.pem', ca: 'ca-cert.pem' },
    ca: KNATIVE,
    leaf: KNATIVE,
  },
  volcano: { keys: TLS_KEYS, ca: { encoding: 'pkcs1' }, leaf: { encoding: 'pkcs1' } },
  /** The usual key names with P-256 keys, which are quick to make. */
  plain: { keys: TLS_KEYS, ca: {}, leaf: {} },
} satisfies Record<string, Layout>;

export function secretData({ keys }: Layout, ca: Pair, leaf: Pair): Record<string, string> {
  return {
    [keys.cert]: leaf.cert,
    [keys.key]: leaf.key,
    [keys.ca]: ca.cert,
    ...(keys.caKey && { [keys.caKey]: ca.key }),
  };
}
