import { describe, expect, it } from 'vitest';
import { type Expiring, judgeServer, type Sight } from '../../../../lib/servers/verdict.js';
import { readCertificates } from '../../../../lib/pki/certificate.js';
import { DAY, makeCa, makeLeaf, type Pair } from '../../../support/pki.js';
import {
  type Entry,
  HOST,
  SERVICE,
  serversCalledBy,
} from '../../../support/webhook/observations.js';

describe('servers', () => {
  const names = (...entries: Entry[]) => serversCalledBy(...entries).map(({ name }) => name);

  it('a Service is one server, by whatever port or URL it is called', () => {
    const entries = [{}, { service: { ...SERVICE, port: 8443 } }, { url: `https://${HOST}/a` }];
    expect(serversCalledBy(...entries)).toMatchObject([
      { name: 'shop/hook', callers: { length: 3 } },
    ]);
  });

  it('a URL is named by its host, with the port only where that tells two apart', () => {
    const urls = [
      'shop.example/a',
      'shop.example/b',
      '[::1]:1',
      '[::1]:2',
      'a.test',
      'a.test:8443',
    ];
    expect(names(...urls.map((url) => ({ url: `https://${url}` })))).toEqual([
      '[::1]:1',
      '[::1]:2',
      'a.test:443',
      'a.test:8443',
      'shop.example',
    ]);
  });
});

describe('the verdict', async () => {
  const ca = await makeCa();
  const [oldCa, nearCa] = [await makeCa({ days: [-9, -1] }), await makeCa({ days: [-9, 20] })];
  const leaf = (from: Pair, options: Parameters<typeof makeLeaf>[1] = {}) =>
    makeLeaf(from, { names: [HOST], ...options });
  const seen = (...pairs: Pair[]): Sight => ({
    kind: 'seen',
    chain: pairs.flatMap(({ cert }) => readCertificates(cert)),
    where: 'there',
  });
  const unseen: Sight = { kind: 'unseen', why: 'it is forbidden' };
  const isNear = ({ certificate }: Expiring) => certificate.notAfter < Date.now() + 30 * DAY;
  const judge = (sight: Sight, entries: Entry[], isDue = isNear) =>
    judgeServer({ server: serversCalledBy(...entries)[0], sight, now: Date.now(), isDue });
  const good = seen(await leaf(ca));
  const trusting = { pem: ca.cert };
  const nearMiddle = await makeCa({ subject: 'CN=middle', days: [-1, 9] }, ca);

  it.for<[string, Sight, Entry, string]>([
    ['a good leaf', good, trusting, 'Healthy Valid'],
    ['an expired leaf', seen(await leaf(ca, { days: [-9, -1] })), trusting, 'Broken Expired'],
    ['an early leaf', seen(await leaf(ca, { days: [1, 99] })), trusting, 'Broken NotYetValid'],
    ['another name', seen(await leaf(ca, { names: ['x'] })), trusting, 'Broken NameMissing'],
    ['a client', seen(await leaf(ca, { usage: 'clientAuth' })), trusting, 'Broken WrongUsage'],
    ['no leaf', seen(), trusting, 'Broken CertificateUnreadable'],
    ['another CA', good, { pem: nearCa.cert }, 'Broken CABundleMismatch'],
    [
      'its CA expired beside a good one',
      seen(await leaf(oldCa)),
      { pem: oldCa.cert + ca.cert },
      'Broken CAExpired',
    ],
    ['an old CA beside its own', good, { pem: nearCa.cert + ca.cert }, 'Healthy Valid'],
    ['a near intermediate', seen(await leaf(nearMiddle), nearMiddle), trusting, 'Due CARenewalDue'],
    ['unseen, with a good CA', unseen, trusting, 'Skipped CertificateUnseen'],
    ['unseen, with a near CA', unseen, { pem: nearCa.cert }, 'Due CARenewalDue'],
    ['unseen, with an expired CA', unseen, { pem: oldCa.cert }, 'Broken CAExpired'],
    ['unseen, with no CA', unseen, {}, 'Broken CABundleMissing'],
    ['unseen, with a placeholder', unseen, { pem: '\n' }, 'Broken CABundleMissing'],
    ['in no Secret', { kind: 'none', why: 'none' }, trusting, 'Healthy CABundleValid'],
    [
      'public roots',
      { kind: 'none', why: 'none' },
      { url: 'https://a.test' },
      'Skipped CertificateUnseen',
    ],
    ['no verification', unseen, { kind: 'APIService', inert: 'skips' }, 'Skipped NotVerified'],
    ['no Service', { kind: 'no-service' }, trusting, 'Broken ServiceMissing'],
    [
      'a CRD left over',
      { kind: 'no-service' },
      { kind: 'CustomResourceDefinition' },
      'Skipped NotInstalled',
    ],
  ])('of %s', ([, sight, entry, expected]) => {
    const { state, reason } = judge(sight, [entry]);
    expect(`${state} ${reason}`).toBe(expected);
  });

  it('one failing caller breaks the server, and is the only one named', () => {
    const { state, failing, message } = judge(good, [trusting, {}]);
    expect([state, failing.map(({ source }) => source.name)]).toEqual(['Broken', ['c1']]);
    expect(message).not.toContain('c0');
  });

  it('a leaf that will be renewed does not hide a CA that will not', async () => {
    const sight = seen(await leaf(nearCa, { days: [-1, 5] }));
    expect(judge(sight, [{ pem: nearCa.cert }], ({ role }) => role === 'ca')).toMatchObject({
      reason: 'CARenewalDue',
      first: { role: 'leaf' },
      due: { role: 'ca' },
    });
  });
});
