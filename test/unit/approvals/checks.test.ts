import * as r from './requests.js';
import { generateKeyPairSync } from 'node:crypto';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { check } from '../../../lib/approvals/checks.js';
import { matchesGlob } from '../../../lib/approvals/patterns.js';
import { readRequest } from '../../../lib/pki/request.js';

const { cn, o, dns, ip, uri, email, der, hex, sequence, extension, teamSpec, TEAM_SUBJECT } = r;
const [rule] = r.rulesOf(r.TEAM_RULE);
const named = (...names: Buffer[]) => teamSpec({ extensions: [r.sans(...names)] });
const subject = (...parts: (Buffer | Buffer[])[]) => teamSpec({ subject: parts });
const extended = (id: string, value: Buffer) => teamSpec({ extensions: [extension(id, value)] });
const spec = (fields: object) => teamSpec({}, fields);
const text = (pem: string) => spec({ request: r.base64(pem) });
const rsa = (modulusLength: number) =>
  teamSpec({ keys: generateKeyPairSync('rsa', { modulusLength }) });
const GOOD = r.requestPem({ subject: TEAM_SUBJECT });
const HOST = dns('shop.apps.example.com');
const EVERY_NAME = [
  HOST,
  ip('10.1.255.255'),
  ip('fd'.padEnd(32, '1')),
  uri('spiffe://a.example.com/apps/shop'),
  email('shop@example.com'),
];
const masters = (encoded: Buffer) => subject(...TEAM_SUBJECT, encoded);

test.each(
  Object.entries({
    'no SANs': teamSpec(),
    'a SAN of every type': named(...EVERY_NAME),
    'CRLF line ends': text(GOOD.replaceAll('\n', '\r\n')),
    'an RSA key': rsa(2048),
    'an Ed25519 key': teamSpec({ keys: generateKeyPairSync('ed25519') }),
    'CA:FALSE': extended('551d13', sequence()),
    'a key usage for signatures': extended('551d0f', hex('03020780')),
    'client auth as an extension': extended('551d25', sequence(r.oid('2b06010505070302'))),
    'fewer usages': spec({ usages: ['client auth'] }),
  }),
)('a request with %s passes', (_, request) => {
  expect(check(rule!, request).refusal).toBeUndefined();
});

const NEAR_MISSES = {
  RequesterNotAllowed: {
    'another user': spec({ username: 'xdev-1' }),
    'another group': spec({ groups: ['teams'] }),
    'no user': spec({ username: undefined }),
  },
  RequestTooLarge: { '1,500 allowed names': named(...Array(1500).fill(HOST)) },
  RequestMalformed: {
    'a second request': text(GOOD + GOOD),
    'a block with headers in front': text(GOOD.replace('\n', '\nA-B: c\n\n') + GOOD),
    'bytes after the end': text(
      r.pemOf(Buffer.concat([r.requestDer({ subject: TEAM_SUBJECT }), der(5)])),
    ),
    'two lists of extensions': teamSpec({
      extensions: [r.sans(HOST)],
      attributes: [r.extensionRequest(r.sans(dns('other.test')))],
    }),
    "extensions under Microsoft's identifier": teamSpec({
      attributes: [sequence(r.oid('2b06010401823702010e'), der(0x31, sequence(r.sans(HOST))))],
    }),
    'a padded identifier': subject(o('apps'), r.part('55800403', 'app-shop')),
    'an O in UTF-32': masters(
      o(Buffer.from([...'system:masters'].flatMap((c) => [0, 0, 0, c.charCodeAt(0)])), 0x1c),
    ),
  },
  RequestSignatureInvalid: { "another key's signature": teamSpec({ signedBy: r.newKeys() }) },
  MastersRequested: {
    'a second O': masters(o('system:masters')),
    'a PrintableString': masters(o('system:masters', 0x13)),
    'a T61String': masters(o('system:masters', 0x14)),
    'a BMPString with a terminator': masters(
      o(Buffer.from('system:masters\0', 'utf16le').swap16(), 0x1e),
    ),
    'an O that shares a name with the CN': subject(o('apps'), [
      cn('app-shop'),
      o('system:masters'),
    ]),
  },
  CaRequested: {
    'CA:TRUE': extended('551d13', sequence(hex('0101ff'))),
    'the certificate signing bit': extended('551d0f', hex('03020284')),
    'the CRL signing bit': extended('551d0f', hex('03020182')),
    'cert sign': spec({ usages: ['client auth', 'cert sign'] }),
    'crl sign': spec({ usages: ['client auth', 'crl sign'] }),
  },
  RequestAmbiguous: {
    'two CNs': subject(...TEAM_SUBJECT, cn('app-shop')),
    'two SAN extensions': teamSpec({ extensions: [r.sans(HOST), r.sans(HOST)] }),
    'a NUL in the CN': subject(o('apps'), cn('app-\0shop')),
  },
  RequestKeyWeak: { 'RSA of 1024 bits': rsa(1024) },
  ExtensionNotAllowed: { 'name constraints': extended('551d1e', sequence()) },
  CommonNameNotAllowed: {
    'another CN': subject(o('apps'), cn('my-app-shop')),
    'no CN': subject(o('apps')),
  },
  OrganizationNotAllowed: {
    'one more O': subject(...TEAM_SUBJECT, o('ops')),
    'no O': subject(cn('app-shop')),
  },
  SubjectNotAllowed: { 'an OU': subject(...TEAM_SUBJECT, r.part('55040b', 'ops')) },
  UsageNotAllowed: {
    'one more usage': spec({ usages: ['client auth', 'server auth'] }),
    'no purpose': spec({ usages: ['digital signature'] }),
    'server auth as an extension': extended('551d25', sequence(r.oid('2b06010505070301'))),
  },
  DurationNotAllowed: {
    'one more second': spec({ expirationSeconds: 3601 }),
    'no duration': spec({ expirationSeconds: undefined }),
  },
  SanNotAllowed: {
    'a second name elsewhere': named(HOST, dns('shop.apps.example.org')),
    'a deeper name': named(dns('a.shop.apps.example.com')),
    'a wildcard': named(dns('*.apps.example.com')),
    'the next address': named(ip('10.2.0.0')),
    'the next IPv6 range': named(ip('fe'.padEnd(32, '0'))),
    'the host in the path': named(uri('spiffe://other.test/.example.com/apps/shop')),
    'the host in the fragment': named(uri('spiffe://other.test#.example.com/apps/shop')),
    'a step up the path': named(uri('spiffe://a.example.com/apps/..')),
    'two @': named(email('a@other.test@example.com')),
    'a registered ID': named(HOST, der(0x88, hex('2a03'))),
  },
};

