// An ordinary chain for each seed, with up to three unusual things done to it.
import { createHash, ECDH } from 'node:crypto';
import type { Pair } from '../pki.js';
import {
  basicConstraints,
  type Blueprint,
  caBlueprint,
  constraints,
  der,
  extension,
  forge,
  forgeChain,
  hex,
  KEY_NAMES,
  keyOf,
  leafBlueprint,
  NAME,
  oid,
  sequence,
  spkiOf,
  subject,
  USAGE,
  usages,
} from './forge.js';

export interface DrawnChain {
  /** Leaf first, and last the one in the caBundle. */
  readonly pairs: readonly Pair[];
  readonly served: string;
  readonly caBundle: string;
  readonly story: string;
}

type Pick = <T>(choices: readonly T[]) => T;
interface Scene {
  readonly pick: Pick;
  readonly host: string;
  readonly chain: Blueprint[];
  /** The one to change. */
  readonly own: Blueprint;
  readonly ca: Blueprint;
  readonly leaf: Blueprint;
}

const HUGE_ID = '2.25.329800735698586629295641978511506172918';
const [POLICY, OTHER_POLICY, ANY_POLICY] = ['1.2.3.1', '1.2.3.2', '2.5.29.32.0'];
const policies = (...ids: string[]) =>
  extension('32', sequence(...ids.map((id) => sequence(oid(id)))));
const BOTH = [true, false];
const words = (text: string): string[] => text.trim().split(/\s+/);

const NAMES = {
  dns: [
    '',
    'a b.example.com',
    ...words(`
    example.com a.example.com A.Example.COM *.example.com *.other.com * example.com. .example.com
    a..example.com a_b.example.com é.example.com other.org`),
  ],
  uri: [
    'https://a b/',
    'https://example.com/a b',
    'https://example.com/\t',
    ...words(`
    spiffe://example.com/x spiffe://a.example.com spiffe://cluster.local./x spiffe://.example.com
    https://a..com https://user:pw@example.com:8443/x?y#z https://example.com.:443 https://a:b/
    https://a:1:2/ https://10.0.0.1/ https://[::1]:80/ https://[::1/ https://[example]/ urn:uuid:1
    urn:%zz https://example.com/%zz https://example.com/?%zz https://example.com/#%zz https://a%41.com
    https://a^b@example.com https://a|b/ https://*.example.com file:///x /relative ://x 1a:b //other.org
    https://é.com`),
  ],
  email: words(`
    a@example.com A@example.com a@EXAMPLE.com a@b.example.com "a"@example.com a..b@example.com
    .a@example.com a@example.com. a@ @example.com example.com a@b@example.com a(b@example.com a@other.org`),
  ip: ['0a000001', 'c0a80001', '0'.repeat(31) + '1', '0'.repeat(20) + 'ffff0a000001', '0a0000'],
};
const DOMAINS = ['', ...words('example.com .example.com a.example.com EXAMPLE.com com other.org')];
const BASES = {
  dns: [...DOMAINS, ...DOMAINS, 'svc', 'example.com.', '.', 'a b'],
  uri: [...DOMAINS, ...DOMAINS, '10.0.0.1', 'https://example.com'],
  email: [...DOMAINS, 'a@example.com', 'a@Example.com', '"a"@example.com', '@example.com'],
  ip: [
    '0a000000ff000000',
    '0'.repeat(16),
    '0'.repeat(64),
    'c0a80000fffe0000',
    '0a000000ff00ff00',
    '0a00',
  ],
};
const TYPES = ['dns', 'uri', 'email', 'ip'] as const;

function constrain({ pick, chain, ca, leaf }: Scene): void {
  const type = pick(TYPES);
  const bases = pick([[1], [1], [1, 2]]).map(() => NAME[type](pick(BASES[type])));
  const forHost = type === 'dns' ? [NAME.dns('svc')] : [];
  ca.extensions.constraints = pick(BOTH)
    ? constraints([...bases, ...forHost], [], pick(BOTH))
    : constraints([], bases, pick(BOTH));
  const named = pick([type, type, type, pick(TYPES)]);
  pick([leaf, leaf, pick(chain)]).names.push(NAME[named](pick(NAMES[named])));
}

