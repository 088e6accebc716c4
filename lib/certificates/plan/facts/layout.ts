import { type Bundle, type FoundBundle, readBundle } from '../../../pki/bundle.js';
import { readChain } from '../../../pki/certificate.js';
import { type KeyEncoding, PrivateKey } from '../../../pki/key.js';
import { CA_KEY, KNOWN_KEY_NAMES, STANDARD_KEY_NAMES } from '../../../servers/secret.js';
import type { CertificateSpec } from '../../spec.js';

/** How a Secret keeps its certificate: the type, and the names of the keys in its data. */
export interface Layout {
  readonly type: string;
  readonly cert: string;
  readonly key: string;
  readonly ca: string;
  /** Only where the Secret came with its CA's key. */
  readonly caKey?: string | undefined;
  readonly keyEncoding: KeyEncoding;
  /** Made by cert-controller, which may still be running and has demands of its own. */
  readonly certController: boolean;
}

export interface Contents {
  readonly layout: Layout;
  /** The leaf, then any intermediates. */
  readonly chain: Bundle;
  readonly chainIsWellFormed: boolean;
  readonly isEmpty: boolean;
  readonly key: PrivateKey | undefined;
  readonly caEntry: FoundBundle | undefined;
  readonly caKey: PrivateKey | undefined;
}

/** They come from the configuration, else the Secret, else the record's memory of the Secret. */
export function entryNames(
  data: Readonly<Record<string, string>>,
  spec: CertificateSpec,
  remembered: Layout | undefined,
): Pick<Layout, 'cert' | 'key' | 'ca'> {
  const candidates = remembered ? [remembered, ...KNOWN_KEY_NAMES] : KNOWN_KEY_NAMES;
  const found =
    candidates.find(({ cert }) => data[cert]) ??
    remembered ??
    candidates.find(({ cert, key, ca }) => cert in data || key in data || ca in data) ??
    STANDARD_KEY_NAMES;
  const { cert = found.cert, key = found.key, ca = found.ca } = spec.keys;
  return { cert, key, ca };
}

export function readContents(
  secret: { readonly type: string; readonly data: Readonly<Record<string, string>> } | undefined,
  spec: CertificateSpec,
  remembered: Layout | undefined,
): Contents {
  const data = secret?.data ?? {};
  const { cert, key, ca } = entryNames(data, spec, remembered);
  const standard = cert === STANDARD_KEY_NAMES.cert && key === STANDARD_KEY_NAMES.key;

  const privateKey = (name: string): PrivateKey | undefined =>
    data[name] ? new PrivateKey(data[name]) : undefined;
  const [leafKey, caKey] = [privateKey(key), privateKey(CA_KEY)];
  const served = readBundle(data[cert] ?? '');
  // A Secret that has lost its pair says nothing about how it used to be.
  const before = leafKey ? undefined : remembered;

  return {
    layout: {
      type: secret?.type ?? remembered?.type ?? (standard ? 'kubernetes.io/tls' : 'Opaque'),
      cert,
      key,
      ca,
      caKey: CA_KEY in data ? CA_KEY : before?.caKey,
      keyEncoding: leafKey?.encoding ?? before?.keyEncoding ?? 'pkcs8',
      certController: caKey ? standard && caKey.isPkcs1 : (before?.certController ?? false),
    },
    chain: readChain(served.text),
    chainIsWellFormed: served.wellFormed,
    isEmpty: served.text.trim() === '',
    key: leafKey,
    caEntry: data[ca] === undefined ? undefined : readBundle(data[ca]),
    caKey,
  };
}
