import { NO_NAMES } from '../pki/names.js';
import type { Selector } from '../util/selector.js';
import { DAY } from '../util/time.js';

/** What a SubjectAccessReview asks about the requester. */
export interface RequiredAccess {
  readonly verb: string;
  readonly group: string;
  readonly resource: string;
  readonly subresource?: string;
  readonly namespace?: string;
  readonly name?: string;
}

/** Globs, except that `ip` holds addresses and CIDR ranges. */
export type AllowedNames = Readonly<Record<'dns' | 'ip' | 'uri' | 'email', readonly string[]>>;

/** Which CertificateSigningRequests to approve. A request has to meet every part. */
export interface ApprovalRule {
  readonly name: string;
  readonly clusterSelector?: Selector;
  readonly signerName: string;
  /** Globs. Each list that is given has to match. Without any, `accessReview` decides. */
  readonly requester?: { readonly users?: readonly string[]; readonly groups?: readonly string[] };
  readonly subject: {
    /** A glob. */
    readonly commonName: string;
    /** The CN is also the requester's own user name. */
    readonly isRequester: boolean;
    /** Exactly these. */
    readonly organizations: readonly string[];
  };
  readonly sans: AllowedNames;
  /** The requester is a Node, and its addresses take the place of `sans`. */
  readonly readsNodes: boolean;
  readonly usages: readonly string[];
  readonly requiredUsages: readonly string[];
  /** In milliseconds. */
  readonly maxDuration: number;
  /** A request that states no duration gets the longest that its signer grants. */
  readonly allowUnstatedDuration: boolean;
  readonly accessReview?: RequiredAccess;
  /** Deny what this rule is about and no rule approves. */
  readonly deny: boolean;
}

export const MASTERS = 'system:masters';
export const NODE_USER = 'system:node:';
export const CA_USAGES: readonly string[] = ['cert sign', 'crl sign'];

/** The usages that become extended key usages. A certificate with none is good for them all. */
export const PURPOSES = [
  'server auth',
  'client auth',
  'code signing',
  'email protection',
  's/mime',
  'ipsec end system',
  'ipsec tunnel',
  'ipsec user',
  'timestamping',
  'microsoft sgc',
  'netscape sgc',
] as const;

export const KEY_USAGES = [
  'signing',
  'digital signature',
  'content commitment',
  'key encipherment',
  'key agreement',
  'data encipherment',
  'encipher only',
  'decipher only',
] as const;

export function hasPurpose(usages: readonly string[]): boolean {
  return PURPOSES.some((purpose) => usages.includes(purpose));
}

export const PRESET_NAMES = ['gardener-seed', 'kubelet-serving'] as const;

type Preset = Omit<ApprovalRule, 'name' | 'clusterSelector' | 'deny'>;

/** What kube-controller-manager grants by default. A kubelet states no duration. */
const A_YEAR = { maxDuration: 365 * DAY, allowUnstatedDuration: true };
const SEED_USAGES = ['key encipherment', 'digital signature', 'client auth'];

export const PRESETS: Readonly<Record<(typeof PRESET_NAMES)[number], Preset>> = {
  'gardener-seed': {
    ...A_YEAR,
    signerName: 'kubernetes.io/kube-apiserver-client',
    subject: {
      commonName: 'gardener.cloud:system:seed:*',
      isRequester: false,
      organizations: ['gardener.cloud:system:seeds'],
    },
    sans: NO_NAMES,
    readsNodes: false,
    usages: SEED_USAGES,
    requiredUsages: SEED_USAGES,
    accessReview: {
      verb: 'create',
      group: 'certificates.k8s.io',
      resource: 'certificatesigningrequests',
      subresource: 'seedclient',
    },
  },
  'kubelet-serving': {
    ...A_YEAR,
    signerName: 'kubernetes.io/kubelet-serving',
    requester: { users: [`${NODE_USER}*`], groups: ['system:nodes'] },
    subject: { commonName: `${NODE_USER}*`, isRequester: true, organizations: ['system:nodes'] },
    sans: NO_NAMES,
    readsNodes: true,
    // A kubelet asks for key encipherment only with an RSA key.
    usages: ['key encipherment', 'digital signature', 'server auth'],
    requiredUsages: ['digital signature', 'server auth'],
  },
};
