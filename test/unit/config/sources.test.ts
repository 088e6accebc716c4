import { expect, test } from 'vitest';
import { stringify } from 'yaml';
import { sourcesFor } from '../../../lib/inspect/discover/sources.js';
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

const argo = (provider: string, more = '') =>
  `clusters: [{argocd: {providers: [${provider}]}, ${more}}]`;
const profile = (provider: string) =>
  `clusters: [{clusterProfiles: {namespace: a, providers: [${provider}]}}]`;

test('discover prints each source so that it reads back the same', () => {
  const config = load(`
clusters:
  - secrets: {namespace: fleet}
    renew: {renewBefore: 7%, duration: 36h}
    allow: {commands: [a]}
  - clusterProfiles:
      namespace: fleet
      providers: [{name: a, servers: [b], execConfig: {command: ./c}}, {kubeconfig: d}]`);
  expect(load(stringify(sourcesFor(config, [], '/etc'))).clusters).toEqual(config.clusters);
});

test.each([
  ['clusters: [{argoCD: {}}]', /argoCD: unknown key; .*argocd/],
  ['clusters: [{argocd: {namespce: a}}]', /namespce: unknown key; .*namespace/],
  ['clusters: [{argocd: {}, allow: {eksRole: []}}]', /eksRole: unknown key; .*eksRoles/],
  ['clusters: [{labels: {a: b}}]', /:2:\d+: clusters\[0\]: names no source/],
  ['clusters: [{kubeconfig: a, argocd: {}}]', /argocd: cannot share an entry with kubeconfig/],
  ['clusters: [{argocd: {}, contexts: [a]}]', /contexts: is for kubeconfig and exec sources/],
  ['clusters: [{exec: {args: [a]}}]', /:2:\d+: clusters\[0\]\.exec\.command: /],
  ['clusters: [{exec: {command: a}, renew: {}}]', /renew: the command owns these credentials/],
  ['clusters: [{exec: {command: a, interval: 1s}}]', /exec\.interval: .*too short/],
  ['clusters: [{kubeconfig: a, allow: {}}]', /allow: is not needed/],
  ['clusters: [{clusterApi: {namespace: a}, allow: {hub: true}}]', /hub: is for argocd/],
  ['clusters: [{secrets: {}}]', /secrets.namespace: is required/],
  ['clusters: [{secrets: {namespace: a, selector: "a: b"}}]', /selector: .*not a label key/],
  ['clusters: [{argocd: {}, allow: {commands: true}}]', /commands: must be a list/],
  ['clusters: [{argocd: {}, allow: {eksRoles: [admin]}}]', /must be a role's ARN/],
  ['clusters: [{clusterProfiles: {namespace: a}}]', /providers: is required/],
  [profile('{servers: [a], execConfig: {command: b}}'), /providers\[0\].name: is required/],
  [profile('{name: a, kubeconfig: b}'), /name: is not used/],
  [argo('{execConfig: {command: b}}'), /servers: is required/],
  [argo('{servers: [a]}'), /give either execConfig or kubeconfig/],
  [argo('{servers: [a], exec: {}}'), /exec: unknown key; .*execConfig/],
  [argo('{servers: ["http://a"], kubeconfig: b, user: c}'), /must be HOST/],
  [argo('{servers: [a], execConfig: {command: b, args: [$(nme)]}}'), /did you mean "name"/],
  [argo('{kubeconfig: a}', 'allow: {commands: [b]}'), /commands: is not needed/],
  [argo('{kubeconfig: a}', 'renew: {}'), /renew: does not renew/],
  ['hub: {}', /hub: give either/],
  ['hub: {eks: {name: a, regoin: b}}', /regoin: unknown key; .*region/],
])('%s is refused with its place and cause', (text, message) => {
  expect(() => load(text)).toThrow(message);
});
