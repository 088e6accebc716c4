import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { ca, type Handler, json, standIn } from '../../unit/kube/stand-in.js';
import { withSmallHeap } from './small-heap.js';

const MEBIBYTE = 1024 * 1024;
const CHART_LIMIT = 512 * MEBIBYTE;
const SPACES = gzipSync(Buffer.alloc(MEBIBYTE, ' '));
const SERVERS: [protocol: string, start: (handler: Handler) => ReturnType<typeof standIn>][] = [
  ['HTTP/1.1', (handler) => standIn(handler)],
];

const request = withSmallHeap('requester.ts');
const times = <T>(length: number, make: (index: number) => T) =>
  Array.from({ length }, (_, index) => make(index));
const item = (more = {}) => ({ metadata: { name: 'shop', resourceVersion: '1', ...more } });
const withFields = (fieldsV1: unknown) => item({ managedFields: [{ fieldsV1 }] });

/** Gzip members may follow each other, so a huge reply costs the test next to nothing. */
const padded =
  (body: object, mebibytes: number): Handler =>
  (response) =>
    response
      .writeHead(200, { 'content-encoding': 'gzip' })
      .end(Buffer.concat([gzipSync(JSON.stringify(body)), ...times(mebibytes, () => SPACES)]));

const endlessPages =
  (items: (page: number) => object[], padding = 0): Handler =>
  (response, seen, count) => {
    const page = { metadata: { continue: String(count) }, items: items(count) };
    return (padding === 0 ? json(page) : padded(page, padding))(response, seen, count);
  };

const endlessBody: Handler = (response) => {
  const chunk = Buffer.alloc(MEBIBYTE, ' ');
  response.on('drain', () => response.write(chunk)).write(chunk);
};

/** As an API server, which gives as many as it is asked for. */
const honest =
  (total: number, objectAt: (index: number) => object): Handler =>
  (response, { url }) => {
    const query = new URLSearchParams(url.split('?')[1]);
    const from = Number(query.get('continue'));
    const to = Math.min(from + Number(query.get('limit')), total);
    response.write(`{"metadata": {"continue": "${to < total ? to : ''}"}, "items": [`);
    for (let index = from; index < to; index++) {
      response.write(JSON.stringify(objectAt(index)));
      response.write(index < to - 1 ? ',' : ']}');
    }
    response.end();
  };

describe.each(SERVERS)(
  'over %s, within the memory of the chart,',
  { timeout: 180_000 },
  (_, start) => {
    async function outcomeOf(read: string, handler: Handler): Promise<string> {
      const { url } = await start(handler);
      const { outcome, peak } = JSON.parse(await request(read, url, ca.cert));
      expect(peak).toBeLessThan(CHART_LIMIT);
      return outcome;
    }

    const KEPT = '134217728 bytes to keep in memory';
    const text = (letter: string) => () => [item({ uid: letter.padEnd(15 * MEBIBYTE, 'x') })];
    test.each([
      ['empty pages', endlessPages(() => []), '2000 pages'],
      ['full pages', endlessPages(() => times(5000, () => item())), '250000 objects'],
      ['padded pages', endlessPages(() => [], 15), '1073741824 bytes'],
      ['long text', endlessPages(text('x')), KEPT],
      ['text of two bytes a letter', endlessPages(text('€')), KEPT],
      ['empty objects', endlessPages(() => [withFields(times(120_000, () => ({})))]), KEPT],
      [
        'keys that never recur',
        endlessPages((page) => [withFields(times(80_000, (n) => ({ [`${page}.${n}`]: {} })))]),
        KEPT,
      ],
    ])('a list of endless %s is given up', async (_, handler, limit) => {
      expect(await outcomeOf('list', handler)).toBe(
        `BadResponse: the list of namespaces has more than ${limit}`,
      );
    });

    const dense = `[${'{},'.repeat(5_000_000)}{}]`;
    test.each<[string, string, Handler, string]>([
      ['never ends', 'get', endlessBody, 'over 16777216 bytes'],
      ['would unpack to 8 GiB', 'get', padded(item(), 8192), 'over 16777216 bytes'],
      ['is too large however few are asked for', 'list', endlessBody, 'over 16777216 bytes'],
      ['is millions of values', 'get', (response) => response.end(dense), 'over 250000 values'],
      [
        'fails with as many',
        'get',
        (response) => response.writeHead(400).end(dense),
        'over 250000 values',
      ],
      [
        'is all faults',
        'get',
        json(item({ ownerReferences: times(120_000, () => ({})) })),
        'malformed',
      ],
      [
        'has a huge token',
        'list',
        json({ metadata: { continue: 'x'.repeat(MEBIBYTE) }, items: [] }),
        'malformed',
      ],
    ])('a reply that %s is refused', async (_, read, handler, cause) => {
      expect(await outcomeOf(read, handler)).toMatch(new RegExp(`^BadResponse: .*${cause}`));
    });

    test('lists of targets that are all just within their limits can be kept together', async () => {
      const uid = 'x'.repeat(MEBIBYTE);
      // Providers are listed only where their CRD is.
      const object = (index: number) => ({
        ...item({ uid, name: index === 0 ? 'providers.externaldata.gatekeeper.sh' : `n${index}` }),
        spec: { group: 'example.com' },
      });
      const cluster: Handler = (response, seen, count) => {
        if (!seen.url.includes('limit=')) return json(object(0))(response);
        const total = seen.url.includes('customresourcedefinitions') ? 63 : 23;
        return honest(total, object)(response, seen, count);
      };
      expect(await outcomeOf('targets', cluster)).toMatch(
        /^63 CRDs, 92 others, .*conversion webhooks has more than 25165824 bytes/,
      );
    });

    test('2,000 large CRDs that kubectl applied are listed', async () => {
      const applied = '{"a":[1,2]},'.repeat(17_100);
      const annotations = { 'kubectl.kubernetes.io/last-applied-configuration': applied };
      const managedFields = [{ manager: 'kubectl', fieldsV1: { 'f:spec': { 'f:group': {} } } }];
      const crds = honest(2000, (index) => item({ name: `n${index}`, annotations, managedFields }));
      const cluster: Handler = (response, seen, count) =>
        seen.url.includes('customresourcedefinitions')
          ? crds(response, seen, count)
          : json({ metadata: {}, items: [] })(response);
      expect(await outcomeOf('crds', cluster)).toBe('2000 CRDs');
    });

    test('20,000 namespaces with many labels are listed', async () => {
      const keys = times(12, (index) => `platform.example.com/label-${index}`);
      const fields = Object.fromEntries(keys.map((key) => [`f:${key}`, {}]));
      const namespace = item({
        labels: Object.fromEntries(keys.map((key) => [key, 'some-value'])),
        annotations: { note: 'x'.repeat(500) },
        managedFields: [{ manager: 'helm', fieldsV1: { 'f:metadata': { 'f:labels': fields } } }],
      });
      expect(
        await outcomeOf(
          'list',
          honest(20_000, () => namespace),
        ),
      ).toBe('20000 namespaces');
    });
  },
);
