import fc from 'fast-check';
import { describe, expect, it } from 'vitest';
import { KubeError } from '../../../lib/kube/errors.js';
import type { Bundle } from '../../../lib/pki/bundle.js';
import { PODS } from '../../../lib/servers/pods.js';
import type { ProbedEndpoint, Served } from '../../../lib/servers/probe.js';
import type { Port, Server } from '../../../lib/servers/server.js';
import type { Expiry } from '../../../lib/servers/tls.js';
import { judgeServer, ONCE_LOADED } from '../../../lib/servers/verdict.js';
import { DAY, makeCa, makeLeaf, type Pair, type PairOptions } from '../../support/pki.js';
import {
  callersFrom,
  chainFrom,
  type Entry,
  HOST,
  podServing,
  secretWith,
  SERVICE,
  serverWith,
  UNASKED,
} from '../../support/webhook/observations.js';

const [ca, other] = [await makeCa(), await makeCa()];
const [oldCa, nearCa] = [await makeCa({ days: [-9, -1] }), await makeCa({ days: [-9, 20] })];
const issued = async (from: Pair, options: PairOptions = {}, ...above: Pair[]) =>
  chainFrom(await makeLeaf(from, { names: [HOST], ...options }), ...above);
const [good, older, foreign] = [await issued(ca), await issued(ca), await issued(other)];
const expired = await issued(ca, { days: [-9, -1] });
const misnamed = await issued(ca, { names: ['other.test'] });
const trusting = { pem: ca.cert };

const NOW = Date.now();
const FORBIDDEN = new KubeError('Forbidden', 'no');
const LOST = { kind: 'lost', cause: 'i/o timeout' } as const;
const DOWN: Served = { by: 'nothing', reason: 'ProbeFailed', why: 'down' };

const isSoon = ({ notAfter }: Expiry) => notAfter < NOW + 30 * DAY;
const judge = (server: Server, isNear = isSoon) => judgeServer(server, { now: NOW, isNear });
function verdictOn(server: Server) {
  const { state, reason } = judge(server);
  return `${state} ${reason}`;
}
const behind = (pods: ProbedEndpoint[], more: Partial<Server> = {}) =>
  serverWith(callersFrom(trusting), pods, more);

describe('one caller and one pod', async () => {
  const nearMiddle = await makeCa({ subject: 'CN=middle', days: [-1, 9] }, ca);
  const early = await issued(ca, { days: [1, 99] });

  it.for<[string, Bundle | Served, Entry, string]>([
    ['a good leaf', good, trusting, 'Healthy Valid'],
    ['an expired leaf', expired, trusting, 'Broken Expired'],
    ['an early leaf', early, trusting, 'Broken NotYetValid'],
    ['no leaf', [], trusting, 'Broken CertificateUnreadable'],
    ['another CA', foreign, trusting, 'Broken CABundleMismatch'],
    ['a near CA beside its own', good, { pem: nearCa.cert + ca.cert }, 'Healthy Valid'],
    ['a near leaf', await issued(ca, { days: [-1, 9] }), trusting, 'Due RenewalDue'],
    ['a near intermediate', await issued(nearMiddle, {}, nearMiddle), trusting, 'Due CARenewalDue'],
    ['unseen, with a good CA', UNASKED, trusting, 'Unknown Forbidden'],
    ['unseen, with a near CA', UNASKED, { pem: nearCa.cert }, 'Due CARenewalDue'],
    ['unseen, with an expired CA', UNASKED, { pem: oldCa.cert }, 'Broken CAExpired'],
    ['unseen, with no CA', UNASKED, {}, 'Broken CABundleMissing'],
    ['unseen, with a placeholder', UNASKED, { pem: '\n' }, 'Broken CABundleMissing'],
    ['public roots', misnamed, { url: 'https://other.test' }, 'Unknown CertificateUnseen'],
    ['no verification', expired, { kind: 'APIService', skipsVerify: true }, 'Skipped NotVerified'],
    ['no rules', expired, { notCalled: 'has no rules' }, 'Skipped NotCalled'],
    ['an unavailable API', good, { ...trusting, failure: 'it is down' }, 'Broken Unavailable'],
  ])('%s', ([, served, entry, expected]) => {
    expect(verdictOn(serverWith(callersFrom(entry), [podServing('a', served)]))).toBe(expected);
  });

  it('a leaf that is not due does not hide a CA that is', async () => {
    const pod = podServing('a', await issued(nearCa, { days: [-1, 5] }));
    const server = serverWith(callersFrom({ pem: nearCa.cert }), [pod]);
    expect(judge(server, ({ role }) => role === 'ca')).toMatchObject({
      reason: 'CARenewalDue',
      first: { role: 'leaf' },
      due: { role: 'ca' },
    });
  });
});

it('one failing caller breaks the server, and is the only one named', () => {
  const callers = callersFrom(trusting, {}, { notCalled: 'has no rules' });
  const { state, failing, message } = judge(serverWith(callers, [podServing('a', good)]));
  expect([state, [...failing].map(({ source }) => source.name)]).toEqual(['Broken', ['c1']]);
  expect(message).not.toMatch(/\/c[02]/);
});

