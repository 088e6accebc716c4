// What to change, in the words of the configuration or of the tool that is in the way.

import { isIP } from 'node:net';
import { serviceHost } from '../../../kube/api.js';
import { listOf } from '../../../util/words.js';
import type { Conflict } from '../facts/conflict.js';
import { secretObject, type Situation } from '../situation.js';
import type { Caller } from '../snapshot.js';
import type { CertificateSpec } from '../../spec.js';

const WEBHOOKS = {
  group: 'admissionregistration.k8s.io',
  path: '.webhooks[]?.clientConfig.caBundle',
};
const BUNDLE_FIELDS: Readonly<Record<string, { group: string; path: string }>> = {
  ValidatingWebhookConfiguration: WEBHOOKS,
  MutatingWebhookConfiguration: WEBHOOKS,
  CustomResourceDefinition: {
    group: 'apiextensions.k8s.io',
    path: '.spec.conversion.webhook.clientConfig.caBundle',
  },
  APIService: { group: 'apiregistration.k8s.io', path: '.spec.caBundle' },
  Provider: { group: 'externaldata.gatekeeper.sh', path: '.spec.caBundle' },
};

/** For callers whose host a new leaf would lack. */
export function nameRemedy({ spec }: Situation, callers: readonly Caller[]): string {
  if (spec.found === 'object')
    return `Add ${listOf(callers.map(({ host }) => host))} to the Certificate`;
  const additions = callers.map(({ service, host }) =>
    service
      ? `${service.namespace}/${service.name} to service`
      : `${host} to ${isIP(host) ? 'ipAddresses' : 'dnsNames'}`,
  );
  return `Add ${listOf(additions)}`;
}

/** For callers whose caBundle the configuration does not have certrotor keep. */
export function trustRemedy({ spec, contents }: Situation, callers: readonly Caller[]): string {
  if (spec.found === 'object')
    return `Annotate it with cert-manager.io/inject-ca-from: ${spec.name}; or delete it, if it is left over`;
  const hosts = spec.services.map(serviceHost);
  const additions = callers.flatMap(({ service, host, object, webhook }) => {
    const isOther = service && !hosts.includes(host);
    const target = [object.replace(/^\w+/, (kind) => kind.toLowerCase()), webhook]
      .filter(Boolean)
      .join('/');
    return [
      ...(isOther ? [`${service.namespace}/${service.name} to service`] : []),
      ...(isOther && spec.targets.length === 0 ? [] : [`${target} to targets`]),
    ];
  });
  const firstList =
    spec.targets.length === 0 && additions.some((each) => each.endsWith(' to targets'));
  return `Add ${listOf(additions)}${firstList ? ', along with the other callers' : ''}; or copy ${contents.layout.ca} of ${secretObject(spec)} into its caBundle; or delete it, if it is left over`;
}

function forArgoCd({ object }: Conflict, { secret }: CertificateSpec): string {
  const [kind = '', name = ''] = object.split('/');
  const field = BUNDLE_FIELDS[kind];
  return [
    'Add this to the spec of the Argo CD Application:',
    '  ignoreDifferences:',
    ...(field
      ? [
          `    - {group: ${field.group}, kind: ${kind}, name: ${JSON.stringify(name)}, jqPathExpressions: ['${field.path}']}`,
        ]
      : Object.keys(BUNDLE_FIELDS)
          .slice(0, 2)
          .map(
            (webhooks) =>
              `    - {group: ${WEBHOOKS.group}, kind: ${webhooks}, jqPathExpressions: ['${WEBHOOKS.path}']}`,
          )),
    `    - {kind: Secret, namespace: "${secret.namespace}", name: "${secret.name}", jsonPointers: [/data]}`,
    '  syncPolicy:',
    '    syncOptions: [RespectIgnoreDifferences=true]',
  ].join('\n');
}

/** By the name of the field manager. */
const ADVICE: readonly {
  readonly writer: RegExp;
  advise(conflict: Conflict, spec: CertificateSpec): string;
}[] = [
  { writer: /^argocd/i, advise: forArgoCd },
  {
    writer: /^helm-controller/i,
    advise: () =>
      "Have the HelmRelease ignore caBundle and the Secret's data, under spec.driftDetection.ignore.",
  },
  {
    writer: /^(helm|kustomize-controller|kubectl|terraform)/i,
    advise: () =>
      "Take caBundle and the Secret's data out of the manifests or the chart that it applies.",
  },
  {
    writer: /cainjector|cert-manager/i,
    advise: () =>
      "Remove cert-manager's injection annotation and its Certificate, or set mode: monitor.",
  },
];
const FOR_ANY_OTHER =
  "If it is the product's own rotator, switch that off, or leave the certificate to it with mode: monitor.";

export function conflictRemedy(conflict: Conflict, spec: CertificateSpec): string {
  const { object, by, guessed } = conflict;
  const manager = `field manager ${JSON.stringify(by)}`;
  const writer = by === undefined || guessed ? 'Another writer' : `The ${manager}`;
  return [
    `${writer} keeps changing ${object} back. Trust is still repaired, but CA switches and restarts wait until it stops.`,
    ...(guessed
      ? [
          `It leaves no name, which the audit log has. It may be the ${manager}, which wrote the fields around it.`,
        ]
      : []),
    ADVICE.find((advice) => advice.writer.test(by ?? ''))?.advise(conflict, spec) ?? FOR_ANY_OTHER,
  ].join('\n');
}
