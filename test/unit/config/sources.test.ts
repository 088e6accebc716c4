import { expect, test } from 'vitest';
import { parseConfig } from '../../../lib/config/load.js';

const load = (text: string) => parseConfig(`certificates: []\n${text}`, '/etc/certrotor.yaml');

test('sources get their defaults, and paths start beside the file', () => {
  const config = load(`
hub: {kubeconfig: ./hub}
clusters:
  - secrets: {namespace: fleet}
    allow: {files: [tokens/*], commands: [gcloud, ./login]}
  - argocd: {}
    labels: {env: prod}`);
  expect(config).toMatchObject({
    hub: { type: 'kubeconfig', path: '/etc/hub' },
    clusters: [
      {
        selector: 'certrotor/cluster',
        allow: { files: ['/etc/tokens/*'], commands: ['gcloud', '/etc/login'] },
      },
      { type: 'argocd', namespace: 'argocd', labels: { env: 'prod' }, allow: { hub: false } },
    ],
  });
});

test.each([
  ['clusters: [{argoCD: {}}]', /argoCD: unknown key; .*argocd/],
  ['clusters: [{argocd: {namespce: a}}]', /namespce: unknown key; .*namespace/],
  ['clusters: [{argocd: {}, allow: {eksRole: []}}]', /eksRole: unknown key; .*eksRoles/],
  ['clusters: [{labels: {a: b}}]', /:2:\d+: clusters\[0\]: names no source/],
  ['clusters: [{kubeconfig: a, argocd: {}}]', /argocd: cannot share an entry with kubeconfig/],
  ['clusters: [{argocd: {}, contexts: [a]}]', /contexts: is for kubeconfig sources/],
  ['clusters: [{kubeconfig: a, allow: {}}]', /allow: is not needed/],
  ['clusters: [{clusterApi: {namespace: a}, allow: {hub: true}}]', /hub: is for argocd/],
  ['clusters: [{secrets: {}}]', /secrets.namespace: is required/],
  ['clusters: [{secrets: {namespace: a, selector: "a: b"}}]', /selector: .*not a label key/],
  ['clusters: [{argocd: {}, allow: {commands: true}}]', /commands: must be a list/],
  ['clusters: [{argocd: {}, allow: {eksRoles: [admin]}}]', /must be a role's ARN/],
  ['hub: {}', /hub: give either/],
  ['hub: {eks: {name: a, regoin: b}}', /regoin: unknown key; .*region/],
])('%s is refused with its place and cause', (text, message) => {
  expect(() => load(text)).toThrow(message);
});
