import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { at, failure, type Handler, json, object, secrets, standIn } from '../kube/stand-in.js';

const MEBIBYTE = 1024 * 1024;
const SPACES = gzipSync(Buffer.alloc(MEBIBYTE, ' '));

/** Gzip members may follow each other, so a huge reply costs the test next to nothing. */
const padded = (body: object, mebibytes: number) =>
  Buffer.concat([gzipSync(JSON.stringify(body)), ...Array<Buffer>(mebibytes).fill(SPACES)]);

const endlessPages =
  (items: object[], padding = 0): Handler =>
  (response, _request, count) => {
    const page = { metadata: { continue: String(count) }, items };
    if (padding === 0) return json(page)(response);
    return response.writeHead(200, { 'content-encoding': 'gzip' }).end(padded(page, padding));
  };

test.each([
  ['empty pages', endlessPages([]), '2000 pages', 2000],
  ['full pages', endlessPages(Array(5000).fill(object)), '250000 objects', 51],
  ['huge pages', endlessPages([], 64), '1073741824 bytes', 16],
])(
  'a list of endless %s is given up',
  async (_, handler, limit, pages) => {
    const { client, requests } = await standIn(handler);
    expect(await failure(client().list(secrets))).toMatchObject({
      code: 'BadResponse',
      message: `the list of secrets has more than ${limit}`,
    });
    expect(requests).toHaveLength(pages);
  },
  180_000,
);

test('a reply that would unpack to 8 GiB is dropped at the limit', async () => {
  const { client } = await standIn((response) =>
    response.writeHead(200, { 'content-encoding': 'gzip' }).end(padded(object, 8192)),
  );
  expect((await failure(client().get(secrets, at))).message).toContain('over 134217728 bytes');
});