const QUIRKS: Record<string, (scene: Scene) => unknown> = {
  constraint: constrain,
  'second constraint': constrain,
  'third constraint': constrain,
  'foreign constraint': ({ pick, ca }) => {
    const bases = pick([
      [NAME.directory('leaf')],
      [NAME.upn('@example.com')],
      [NAME.upn('a'), NAME.dns('svc')],
      [],
    ]);
    ca.extensions.constraints = pick(BOTH)
      ? constraints(bases, [], pick(BOTH))
      : constraints([], bases, pick(BOTH));
  },
  name: ({ pick, own }) => {
    const type = pick([...TYPES, 'uri'] as const);
    own.names.push(NAME[type](pick(NAMES[type])));
  },
  'foreign name': ({ pick, own }) => {
    own.names.push(pick([NAME.upn('a@example.com'), NAME.directory('x')]));
    own.namesAreCritical = pick(BOTH);
  },
  host: ({ pick, leaf, host }) => {
    const parent = host.replace(/^[^.]+/, '');
    const forms = [
      host.toUpperCase(),
      `${host}.`,
      `*${parent}`,
      `*${parent}.`,
      `h*${parent}`,
      '*.*.svc',
      '*.svc',
    ];
    leaf.names[0] = NAME.dns(pick(forms));
  },
  key: ({ pick, own }) => (own.key = keyOf(pick(KEY_NAMES), own.subject.toString('hex'))),
  'compressed key': ({ own }) => {
    own.key = keyOf('p256', own.subject.toString('hex'));
    const spki = spkiOf(own.key);
    const point = ECDH.convertKey(
      spki.subarray(-65),
      'prime256v1',
      undefined,
      undefined,
      'compressed',
    );
    own.spki = sequence(spki.subarray(2, 23), der(3, hex('00'), point));
  },
  signature: ({ pick, own, chain }) => {
    own.hash = pick(['md5', 'sha1', 'sha224', 'sha256', 'sha384', 'sha512']);
    own.pssSalt = pick([undefined, undefined, undefined, 20, 32, 32, 48]);
    if (pick(BOTH)) (chain[chain.indexOf(own) + 1] ?? own).key = keyOf('rsa2048');
  },
  'two algorithms': ({ own }) => (own.outerAlgorithm = sequence(oid('1.2.840.10045.4.3.4'))),
  version: ({ pick, own }) => (own.version = pick([1, 1, 2, 4])),
  serial: ({ pick, own }) => (own.serial = hex(pick(['00', 'fb', '0001', '7f'.repeat(25)]))),
  time: ({ pick, own }) =>
    (own.notAfter = pick([
      der(0x18, '99991231235959Z'),
      der(0x17, '4912312359Z'),
      der(0x17, '491231000000+0100'),
      der(0x18, '20991231235959.5Z'),
      der(0x17, '200101000000Z'),
    ])),
  subject: ({ pick, own, chain }) =>
    (own.subject = pick([
      sequence(),
      pick(chain).subject,
      subject('a*&', 0x13),
      subject('a_b', 0x13),
      subject('a@b', 0x13),
      subject(hex('e9'), 0x14),
      subject('é', 0x16),
      subject('a@b', 0x16),
      subject('12 3', 0x12),
      subject('1a', 0x12),
      subject(hex('006100e9'), 0x1e),
      subject(hex('0061fffe'), 0x1e),
      subject(hex('00000061'), 0x1c),
      subject(hex('0061'), 0x03, '2.5.4.45'),
      subject('é'),
      subject('a', 0x0c, HUGE_ID),
    ])),
  'path length': ({ pick, ca }) =>
    (ca.extensions.basic = basicConstraints(
      der(2, hex(pick(['00', '00', '01', '02', '0080', 'ff']))),
    )),
  'basic constraints': ({ pick, own }) => {
    own.extensions.basic = pick([
      extension('19', sequence()),
      extension('19', hex('3003010101')),
      extension('19', hex('0500')),
      basicConstraints(),
      extension('1.2.3.9', sequence()),
    ]);
  },
  'key usage': ({ pick, own }) =>
    (own.extensions.keyUsage = extension(
      '15',
      der(3, hex(pick(['0204', '0780', '0186', '00', '070080', '0704', '0520']))),
      true,
    )),
  usages: ({ pick, own }) =>
    (own.extensions.usages = usages(
      ...pick([
        [],
        [USAGE.client],
        [USAGE.server],
        [USAGE.client, USAGE.server],
        ['2.5.29.37.0'],
        ['1.2.3.4'],
        ['1.3.6.1.4.1.311.10.3.3'],
        [USAGE.server, HUGE_ID],
      ]),
    )),
  policies: ({ pick, chain, ca }) => {
    const ids = pick([[POLICY], [ANY_POLICY], [POLICY, POLICY], [HUGE_ID], []]);
    for (const each of chain)
      if (pick([true, true, false]) && ids[0])
        each.extensions.policies = policies(...pick([ids, ids, [OTHER_POLICY]]));
    const [id, value] = pick<[string, Buffer]>([
      ['36', hex('3003800100')],
      ['36', hex('3003800100')],
      ['36', hex('3003800101')],
      ['36', hex('3003800102')],
      ['36', hex('3003810100')],
      ['54', hex('020100')],
      ['1.2.3.8', sequence()],
      ['33', sequence(sequence(oid(POLICY), oid(pick([OTHER_POLICY, ANY_POLICY]))))],
    ]);
    ca.extensions.policyRule = extension(id, value, pick(BOTH));
  },
  extension: ({ pick, own }) => {
    const url = NAME.uri('http://example.com/ca');
    const [id, value] = pick<[string, Buffer]>([
      ['1.2.3.4', sequence()],
      [HUGE_ID, sequence()],
      ['18', sequence(url)],
      ['14', der(4, 'id')],
      ['14', der(2, 'id')],
      ['35', sequence(der(0x80, 'id'))],
      ['35', der(4, 'id')],
      ['1.3.6.1.5.5.7.1.1', sequence(sequence(oid('1.3.6.1.5.5.7.48.2'), url))],
      ['31', sequence(sequence(der(0xa0, der(0xa0, url))))],
      ['31', sequence(sequence(der(0xa0, der(0xa1))))],
      [
        '32',
        sequence(
          sequence(
            oid(POLICY),
            sequence(sequence(oid('1.3.6.1.5.5.7.2.1'), der(0x16, 'http://a'))),
          ),
        ),
      ],
      ['32', hex('3005')],
    ]);
    own.extensions.more = extension(id, value, pick([true, false, false]));
  },
  duplicate: ({ own }) => (own.extensions.again = Object.values(own.extensions)[0]!),
  loop: ({ leaf, chain }) =>
    Object.assign(chain[1] ?? {}, {
      ...leaf,
      names: [...leaf.names],
      extensions: { basic: basicConstraints() },
    }),
};

