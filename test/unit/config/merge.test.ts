import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import type { ProposedSettings } from '../../../lib/inspect/discover/proposal.js';
import { withCertificates } from '../../../lib/inspect/discover/append.js';
import { type Member, merge } from '../../../lib/inspect/discover/merge.js';
import { parseConfig } from '../../../lib/config/load.js';
import { settingsSchema } from '../../../lib/config/schema.js';
import { decodeText } from '../../../lib/util/text.js';

const SHOP = { secret: 'shop/tls', service: 'shop/hook' };
const member = (name: string, labels = {}, found: ProposedSettings[] = [SHOP]): Member => ({
  name,
  labels,
  survey: { findings: found.map((settings) => ({ settings, notes: [] })), open: [], failures: [] },
});

describe('what is added', () => {
  function proposed(file: { defaults?: object; certificates?: object[] }, ...members: Member[]) {
    const { certificates } = parseConfig(JSON.stringify(file), 'f', { mayLackWork: true });
    const defaults = settingsSchema.parse(file.defaults ?? {});
    return merge(members, { certificates, defaults }).proposals;
  }

  it.each([{ service: 'shop/other' }, { secret: 'shop/other' }])(
    'is nothing where an entry has the Secret or the Service, and %j',
    (other) => {
      expect(proposed({ certificates: [{ name: 'a', ...SHOP, ...other }] }, member('a'))).toEqual(
        [],
      );
    },
  );

  it.each([
    [{ area: 'us', env: 'dev' }, 'env in (dev)'],
    [{}, 'env notin (prod)'],
  ])(
    'for an uncovered cluster with %j has a new name, and excludes the old entry',
    (labels, clusterSelector) => {
      const old = { name: 'shop', ...SHOP, clusterSelector: 'env=prod' };
      const fleet = [member('a', { area: 'eu', env: 'prod' }), member('b', labels)];
      const [added] = proposed({ certificates: [old] }, ...fleet);
      expect(added).toMatchObject({
        entry: { name: 'shop.tls', clusterSelector },
        clusters: ['b'],
      });
      expect(added?.withheld).toBeUndefined();
      expect(proposed({ certificates: [old, { ...added?.entry }] }, ...fleet)).toEqual([]);
    },
  );

  it('is nothing that discovery excludes', () => {
    const existing = { certificates: [], defaults: {}, excluded: ['shop/*'] };
    expect(merge([member('a')], existing).proposals).toEqual([]);
    expect(merge([member('a')], { ...existing, excluded: ['cart/*'] }).proposals).toHaveLength(1);
  });

  it('has a name of its own at each stage of a rollout', () => {
    const stages = ['a', 'b', 'c', 'd', 'e'];
    const certificates: object[] = [];
    for (const reached of stages) {
      const fleet = stages.map((stage) => member(stage, { stage }, stage <= reached ? [SHOP] : []));
      const proposals = proposed({ certificates }, ...fleet);
      expect(proposals.map(({ clusters, withheld }) => withheld ?? clusters)).toEqual([[reached]]);
      certificates.push(...proposals.map(({ entry }) => entry));
    }
  });

  it('is withheld if it would reach a cluster that nobody looked at', () => {
    expect(proposed({}, member('a'), { name: 'b', labels: {} })[0]?.withheld).toContain('no label');
  });

  it("takes the file's policy from defaults, and nothing that describes another product", () => {
    const defaults = {
      mode: 'monitor',
      duration: '1d',
      takeOver: true,
      issuer: { caSecret: 'pki/ca' },
      clusterSelector: 'env=prod',
      restart: ['deployment/old'],
      targets: ['crd/old.example.com'],
      dnsNames: ['old.example.com'],
    };
    const proposals = proposed({ defaults }, member('a'));
    const text = withCertificates(
      Buffer.from(`defaults: ${JSON.stringify(defaults)}`),
      'f',
      proposals,
    ).toString();
    expect(parseConfig(text, 'f').certificates).toMatchObject([
      {
        mode: 'monitor',
        duration: 86_400_000,
        takeOver: false,
        issuer: undefined,
        clusterSelector: [],
        restart: [],
        targets: [],
        dnsNames: [],
      },
    ]);
    expect(text).toContain('only monitored until you add mode: manage');
  });

  it('is withheld if defaults would name the entries of its Secret', () => {
    const [proposal] = proposed({ defaults: { keys: { cert: 'old.pem' } } }, member('a'));
    expect(proposal?.withheld).toContain('defaults.keys');
  });
});

