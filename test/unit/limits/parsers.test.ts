// Each parser is given good input with damage done to it. It may accept or refuse, but only with
// its own kind of error.
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { parse, stringify } from 'yaml';
import { readPem } from '../../../lib/bundles/read-pem.js';
import { storedCredentials } from '../../../lib/clusters/allow.js';
import { argocd } from '../../../lib/clusters/sources/argocd.js';
import * as names from '../../../lib/config/names.js';
import { ReconcileError } from '../../../lib/job/failure.js';
import type { KubeApi } from '../../../lib/kube/api.js';
import { summariseCredential } from '../../../lib/kube/auth/expiry.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { watchRequest } from '../../../lib/kube/transport/watch.js';
import { readBundle } from '../../../lib/pki/bundle.js';
import { elements, encode } from '../../../lib/pki/der.js';
import { pemBlocks, toPem } from '../../../lib/pki/pem.js';
import { decode } from '../../../lib/service/cloudevents/decode.js';
import { HttpError } from '../../../lib/service/cloudevents/message.js';
import { UsageError } from '../../../lib/util/errors.js';
import { globMatcher } from '../../../lib/util/glob.js';
import { parseSelector } from '../../../lib/util/selector.js';
import { parseDuration } from '../../../lib/util/time.js';
import { parseYaml } from '../../../lib/util/yaml.js';
import { makeCa } from '../../support/pki.js';

const RUNS = { seed: 1, numRuns: 500 };
const SECRET = 'hunter2';
const SERVER = 'https://127.0.0.1:1';
const NOTHING = {
  commands: [],
  env: [],
  files: [],
  eksRoles: [],
  gkeServers: [],
  aksServers: [],
  servers: [],
  insecureSkipTlsVerify: false,
  hub: false,
};
const ca = await makeCa();

const splinter = fc.oneof(
  fc.constantFrom('', ...'\n\t\0 "\'\\[]{}(),:*&!|>%@#?/.=-\ud800'.split('')),
  fc.constantFrom('null', '1e999', '__proto__', '<<: ', '\n---\n', '!!binary ', '!!set ', '-----'),
  fc.string({ unit: 'binary', maxLength: 4 }),
);
const damaged = (...samples: string[]) =>
  fc
    .tuple(
      fc.constantFrom(...samples),
      fc.array(fc.tuple(fc.nat(), fc.nat(6), splinter), { maxLength: 3 }),
    )
    .map(([sample, edits]) =>
      edits.reduce((text, [at, cut, insert]) => {
        const start = at % (text.length + 1);
        return text.slice(0, start) + insert + text.slice(start + cut);
      }, sample),
    );
/** As `damaged`, and also still JSON but with any value under one key. */
const damagedJson = (sample: object) => {
  const text = JSON.stringify(sample);
  const keys = [...text.matchAll(/"([\w-]+)":/g)].map(([, key]) => key);
  const changed = fc
    .tuple(fc.constantFrom(...keys), fc.jsonValue({ maxDepth: 2 }))
    .map(([key, other]) => JSON.stringify(sample, (name, value) => (name === key ? other : value)));
  return fc.oneof(damaged(text), changed);
};

async function acceptsOrRefuses(
  inputs: fc.Arbitrary<string>,
  read: (text: string) => unknown,
  refusal: new (...details: never[]) => Error,
) {
  const outcomes = new Set<string>();
  const property = fc.asyncProperty(inputs, async (text) => {
    try {
      await read(text);
      outcomes.add('accepted');
    } catch (error) {
      if (!(error instanceof refusal)) throw error;
      expect(error.message).not.toContain(SECRET);
      outcomes.add('refused');
    }
  });
  await fc.assert(property, RUNS);
  expect([...outcomes].sort()).toEqual(['accepted', 'refused']);
}