describe('a Service that is gone', () => {
  const CRD = { kind: 'CustomResourceDefinition' } as const;

  it.for<[string, Entry[], string | KubeError | undefined, string]>([
    ['a webhook', [CRD, trusting], undefined, 'Broken ServiceMissing'],
    ['a CRD that nothing uses', [CRD], undefined, 'Skipped NotInstalled'],
    ['a CRD with objects', [CRD], 'it holds objects', 'Broken ServiceMissing'],
    ['a CRD whose objects may not be listed', [CRD], FORBIDDEN, 'Unknown Forbidden'],
  ])('and is called by %s', ([, entries, use, expected]) => {
    const callers = callersFrom(...entries);
    const inUse = new Map(use ? [[callers[0]!, use]] : []);
    expect(verdictOn(serverWith(callers, [], { route: { kind: 'noService', inUse } }))).toBe(
      expected,
    );
  });
});

describe('the way to the pods', () => {
  const secret = secretWith(good);
  const callers = callersFrom(trusting);
  const through = (port: Port, isStarting = false) =>
    verdictOn(
      serverWith(callers, [], { secret, route: { kind: 'ports', ports: [port], isStarting } }),
    );

  it('is Broken with no endpoint, whatever the Secret holds, unless a pod is on its way', () => {
    const empty = { leadsTo: 'endpoints', callers, endpoints: [] } as const;
    expect([through(empty), through(empty, true)]).toEqual([
      'Broken Unavailable',
      'Unknown Starting',
    ]);
  });

  it('is Broken with no such port, and Unknown where it cannot be followed', () => {
    expect(through({ leadsTo: 'noSuchPort', callers })).toBe('Broken Unavailable');
    expect(through({ leadsTo: 'unseen', callers, why: 'a URL' })).toBe('Unknown CertificateUnseen');
    expect(through({ leadsTo: 'unseen', callers, why: FORBIDDEN })).toBe('Unknown Forbidden');
  });

  it.for<[string, ProbedEndpoint['arrival']]>([
    ['Broken PodUnreachable', LOST],
    ['Unknown ProbeFailed', { kind: 'unknown', cause: 'odd' }],
    ['Unknown Forbidden', FORBIDDEN],
  ])('is %s by one pod of two, though both serve well', ([expected, arrival]) => {
    const pods = [podServing('a', good), podServing('b', good, { arrival })];
    expect(verdictOn(behind(pods, { secret }))).toBe(expected);
  });

  it('spares a pod that does not listen yet, and none that is cut off', () => {
    const pod = PODS.schema.parse({
      metadata: { name: 'a' },
      spec: { containers: [{}] },
      status: {
        conditions: [{ type: 'Ready', status: 'True' }],
        containerStatuses: [{ state: { running: { startedAt: new Date(NOW).toISOString() } } }],
      },
    });
    const lost = (served: Bundle | Served) =>
      behind([podServing('a', served, { pod, arrival: LOST })]);
    expect(judge(lost(DOWN))).toMatchObject({
      state: 'Unknown',
      message: expect.stringContaining('a does not listen yet'),
    });
    expect(verdictOn(lost(good))).toBe('Broken PodUnreachable');
  });

  it('through the API server is that of the APIService in the path', () => {
    const passedTo = (next: Server | undefined) =>
      verdictOn(
        serverWith(callers, [], {
          route: { kind: 'apiServer', servers: new Map([[callers[0]!, next]]) },
        }),
      );
    expect(passedTo(behind([podServing('a', good)]))).toBe('Healthy Valid');
    expect(passedTo(behind([podServing('a', expired)]))).toBe('Broken Expired');
    expect(passedTo(undefined)).toBe('Broken Unavailable');
  });
});

