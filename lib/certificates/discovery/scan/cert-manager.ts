// What cert-manager says of a certificate. A user who may not read Secrets often may read this.

import { z } from 'zod';
import type { KubeApi, NamespacedName, Resource } from '../../../kube/api.js';
import { KubeError, requestFailure } from '../../../kube/errors.js';
import { idOf } from '../../../servers/server.js';
import { conditions } from './details.js';
import type { Marked, NamedCertificate } from './observation.js';

const time = z.iso
  .datetime({ offset: true })
  .transform((text) => Date.parse(text))
  .optional();
const schema = z.object({
  status: z.object({ notBefore: time, notAfter: time, renewalTime: time, conditions }).optional(),
});

const CERTIFICATES: Resource<z.infer<typeof schema>> = {
  kind: 'Certificate',
  apiVersion: 'cert-manager.io/v1',
  plural: 'certificates',
  schema,
};

function namedBy({ metadata: { namespace, annotations = {} } }: Marked): NamespacedName[] {
  const issued = annotations['cert-manager.io/certificate-name'];
  const id = issued
    ? `${namespace ?? ''}/${issued}`
    : annotations['cert-manager.io/inject-ca-from'];
  const [, space, name] = /^([a-z\d-]{1,63})\/([a-z\d.-]{1,253})$/.exec(id ?? '') ?? [];
  return space && name ? [{ namespace: space, name }] : [];
}

export async function readCertificate(
  api: KubeApi,
  objects: readonly Marked[],
): Promise<NamedCertificate | undefined> {
  const [at] = objects.flatMap(namedBy);
  if (!at) return undefined;
  const id = idOf(at);
  const found = await api.get(CERTIFICATES, at).catch(requestFailure);
  if (!found || found instanceof KubeError) return { id, kind: found ? 'unread' : 'absent' };
  const { notBefore, notAfter, renewalTime, conditions = [] } = found.status ?? {};
  const isFailing = conditions.some(
    ({ type, status }) => ['Ready', 'Issuing'].includes(type) && status === 'False',
  );
  return { id, kind: 'found', notBefore, notAfter, renewalTime, isFailing };
}