describe('damage causes a refusal at worst, to', () => {
  test.each<[string, (text: string) => unknown, string[]]>([
    ['a selector', parseSelector, ['env=prod,!edge,a.io/b notin (x, y),n>3']],
    ['a duration', parseDuration, ['90d', '1h30m', '1.5s']],
    ['a Secret', names.parseSecret, ['shop/hook-tls']],
    ['a Service', names.parseService, ['shop/hook']],
    ['a DNS name', names.parseDnsName, ['*.Example.com.']],
    ['an IP address', names.parseIpAddress, ['192.0.2.7', '2001:db8::7', '::ffff:192.0.2.7']],
    ['an address', names.parseAddress, ['example.com:443', '[2001:db8::7]:8443']],
    ['a target', names.parseTarget, ['vwc/shop/a.example.com', 'crd/carts.example.com']],
    ['a workload', names.parseWorkload, ['deployment.apps/hook']],
  ])('%s', (_, read, samples) => acceptsOrRefuses(damaged(...samples), read, UsageError));

  test('a kubeconfig', () => {
    const config = {
      users: [{ name: 'u', user: { token: SECRET, as: 'bot', 'as-groups': ['ops'] } }],
      clusters: [{ name: 'c', cluster: { server: SERVER, 'certificate-authority-data': 'QQ==' } }],
      contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
    };
    const merged = `a: &a {b: [1]}\n<<: *a\n${stringify(config)}`;
    const inputs = fc.oneof(damaged(merged), damagedJson(config));
    return acceptsOrRefuses(inputs, (text) => storedCredentials(text, 'f', NOTHING), KubeError);
  });

  test("Argo CD's config", () => {
    const tlsClientConfig = { caData: 'QQ==', insecure: false };
    const execProviderConfig = { command: 'argocd-k8s-auth', args: ['aws', '--cluster-name', 'c'] };
    const inputs = fc.oneof(
      damagedJson({ bearerToken: SECRET, tlsClientConfig, proxyUrl: SERVER }),
      damagedJson({ bearerToken: SECRET, tlsClientConfig }),
      damagedJson({ execProviderConfig }),
    );
    async function read(config: string) {
      const data = { server: btoa(SERVER), config: Buffer.from(config).toString('base64') };
      const api = { list: async () => [{ metadata: { name: 'c' }, data }] } as unknown as KubeApi;
      const source = { type: 'argocd', namespace: 'argocd', labels: {}, allow: NOTHING } as const;
      const [found] = await argocd.list(source, {
        requestTimeout: 1000,
        inHub: (work) => work(api, { server: SERVER, login: { kind: 'none' } }),
      });
      if (found!.credentials instanceof KubeError) throw found!.credentials;
    }
    return acceptsOrRefuses(inputs, read, KubeError);
  });

  const event = {
    specversion: '1.0',
    id: '1',
    source: '/a',
    type: 't',
    time: '2030-01-01T00:00:00Z',
  };
  const decoded = (headers: Record<string, string>, body: string) =>
    decode({ url: '/', headers, body: Buffer.from(body) }).map((each) => each.data());

  test.each([
    ['a structured event', 'cloudevents', { ...event, data: { key: SECRET } }],
    ['a batch of events', 'cloudevents-batch', [event, { ...event, data_base64: btoa('{}') }]],
  ])('%s', (_, type, sample) => {
    const read = (body: string) => decoded({ 'content-type': `application/${type}+json` }, body);
    return acceptsOrRefuses(damagedJson(sample), read, HttpError);
  });

  test("a binary event's headers", () => {
    const lines = Object.entries(event).map(([name, value]) => `ce-${name} ${value}`);
    const read = (text: string) =>
      decoded(Object.fromEntries(text.split('\n').map((line) => line.split(' '))), '{}');
    return acceptsOrRefuses(damaged(lines.join('\n')), read, HttpError);
  });

  test('a line of a watch', () => {
    const inputs = fc.oneof(
      damagedJson(change('a')),
      damagedJson({ type: 'ERROR', object: { code: 410, message: 'too old' } }),
    );
    return acceptsOrRefuses(inputs, (line) => watched([Buffer.from(`${line}\n`)]), KubeError);
  });

  test('PEM', () => {
    const read = (text: string) => {
      const lenient = readBundle(text).certificates;
      expect(readPem(text, 'It').certificates).toHaveLength(lenient.length);
    };
    return acceptsOrRefuses(damaged(`# one\n${ca.cert}\n# two\n${ca.cert}`), read, ReconcileError);
  });

  test('DER', () => {
    const sample = Buffer.concat([encode(2, Buffer.of(1)), encode(0x30, Buffer.alloc(130))]);
    const read = (text: string) => {
      const bytes = Buffer.from(text, 'latin1');
      expect(Buffer.concat(elements(bytes).map(({ encoded }) => encoded))).toEqual(bytes);
    };
    return acceptsOrRefuses(damaged(sample.toString('latin1')), read, RangeError);
  });
});

