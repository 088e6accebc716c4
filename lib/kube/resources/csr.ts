import type {
  V1CertificateSigningRequest,
  V1CertificateSigningRequestCondition,
} from '@kubernetes/client-node';
import { z } from 'zod';
import type { KubeApi, ListOptions, Model, Resource } from '../api.js';
import { KubeError } from '../errors.js';
import { metadata } from './metadata.js';
import { MADE_BY_US, toBase64 } from './secrets.js';

const strings = z.array(z.string());
const condition = z.looseObject({
  type: z.string(),
  status: z.string().optional(),
  reason: z.string().optional(),
  message: z.string().optional(),
});
const fields = z.object({
  metadata: metadata.extend({ creationTimestamp: z.string().nullish() }),
  spec: z.object({
    request: z.string(),
    signerName: z.string().optional(),
    expirationSeconds: z.number().optional(),
    usages: strings.default([]),
    username: z.string().optional(),
    uid: z.string().optional(),
    groups: strings.default([]),
    extra: z.record(z.string(), strings).optional(),
  }),
  status: z
    .object({ conditions: z.array(condition).default([]), certificate: z.string().optional() })
    .prefault({}),
});
const everything = z.looseObject({ metadata: z.looseObject({}) });
export type Csr = z.infer<typeof fields>;

const served = (version: string): Resource<Csr> => ({
  kind: 'CertificateSigningRequest',
  apiVersion: `certificates.k8s.io/${version}`,
  plural: 'certificatesigningrequests',
  schema: fields,
});
export const CSRS = served('v1');
/** All that Kubernetes 1.18 serves. */
const BETA = served('v1beta1');

async function inEitherVersion<T>(request: (resource: Resource<Csr>) => Promise<T>): Promise<T> {
  try {
    return await request(CSRS);
  } catch (error) {
    if (error instanceof KubeError && error.code === 'NotFound') return request(BETA);
    throw error;
  }
}

export async function getCsr(api: KubeApi, name: string): Promise<Csr | undefined> {
  return (await api.get(CSRS, { name })) ?? api.get(BETA, { name });
}

export function listCsrs(api: KubeApi, options?: ListOptions): Promise<Csr[]> {
  return inEitherVersion((resource) => api.list(resource, options));
}

export interface NewCsr {
  readonly name: string;
  /** PKCS #10, in PEM. */
  readonly request: string;
  readonly signerName: string;
  readonly usages: readonly string[];
  /** In milliseconds. A signer may grant less. */
  readonly duration: number;
}

const LEAST_SECONDS = 600;

/** Fails with `Stale` if there is one of that name already. */
export function createCsr(
  api: KubeApi,
  { name, request, signerName, usages, duration }: NewCsr,
): Promise<Csr> {
  const expirationSeconds = Math.min(
    Math.max(Math.ceil(duration / 1000), LEAST_SECONDS),
    2 ** 31 - 1,
  );
  const csr = {
    metadata: { name, labels: MADE_BY_US },
    spec: { request: toBase64(request), signerName, usages, expirationSeconds },
  } satisfies Model<V1CertificateSigningRequest>;
  return inEitherVersion((resource) => api.create(resource, {}, csr));
}

/** The condition that settles it, if any. A request that was approved can still fail. */
export function decisionOf({ status }: Csr): z.infer<typeof condition> | undefined {
  const holding = status.conditions.filter((each) => each.status !== 'False');
  return ['Denied', 'Failed', 'Approved']
    .map((type) => holding.find((each) => each.type === type))
    .find(Boolean);
}

/** Approves or denies the request as it was read. */
export function decideCsr(
  api: KubeApi,
  { metadata: { name, resourceVersion }, status }: Csr,
  decision: {
    readonly type: 'Approved' | 'Denied';
    readonly reason: string;
    readonly message: string;
  },
): Promise<Csr> {
  const added = {
    ...decision,
    status: 'True',
  } satisfies Model<V1CertificateSigningRequestCondition>;
  const conditions = [...status.conditions, added];
  const at = { name, resourceVersion, subresource: 'approval' };
  return inEitherVersion(async (resource) => {
    if (resource === CSRS)
      return api.patch(CSRS, at, [{ op: 'add', path: '/status/conditions', value: conditions }]);
    // Kubernetes 1.18 takes no patch here, and a PUT would drop the metadata that `Csr` leaves out.
    const whole = await api.get({ ...BETA, schema: everything }, { name });
    if (!whole || !api.replace) throw new KubeError('NotFound', `the request ${name} is gone`);
    const decided = { ...whole, status: { conditions } };
    return api.replace(BETA, at, decided);
  });
}
