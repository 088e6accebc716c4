import { expect, test } from 'vitest';
import { type Cluster, toCluster, unreadable } from '../../../lib/clusters/cluster.js';
import { selectClusters } from '../../../lib/clusters/selection.js';
import { KubeError } from '../../../lib/kube/errors.js';
import { parseSelector } from '../../../lib/util/selector.js';

const fleet = [
  { name: 'eu-1', labels: { env: 'prod' } },
  { name: 'eu-2', labels: { env: 'dev' } },
  { name: 'us-1', labels: { env: 'prod' } },
] as unknown as Cluster[];

const select = (text: string, globs?: string[], clusters = fleet) =>
  selectClusters(clusters, { globs, selector: { text, requirements: parseSelector(text) } }).map(
    ({ name }) => name,
  );

test('a cluster must pass both the globs and the selector', () => {
  expect(select('env=prod')).toEqual(['eu-1', 'us-1']);
  expect(select('env=prod', ['eu-*'])).toEqual(['eu-1']);
});

test('a selector that leaves none is refused, with the labels that there are', () => {
  expect(() => select('env=prd')).toThrow('"env=prd"; their labels are: env=dev, env=prod');
  expect(() => select('env=dev', ['us-*'])).toThrow('no cluster of --cluster matches');
});

test('a source that cannot be read is reported, since it may hold a match', () => {
  const lost = toCluster(unreadable('hub', {}, new KubeError('Timeout', 'late')), {});
  expect(select('env=edge', [], [...fleet, lost])).toEqual(['hub']);
});