function change(name: string) {
  return { type: 'MODIFIED', object: { metadata: { name, resourceVersion: '2' } } };
}

function watched(chunks: Buffer[]) {
  const changed: string[] = [];
  const ignore = () => undefined;
  const { stream } = watchRequest(
    {
      lasts: 1,
      onOpen: ignore,
      onEnd: ignore,
      onVersion: ignore,
      onChange: (name) => changed.push(name),
    },
    '1',
  );
  for (const chunk of chunks) stream.received(chunk);
  return changed;
}

test('a watch gives the same changes wherever its stream is cut', async () => {
  const sent = fc.array(fc.string({ unit: 'grapheme' }), { maxLength: 4 });
  const property = fc.asyncProperty(sent, fc.integer({ min: 1, max: 99 }), async (list, size) => {
    const bytes = Buffer.from(list.map((name) => `${JSON.stringify(change(name))}\n`).join(''));
    const chunks = [];
    for (let at = 0; at < bytes.length; at += size) chunks.push(bytes.subarray(at, at + size));
    expect(watched(chunks)).toEqual(list);
  });
  await fc.assert(property, { ...RUNS, numRuns: 100 });
});

test("a token's expiry is a date or is unknown, whatever its claims", async () => {
  const expiry = async (claims: string) => {
    const authorization = `Bearer e30.${Buffer.from(claims).toString('base64url')}.c2ln`;
    const login = { kind: 'token', token: '' } as const;
    return (await summariseCredential({ server: SERVER, login }, { authorization })).expiresAt;
  };
  expect(await expiry('{"exp":2}')).toBe(2000);
  const property = fc.asyncProperty(damagedJson({ exp: 1_900_000_000 }), async (claims) => {
    expect(new Date((await expiry(claims)) ?? 0).toISOString()).toMatch(/^\d{4}-/);
  });
  await fc.assert(property, RUNS);
});

test('PEM blocks come back whole from among any text', () => {
  const part = fc.tuple(fc.string(), fc.uint8Array({ maxLength: 150 }));
  const property = fc.property(fc.array(part, { maxLength: 4 }), (parts) => {
    const text = parts.map(([note, der]) => `${note}\n${toPem('X', Buffer.from(der))}`).join('');
    const bodies = parts.map(([, der]) => Buffer.from(der).toString('base64'));
    expect(pemBlocks(text).map(({ base64 }) => base64)).toEqual(bodies);
  });
  fc.assert(property, RUNS);
});

test('YAML and JSON are read as the library alone reads them', () => {
  const property = fc.property(fc.jsonValue({ maxDepth: 3 }), (value) => {
    for (const text of [JSON.stringify([value]), stringify([value])])
      expect(parseYaml(text, 'f').value).toEqual(parse(text));
  });
  fc.assert(property, RUNS);
});

test('a glob matches what its definition says', () => {
  const matches = (glob: string, name: string): boolean =>
    glob.startsWith('*')
      ? matches(glob.slice(1), name) || (name !== '' && matches(glob, name.slice(1)))
      : glob === '' || name === ''
        ? glob === name
        : (glob[0] === '?' || glob[0] === name[0]) && matches(glob.slice(1), name.slice(1));
  const text = (units: string) =>
    fc.string({ unit: fc.constantFrom(...units.split('')), maxLength: 7 });
  const property = fc.property(text('***??aa1.\\('), text('aaa1.\\(\n'), (glob, name) => {
    expect(globMatcher([glob])(name)).toBe(matches(glob, name));
  });
  fc.assert(property, { ...RUNS, numRuns: 5000 });
});

test('a glob with many stars gives up on a long name that nearly matches', () => {
  expect(globMatcher([`${'*a'.repeat(30)}*b`])('a'.repeat(10_000))).toBe(false);
});
