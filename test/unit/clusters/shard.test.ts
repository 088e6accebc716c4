import { expect, test } from 'vitest';
import { toCluster, unreadable } from '../../../lib/clusters/cluster.js';
import { inShard, parseShard, shardOf } from '../../../lib/clusters/selection.js';
import { KubeError } from '../../../lib/kube/errors.js';

const NAMES = Array.from({ length: 10_000 }, (_, index) => `prod-${index}`);

test('a name has the same shard in every release', () => {
  const shardsOf = (name: string) => [1, 2, 3, 16, 1000].map((count) => shardOf(name, count));
  expect(['home', 'away', 'prod-eu', 'zürich'].map(shardsOf)).toEqual([
    [0, 0, 0, 4, 550],
    [0, 1, 1, 14, 573],
    [0, 1, 1, 15, 443],
    [0, 1, 1, 1, 657],
  ]);
});

test.for([2, 3, 10])('%i shards are within a tenth of an even share', (count) => {
  const owners = NAMES.map((name) => shardOf(name, count));
  for (let index = 0; index < count; index++) {
    const { length } = owners.filter((owner) => owner === index);
    expect(Math.abs((length * count) / NAMES.length - 1)).toBeLessThan(0.1);
  }
});

test('a fifth shard takes a fifth of the clusters, and no other moves', () => {
  const moved = NAMES.filter((name) => shardOf(name, 4) !== shardOf(name, 5));
  expect(new Set(moved.map((name) => shardOf(name, 5)))).toEqual(new Set([4]));
  expect(moved.length / NAMES.length).toBeCloseTo(0.2, 1);
});

test('a cluster is in one shard, and a source that cannot be read is in all', () => {
  const credentials = new KubeError('BadCredentials', 'none');
  const names = NAMES.slice(0, 30);
  const fleet = [
    ...names.map((name) => ({ name, labels: {}, source: 'test', credentials })),
    unreadable('hub', {}, credentials),
  ].map((listing) => toCluster(listing, {}));
  const chosen = [0, 1, 2].flatMap((index) => inShard(fleet, { index, count: 3 }));
  expect(chosen.map(({ name }) => name).sort()).toEqual([...names, 'hub', 'hub', 'hub'].sort());
});

test.for([
  ['', /INDEX\/COUNT/],
  ['/4', /INDEX\/COUNT/],
  ['-1/4', /INDEX\/COUNT/],
  ['$(SHARD_INDEX)/4', /INDEX\/COUNT/],
  ['4/4', /INDEX must be from 0 to 3/],
  ['0/0', /COUNT must be from 1 to 1000/],
  ['0/1001', /COUNT must be from 1 to 1000/],
] as const)('the shard "%s" is refused', ([text, message]) => {
  expect(() => parseShard(text)).toThrow(message);
});
