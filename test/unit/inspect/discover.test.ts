import fc from 'fast-check';
import { expect, test } from 'vitest';
import { awaitedKeys } from '../../../lib/servers/secret.js';
import { type Member, merge } from '../../../lib/inspect/discover/merge.js';
import { printConfiguration } from '../../../lib/inspect/discover/print.js';
import { sourcesFor } from '../../../lib/inspect/discover/sources.js';
import { parseConfig } from '../../../lib/config/load.js';
import { matchesSelector } from '../../../lib/util/selector.js';

function member(name: string, secrets: string[], more: Partial<Member> = {}, text = ''): Member {
  const findings = secrets.map((secret) => ({
    settings: { secret, service: secret.replace(/\/.*/, '/hook') },
    notes: [text],
  }));
  return { name, labels: {}, survey: { findings, open: [text], failures: [text] }, ...more };
}

test('whatever clusters say, each gets exactly the certificates that were found in it', () => {
  const text = fc.string({
    unit: fc.constantFrom(...'a-:#"\' \n\r\u0085\u2028\x1b'),
    minLength: 1,
  });
  const secrets = fc.uniqueArray(fc.constantFrom('a/x', 'a/y', 'a-system/x', 'b/x'), {
    selector: (secret) => secret.split('/')[0],
    minLength: 1,
  });
  const fleets = fc.uniqueArray(fc.tuple(text, secrets, text), {
    selector: ([name]) => name,
    minLength: 1,
  });
  const property = fc.property(fleets, (fleet) => {
    const members = fleet.map(([name, own, said]) =>
      member(name, own, { file: { path: '/k', context: name } }, said),
    );
    const merged = merge(members);
    expect(merge(members.toReversed())).toMatchObject({ members: merged.members });
    const sources = sourcesFor({ clusters: [] }, merged.members, '/');
    const config = parseConfig(printConfiguration(merged, sources, []), '/certrotor.yaml');
    for (const [name, own] of fleet) {
      const source = config.clusters?.find((s) => 'contexts' in s && s.contexts.includes(name));
      const given = config.certificates
        .filter(({ clusterSelector }) => source && matchesSelector(clusterSelector, source.labels))
        .map(({ secret }) => `${secret.namespace}/${secret.name}`);
      expect(given.sort()).toEqual(own.toSorted());
    }
  });
  fc.assert(property, { seed: 5, numRuns: 40 });
});

function sourcesOfFolder(lacking: Member['survey']): object {
  const names = Array.from({ length: 200 }, (_, index) => `prod-${index}`);
  const listed = names.map((name) => {
    const store = { kind: 'file', path: `/fleet/clusters/${name}.yaml`, context: name } as const;
    return { name, origin: 0, store };
  });
  const { members } = merge(
    listed.map(({ name, store: file }, index) =>
      member(name, ['a/x'], { file, ...(index === 7 && lacking && { survey: lacking }) }),
    ),
  );
  const source = { type: 'kubeconfig', path: '/fleet/clusters', contexts: [], labels: {} } as const;
  return sourcesFor({ clusters: [source] }, members, '/fleet', listed);
}

test('a folder of 200 kubeconfigs is printed as the folder, even where a product is not everywhere', () => {
  for (const survey of [undefined, { findings: [], open: [], failures: [], namespaces: [] }])
    expect(sourcesOfFolder(survey)).toEqual({ clusters: [{ kubeconfig: './clusters' }] });
});

test('where only a label keeps a certificate from a cluster, the folder is split by contexts', () => {
  const contexts = expect.not.arrayContaining(['prod-7']);
  expect(sourcesOfFolder({ findings: [], open: [], failures: ['no answer'] })).toEqual({
    clusters: [
      { kubeconfig: './clusters', contexts, labels: { 'certrotor/group': 'prod-0' } },
      {
        kubeconfig: './clusters/prod-7.yaml',
        contexts: ['prod-7'],
        labels: { 'certrotor/group': 'prod-7' },
      },
    ],
  });
});

test("a hub's clusters are told apart by their own labels, or the certificate is left out", () => {
  const proposal = (env: string) =>
    merge([
      member('one', ['a/x'], { labels: { env: 'prod' } }),
      member('two', [], { labels: { env } }),
    ]).proposals[0];
  expect(proposal('dev')?.entry.clusterSelector).toBe('env in (prod)');
  expect(proposal('prod')?.withheld).toContain('no label');
});

test('an entry that the configuration would refuse becomes a comment beside the others', () => {
  const odd = { secret: 'a/x', service: 'a/hook', keys: { cert: 'ca.crt', ca: undefined } };
  const findings = [odd, { secret: 'b/x', service: 'b/hook' }].map((settings) => ({
    settings,
    notes: [],
  }));
  const merged = merge([member('one', [], { survey: { findings, open: [], failures: [] } })]);
  const text = printConfiguration(merged, {}, []);
  expect(text).toContain('# Left out: keys.cert and keys.ca would both be "ca.crt"');
  expect(parseConfig(text, '/certrotor.yaml').certificates).toMatchObject([
    { name: 'b', createSecret: 'whenInstalled' },
  ]);
});

test('an empty Secret takes its key names from the mount, and has to look meant for TLS', () => {
  const mount = { secret: 'db', mountPath: '/etc/db', items: [], optional: false, frozen: false };
  const items = [
    { key: 'public', path: 'tls.crt' },
    { key: 'private', path: 'tls.key' },
  ];
  expect(awaitedKeys({}, [{ ...mount, items }])).toEqual({ cert: 'public', key: 'private' });
  expect(awaitedKeys({}, [mount])).toBeUndefined();
  expect(awaitedKeys({}, [{ ...mount, mountPath: '/etc/client-certs' }])).toBeUndefined();
});

test('the sources of a hub are printed so that they load as they were', () => {
  const execConfig = { command: './login', args: ['$(name)'], env: [{ name: 'A', value: 'b' }] };
  const providers = [{ servers: ['*.k8s.example'], execConfig }, { kubeconfig: './own' }];
  const clusters = [
    { argocd: { providers }, allow: { hub: true } },
    { clusterProfiles: { namespace: 'fleet', providers: [{ ...providers[0], name: 'sso' }] } },
    { secrets: { namespace: 'fleet' }, allow: { gkeServers: ['10.0.0.*'] }, renew: {} },
    { exec: { command: './list', args: ['--all'], interval: '1h' }, contexts: ['prod-*'] },
  ];
  const load = (file: object) => parseConfig(JSON.stringify(file), '/etc/certrotor.yaml');
  const config = load({ clusters });
  expect(load(sourcesFor(config, [], '/etc')).clusters).toEqual(config.clusters);
});
