// Reading one source of a bundle: PEM text somewhere, or the CAs of a managed certificate.

import { rootCertificates } from 'node:tls';
import { readContents } from '../certificates/plan/facts/layout.js';
import { decodeRecord, recordLocation, recordObject } from '../certificates/record/format.js';
import { type RotationRecord, trust } from '../certificates/record/record.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { ReconcileError } from '../job/failure.js';
import type { KubeApi } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { CONFIG_MAPS, namespaceIsGone } from '../kube/resources/core.js';
import { SECRETS, secretText } from '../kube/resources/secrets.js';
import { type Bundle, union } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { elements } from '../pki/der.js';
import { UsageError } from '../util/errors.js';
import { decodeText, readTextFile } from '../util/text.js';
import { readPem } from './read-pem.js';
import type { Part } from './render.js';
import type { BundleSource } from './spec.js';

export type ObjectSource = Extract<BundleSource, { type: 'object' }>;

function partOf(text: string, place: string): Part {
  return { place, ...readPem(text, place) };
}

export function readInline(pem: string): Part {
  return partOf(pem, 'The inline source');
}

export async function readFile(path: string): Promise<Part> {
  const text = await readTextFile(path).catch((error: unknown) => {
    if (!(error instanceof UsageError)) throw error;
    throw new ReconcileError('SourceMissing', `certrotor ${error.message}.`);
  });
  return partOf(text, `The file ${path}`);
}

let roots: Part | undefined;

/** These are fixed when Node.js is built: neither the system's store nor the environment adds any. */
export function publicRoots(): Part {
  return (roots ??= partOf(rootCertificates.join('\n'), 'The list of public roots'));
}

export async function readObject(api: KubeApi, source: ObjectSource): Promise<Part> {
  const { kind, from, namespace, name, key } = source;
  const object = `${kind}/${namespace}/${name}${from === 'hub' ? ' in the hub' : ''}`;
  const values = await valuesOf(api, source);
  if (!values) throw new ReconcileError('SourceMissing', `${object} does not exist. Create it.`);
  const value = values.get(key);
  if (!value) throw new ReconcileError('SourceMissing', `${object} has no key ${key}. Add it.`);
  return partOf(decodeText(value), `The key ${key} of ${object}`);
}

async function valuesOf(
  api: KubeApi,
  { kind, namespace, name }: ObjectSource,
): Promise<Map<string, Buffer> | undefined> {
  const decode = (
    encoding: BufferEncoding,
    data: Readonly<Record<string, string | null>> = {},
  ): [string, Buffer][] =>
    Object.entries(data).map(([key, value]) => [key, Buffer.from(value ?? '', encoding)]);

  if (kind === 'Secret') {
    const secret = await api.get(SECRETS, { namespace, name });
    return secret && new Map(decode('base64', secret.data));
  }
  // kubectl puts a file that is not UTF-8 into binaryData.
  const map = await api.get(CONFIG_MAPS, { namespace, name });
  return map && new Map([...decode('utf8', map.data), ...decode('base64', map.binaryData)]);
}

export interface ManagedCas extends Part {
  /** The one that will sign once any rotation under way is over, where a record tells. */
  readonly newest?: string | undefined;
}

/** One certificate's CAs in one cluster. None where the product is not installed. */
export async function readManagedCas(
  api: KubeApi,
  cluster: string,
  spec: CertificateSpec,
): Promise<ManagedCas> {
  const place = `The certificate ${spec.name} in ${cluster}`;
  try {
    const record = await readRecord(api, cluster, spec);
    const recorded = record ? trust(record) : [];
    // Nothing keeps the record of a monitored certificate up to date.
    if (recorded.length === 0 || spec.mode === 'monitor')
      return { place, certificates: union(await readCaEntry(api, cluster, spec), recorded) };
    const newest = (record?.staged ?? record?.signer)?.certificate.fingerprint;
    return { place, certificates: recorded, newest };
  } catch (error) {
    // Without the namespace, its Role is missing too.
    const mayBeGone =
      (error instanceof KubeError && error.code === 'Forbidden') ||
      (error instanceof ReconcileError && error.reason === 'SourceMissing');
    if (mayBeGone && (await namespaceIsGone(api, spec.secret.namespace)))
      return { place, certificates: [] };
    const badRecord =
      error instanceof ReconcileError &&
      ['RecordTooNew', 'RecordUnreadable'].includes(error.reason);
    throw badRecord ? new ReconcileError('SourceCorrupt', error.message) : error;
  }
}

async function readRecord(
  api: KubeApi,
  cluster: string,
  spec: CertificateSpec,
): Promise<RotationRecord | undefined> {
  const object = `${recordObject(spec)} in ${cluster}`;
  const secret = await api.get(SECRETS, recordLocation(spec));
  const record = secret && decodeRecord(secretText(secret), object);
  if (!record || trust(record).every(standsAlone)) return record;
  throw new ReconcileError(
    'SourceCorrupt',
    `${object} has a CA with other data after it. Restore the record, or delete it.`,
  );
}

/** A parser overlooks what follows a certificate, which could be a key. */
function standsAlone({ der }: Certificate): boolean {
  return elements(der).length === 1;
}

async function readCaEntry(api: KubeApi, cluster: string, spec: CertificateSpec): Promise<Bundle> {
  const object = `Secret/${spec.secret.namespace}/${spec.secret.name} in ${cluster}`;
  const secret = await api.get(SECRETS, spec.secret);
  const serving = secret && { type: secret.type, data: secretText(secret) };
  const { layout, caEntry } = readContents(serving, spec, undefined);
  if (caEntry?.text.trim()) {
    const { certificates, warnings } = readPem(caEntry.text, `The key ${layout.ca} of ${object}`);
    // Its server may depend on the very CA that would be left out.
    if (warnings[0]) throw new ReconcileError('SourceCorrupt', warnings[0]);
    return certificates;
  }
  throw new ReconcileError(
    'SourceMissing',
    `${object} ${secret ? `has nothing under ${layout.ca}` : 'does not exist'}, so the CA of ${spec.name} is unknown. Reconcile it there.`,
  );
}
