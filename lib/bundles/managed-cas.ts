import { decodeRecord, recordLocation, recordObject } from '../certificates/record/format.js';
import { readContents } from '../certificates/plan/facts/layout.js';
import { type RotationRecord, trust } from '../certificates/record/record.js';
import type { CertificateSpec } from '../certificates/spec.js';
import { ReconcileError } from '../job/failure.js';
import type { KubeApi } from '../kube/api.js';
import { KubeError } from '../kube/errors.js';
import { namespaceIsGone } from '../kube/resources/core.js';
import { SECRETS, secretText } from '../kube/resources/secrets.js';
import { type Bundle, union } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import { elements } from '../pki/der.js';
import { readPem } from './read-pem.js';
import type { Part } from './render.js';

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
