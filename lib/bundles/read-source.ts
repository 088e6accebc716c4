// The sources that are PEM text somewhere.

import { rootCertificates } from 'node:tls';
import { ReconcileError } from '../job/failure.js';
import type { KubeApi } from '../kube/api.js';
import { CONFIG_MAPS } from '../kube/resources/core.js';
import { SECRETS } from '../kube/resources/secrets.js';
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