/** A certificate that is on no path, and that Go may be unable to parse. */
function stranger(pick: Pick): string {
  const rsaOf = (bytes: number): Buffer =>
    sequence(
      sequence(oid('1.2.840.113549.1.1.1'), hex('0500')),
      der(3, hex('00'), sequence(der(2, hex(`00${'ff'.repeat(bytes)}`)), hex('0203010001'))),
    );
  const changes = pick<Partial<Blueprint>>([
    {},
    { serial: hex('fb') },
    { key: keyOf('explicit') },
    { key: keyOf('ed448') },
    { spki: rsaOf(1024) },
    { spki: rsaOf(1025) },
    { extensions: { more: extension('1.2.3.4', sequence(), true) } },
  ]);
  return forge(caBlueprint('stranger', changes)).cert;
}

export function drawChain(seed: number, host: string): DrawnChain {
  let draws = 0;
  const pick: Pick = (choices) =>
    choices[
      createHash('sha256').update(`${seed} ${draws++}`).digest().readUInt32BE() % choices.length
    ]!;

  const cas = Array.from({ length: pick([0, 1, 1, 1, 2, 2, 2, 2, 2, 3, 3, 8]) }, (_, index) =>
    caBlueprint(`ca ${index}`),
  );
  const leaf = leafBlueprint(host);
  const chain = [leaf, ...cas];
  const story = Array.from({ length: pick([1, 1, 1, 2, 2, 3]) }, () => {
    const [name, own] = [pick(Object.keys(QUIRKS)), pick(chain)];
    QUIRKS[name]!({ pick, host, chain, own, leaf, ca: pick(cas.length > 0 ? cas : chain) });
    return name;
  });

  // The caBundle may hold an intermediate, or the leaf itself.
  const whole = forgeChain(chain);
  const pairs = whole.slice(0, pick([...Array<number>(7).fill(whole.length), pick([1, 2])]));
  const certs = pairs.map(({ cert }) => cert);
  const sometimes = (): string => (pick([...Array(12).keys()]) === 0 ? stranger(pick) : '');
  return {
    pairs,
    served: certs.slice(0, Math.max(1, certs.length - pick([1, 1, 0]))).join('') + sometimes(),
    caBundle: sometimes() + certs.at(-1)!,
    story: `seed ${seed}: ${story.join(', ')}`,
  };
}
