import type { Conflict } from './conflict.js';
import type { Policy } from './policy.js';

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

export function conflictRemedy({ object, by }: Conflict, { secret }: Policy): string {
  const [kind = '', name = ''] = object.split('/');
  const field = BUNDLE_FIELDS[kind];
  const writer = by === undefined ? 'Another writer' : `The field manager ${JSON.stringify(by)}`;
  return [
    `${writer} keeps changing ${object} back. Trust is still repaired, but CA switches and restarts wait until it stops.`,
    'If it is Argo CD, add this to the spec of the Application:',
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