describe('the text', () => {
  const { proposals } = merge([member('a')]);
  const OLD = '{name: old, secret: old/tls, service: old/hook}';
  const JSON_ENTRY = '{"name":"shop","secret":"shop/tls","service":"shop/hook"}';
  const block = (indent: number) =>
    ['# Found in a.', '- name: shop', '  secret: shop/tls', '  service: shop/hook']
      .map((line) => `\n${' '.repeat(indent)}${line}`)
      .join('');

  /** What is added stands between « and », and what is taken away between ‹ and ›. */
  const FILES = {
    'comments and anchors': `# Top\ndefaults: &d {duration:   90d}\ncertificates:  # ours\n  - <<: *d\n    name: 'old'\n    secret: old/tls\n\n# Odd\n    service: old/hook # why\n    # mode: monitor«${block(2)}»\n\n# Next\nconcurrency: 4\n`,
    'no final newline': `certificates:\n  - ${OLD}«${block(2)}»`,
    'dashes at the margin': `certificates:\n- ${OLD}\n- {name: b, secret: b/b, service: b/b}«${block(0)}»\nconcurrency: 4\n`,
    'an anchored list, four spaces': `certificates: &all\n    -   ${OLD}«${block(4)}»\n`,
    'a margin': `  concurrency: 4\n  certificates:\n    - ${OLD}«${block(4)}»\n  kind: Fleet\n`,
    'document markers': `---\ncertificates:\n  - ${OLD}«${block(2)}»\n...\n`,
    'an empty key': `certificates: # none«${block(2)}»\n  # - name: example\nconcurrency: 4\n`,
    'only the key': `certificates:«${block(2)}»`,
    'an empty list': `certificates:‹ []› # none«${block(2)}»\n`,
    'an empty list with a space': `certificates:‹ [ ]›«${block(2)}»\n`,
    'a null': `certificates:‹ ~›«${block(2)}»\nconcurrency: 4\n`,
    'no key': `clusters:\n- kubeconfig: k\n  # labels: {}«\ncertificates:${block(0)}»\n# End\n---\n`,
    'no key, after a flow list': `clusters: [\n  {kubeconfig: k}\n]«\ncertificates:${block(2)}»\n`,
    'no key, after a block of text': `requestTimeout: |-\n  5s«\ncertificates:${block(2)}»\n`,
    'a flow list': `certificates: [${OLD}«, ${JSON_ENTRY}»] # ours\n`,
    'a flow list with a last comma': `certificates: [\n  ${OLD}«,\n  ${JSON_ENTRY}»,\n]\n`,
    'a flow list with a comment': `certificates: [\n  ${OLD}«,» # old«\n  ${JSON_ENTRY}»\n]\n`,
    'JSON with an empty list': `{"certificates": [«${JSON_ENTRY}»]}`,
    'JSON with a null': `{"certificates": ‹null›«[${JSON_ENTRY}]»}`,
    'JSON with no key': `{\n\t"concurrency": 4«,\n\t"certificates": [${JSON_ENTRY}]»\n}\n`,
  };
  const FORMS: Record<string, (text: string) => Buffer> = {
    'UTF-8': (text) => Buffer.from(text),
    'CRLF and a BOM': (text) => Buffer.from(`\uFEFF${text.replaceAll('\n', '\r\n')}`),
    CR: (text) => Buffer.from(text.replaceAll('\n', '\r')),
    'UTF-16': (text) => Buffer.from(`\uFEFF${text}`, 'utf16le'),
    'Latin-1': (text) => Buffer.from(`# café\n${text}`, 'latin1'),
  };

  describe.each(Object.entries(FORMS))('in %s', (_, saved) => {
    // One line does not show how its editor ends lines.
    const lead = (text: string) =>
      text.replace(/«.*?»/gs, '').includes('\n') ? text : `\n${text}`;
    it.each(Object.entries(FILES))('keeps every other byte of a file with %s', (_, marked) => {
      const before = saved(lead(marked).replace(/«.*?»|[‹›]/gs, ''));
      const after = saved(lead(marked).replace(/‹.*?›|[«»]/gs, ''));
      expect(withCertificates(before, 'f', proposals).toString('latin1')).toBe(
        after.toString('latin1'),
      );
    });
  });

  it("lets no character of a cluster's name become a line break in a Latin-1 file", () => {
    const odd = merge([member('a\u010aconcurrency: 1')]).proposals;
    const merged = withCertificates(Buffer.from('# é\ncertificates:\n', 'latin1'), 'f', odd);
    expect(Object.keys(parse(decodeText(merged)))).toEqual(['certificates']);
  });

  it.each([
    ['the list is an alias', 'trustBundles: &none []\ncertificates: *none\n'],
    ['the list has an alias', 'certificates: &none []\ntrustBundles: *none\n'],
    ['the list is merged in', `<<: {certificates: [${OLD}]}\n`],
  ])('is refused if %s', (_, text) => {
    expect(() => withCertificates(Buffer.from(text), 'f', proposals)).toThrow(
      'write that list out',
    );
  });

  it('is refused if the outcome would not load', () => {
    const text = 'certificates: [{name: shop, secret: a/a, service: a/a}]';
    expect(() => withCertificates(Buffer.from(text), 'f', proposals)).toThrow(
      /nothing was added.*another certificate is named/s,
    );
  });
});