describe('pods beside a Secret', async () => {
  const secret = secretWith(good);

  it.for<[string, Bundle]>([
    ['expired at', expired],
    ['is not valid until', await issued(ca, { days: [1, 2] })],
    ['lacks the name', misnamed],
  ])('are Broken by one with another leaf that %s', ([fault, chain]) => {
    const pods = [podServing('a', good), podServing('b', chain)];
    expect(judge(behind(pods, { secret }))).toMatchObject({
      state: 'Broken',
      reason: 'BadCertificateServed',
      message: expect.stringContaining(`served by b ${fault}`),
    });
  });

  it('are Due with an older leaf only while every caller accepts it', () => {
    const both = { pem: ca.cert + other.cert };
    const stale = (...entries: Entry[]) =>
      serverWith(callersFrom(...entries), [podServing('a', foreign)], { secret });
    expect(verdictOn(stale(both))).toBe('Due StaleCertificateServed');
    expect(judge(stale(both, trusting))).toMatchObject({
      reason: 'BadCertificateServed',
      message: expect.stringMatching(/^Calls from \w+\/c1 fail/),
    });
  });

  it('end with the leaf that is served', async () => {
    const short = await issued(ca, { days: [-1, 50] });
    const { first } = judge(behind([podServing('a', good), podServing('b', short)], { secret }));
    expect(first?.notAfter).toBe(short[0]!.notAfter);
  });

  it("are Due for the Secret's fault while all serve well, and Broken if one was not seen", () => {
    const spoilt = { secret: secretWith(misnamed) };
    expect(judge(behind([podServing('a', good)], spoilt))).toMatchObject({
      state: 'Due',
      reason: 'NameMissing',
      message: expect.stringContaining(ONCE_LOADED),
    });
    const pods = [podServing('a', good), podServing('b', UNASKED)];
    expect(verdictOn(behind(pods, spoilt))).toBe('Broken NameMissing');
  });

  it('are Unknown if one was not seen, and Unreachable if it had to be', () => {
    const pods = [podServing('a', good), podServing('b', DOWN)];
    expect(verdictOn(behind(pods, { secret }))).toBe('Unknown ProbeFailed');
    expect(verdictOn(behind(pods, { secret, probing: 'required' }))).toBe(
      'Unreachable ProbeFailed',
    );
  });

  it('share one line', () => {
    const pods = [...'abcdefg'].map((name) => podServing(name, good));
    expect(judge(behind(pods, { secret })).message).toMatch(
      /^Every caller accepts the certificate served by a, b, c.* and \d more\.$/,
    );
  });
});

it('a server is Healthy only if each endpoint was seen, is reached, and is accepted by every caller', () => {
  /** Who accepts each chain is known from how it was made, and not from the code under test. */
  const issuers = new Map([
    [good, ca],
    [older, ca],
    [foreign, other],
  ]);
  const mostly = <T>(usual: T, ...rare: T[]) =>
    fc.oneof(
      { weight: 5, arbitrary: fc.constant(usual) },
      { weight: 1, arbitrary: fc.constantFrom(...rare) },
    );
  const chains = mostly(good, older, foreign, expired, misnamed, []);
  const endpoint = fc.record({
    chain: chains,
    by: mostly<Served['by']>('handshake', 'memory', 'mounts', 'nothing'),
    arrival: mostly<ProbedEndpoint['arrival']>(
      { kind: 'arrived' },
      LOST,
      { kind: 'unknown', cause: 'odd' },
      FORBIDDEN,
    ),
  });
  const port = fc.record({
    leadsTo: mostly<Port['leadsTo']>('endpoints', 'noSuchPort', 'unseen'),
    bundles: fc.array(mostly([ca, other], [ca], [other], [oldCa], []), {
      minLength: 1,
      maxLength: 2,
    }),
    endpoints: fc.array(endpoint, { maxLength: 3 }),
  });
  const worlds = fc.record({
    ports: fc.array(port, { minLength: 1, maxLength: 2 }),
    stored: fc.option(chains),
    isLikely: fc.boolean(),
    isStarting: fc.boolean(),
    probing: fc.constantFrom('ifNeeded', 'always', 'required'),
  });

  const seen = { healthy: 0, sound: 0 };
  const property = fc.property(
    worlds,
    ({ ports: drawn, stored, isLikely, isStarting, probing }) => {
      const ports = drawn.map(({ leadsTo, bundles, endpoints }, n): Port => {
        const service = { ...SERVICE, port: 443 + n };
        const entries = bundles.map((cas) => ({
          service,
          pem: cas.map(({ cert }) => cert).join(''),
        }));
        const pods = endpoints.map(({ chain, by, arrival }, place) =>
          podServing(`p${place}`, by === 'nothing' ? DOWN : { by, chain }, { arrival }),
        );
        return {
          leadsTo,
          callers: callersFrom(...entries),
          endpoints: pods,
          why: FORBIDDEN,
        } as Port;
      });
      const callers = ports.flatMap((each) => each.callers);
      const { state } = judge(
        serverWith(callers, [], {
          route: { kind: 'ports', ports, isStarting },
          probing,
          ...(stored && { secret: { ...secretWith(stored), isLikely } }),
        }),
      );

      const isSound = drawn.every(
        ({ leadsTo, bundles, endpoints }) =>
          leadsTo === 'endpoints' &&
          endpoints.length > 0 &&
          endpoints.every(
            ({ chain, by, arrival }) =>
              by !== 'nothing' &&
              !(arrival instanceof KubeError) &&
              arrival?.kind === 'arrived' &&
              bundles.every((cas) => cas.includes(issuers.get(chain)!)),
          ),
      );
      if (state === 'Healthy') expect(isSound).toBe(true);
      // Only the Secret can still be amiss, and that fails no call yet.
      if (isSound) expect(stored ? ['Healthy', 'Due'] : ['Healthy']).toContain(state);
      seen.healthy += Number(state === 'Healthy');
      seen.sound += Number(isSound);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 1500 });
  expect(seen.healthy).toBeGreaterThan(100);
  expect(seen.sound).toBeGreaterThan(seen.healthy);
});