describe.each(Object.entries(NEAR_MISSES))('%s', (reason, cases) => {
  test.each(Object.entries(cases))('is the refusal for %s', (_, request) => {
    expect(check(rule!, request).refusal?.reason).toBe(reason);
  });
});

test.each([
  ['*.example.com.', 'a.example.com.', true],
  ['*.Example.com.', 'A.example.COM.', true],
  ['*.example.com.', 'a.example.com', false],
  ['*.example.com', 'a.example.com.', false],
  ['shop.*', 'shop.', false],
  ['shop.*.', 'shop..', false],
])('whether the rule %s allows the name %s: %s', (glob, name, allowed) => {
  const [own] = r.rulesOf({ ...r.TEAM_RULE, sans: { dns: [glob] } });
  expect(check(own!, named(dns(name))).refusal?.reason).toBe(allowed ? undefined : 'SanNotAllowed');
});

test('a request without a duration passes where the rule says so', () => {
  const [lenient] = r.rulesOf({ ...r.TEAM_RULE, allowUnstatedDuration: true });
  expect(check(lenient!, spec({ expirationSeconds: undefined })).refusal).toBeUndefined();
});

test("a requester's text is quoted short, on one line and in ASCII", () => {
  const { refusal } = check(rule!, subject(o('apps'), cn(`\x1b[2J\n\u202e${'x'.repeat(900)}`)));
  expect(refusal?.message).toMatch(/^"\\u001b\[2J\\n\\u202e[ -~]{50,200}$/);
});

describe('for any input', () => {
  const runs = { seed: 7, numRuns: 1500 };
  const valid = r.requestDer({ subject: TEAM_SUBJECT, extensions: [r.sans(...EVERY_NAME)] });

  test('a damaged request is read as the original or not taken as signed', () => {
    const original = readRequest(r.pemOf(valid));
    expect(original?.isSigned).toBe(true);
    const edit = fc.tuple(fc.nat(valid.length - 1), fc.nat(2), fc.uint8Array({ maxLength: 2 }));
    const property = fc.property(fc.array(edit, { minLength: 1, maxLength: 3 }), (edits) => {
      const bytes = [...valid];
      for (const [at, removed, added] of edits) bytes.splice(at, removed, ...added);
      const request = readRequest(r.pemOf(Buffer.from(bytes)));
      if (request?.isSigned) expect(request).toEqual(original);
    });
    fc.assert(property, runs);
  });

  test('noise is no request', () => {
    const noise = fc.oneof(
      fc.string({ unit: 'binary' }),
      fc.uint8Array({ maxLength: 300 }).map((bytes) => r.pemOf(sequence(Buffer.from(bytes)))),
      fc
        .tuple(fc.constantFrom('\n', '=', 'A\n', '-'), fc.nat(30_000))
        .map(([unit, times]) => `-----BEGIN CERTIFICATE REQUEST-----\n${unit.repeat(times)}`),
    );
    fc.assert(
      fc.property(noise, (pem) => readRequest(pem) === undefined),
      runs,
    );
  });

  test('well-signed noise in place of the SANs never passes', () => {
    const property = fc.property(fc.uint8Array({ minLength: 1, maxLength: 40 }), (bytes) => {
      expect(check(rule!, named(Buffer.from(bytes))).refusal).toBeDefined();
    });
    fc.assert(property, { ...runs, numRuns: 400 });
  });

  test('a glob matches what its regular expression does', () => {
    const over = (...units: string[]) =>
      fc.string({ unit: fc.constantFrom(...units), maxLength: 6 });
    const property = fc.property(over('a', 'b', '*'), over('a', 'b'), (glob, name) => {
      expect(matchesGlob(glob, name)).toBe(
        new RegExp(`^${glob.replaceAll('*', '.*')}$`).test(name),
      );
    });
    fc.assert(property, runs);
  });
});
