import { NO_NAMES } from '../pki/names.js';
import { DAY } from '../util/time.js';
import { type ApprovalRule, NODE_USER } from './rule.js';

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
