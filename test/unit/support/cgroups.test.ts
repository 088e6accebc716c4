import { expect, test } from 'vitest';
import { cgroupHierarchies } from '../../support/node/cgroups.js';

const ROOT = '/sys/fs/cgroup';
const mount = (path: string, type: string, options = 'rw', top = '/') =>
  `30 25 0:26 ${top} ${path} rw,relatime shared:4 - ${type} ${type} ${options}`;

function on(mounts: string[], memberships: string[], offered: Record<string, string> = {}) {
  const files: Record<string, string> = {
    '/proc/self/mountinfo': [mount('/', 'ext4'), ...mounts].join('\n'),
    '/proc/self/cgroup': memberships.join('\n'),
  };
  for (const [path, text] of Object.entries(offered))
    files[`${ROOT}${path}/cgroup.subtree_control`] = `${text}\n`;
  return cgroupHierarchies((path) => files[path] ?? '');
}

test('under v1 a node goes below our own cgroup in every hierarchy', () => {
  const mounts = [
    mount(ROOT, 'tmpfs'),
    mount(`${ROOT}/cpu,cpuacct`, 'cgroup', 'rw,cpu,cpuacct'),
    mount(`${ROOT}/cpuset`, 'cgroup', 'rw,cpuset'),
    mount(`${ROOT}/memory`, 'cgroup', 'rw,memory', '/docker/abc'),
    mount(`${ROOT}/systemd`, 'cgroup', 'rw,xattr,name=systemd'),
    mount(`${ROOT}/unified`, 'cgroup2'),
  ];
  const memberships = [
    '4:memory:/docker/abc/job',
    '3:cpu,cpuacct:/a',
    '2:cpuset:/',
    '1:name=systemd:/b',
    '0::/c',
  ];
  expect(on(mounts, memberships).map(({ parent }) => parent.replace(ROOT, ''))).toEqual([
    '/cpu,cpuacct/a',
    '/cpuset',
    '/memory/job',
    '/systemd/b',
    '/unified/c',
  ]);
});

test('under v2 it goes below the nearest cgroup that hands the controllers down', () => {
  const [mounts, memberships] = [[mount(ROOT, 'cgroup2')], ['0::/user.slice/user-0.slice/1.scope']];
  const offered = {
    '': 'cpuset cpu io memory pids',
    '/user.slice': 'cpu memory pids',
    '/user.slice/user-0.slice': 'cpuset memory pids',
  };
  expect(on(mounts, memberships, offered)).toEqual([{ mount: ROOT, parent: `${ROOT}/user.slice` }]);
  expect(() => on(mounts, memberships, { '': 'memory pids' })).toThrow('cpu, memory, pids');
});
