import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

export interface Hierarchy {
  readonly mount: string;
  /** The folder of the cgroup below which a node gets its own. */
  readonly parent: string;
}

const ROOT = '/sys/fs/cgroup';
const NEEDED = ['cpu', 'memory', 'pids'];

/** As near to this process's own cgroups as can be, so that their limits hold for the node too. */
export function cgroupHierarchies(
  read = (path: string) => readFileSync(path, 'utf8'),
): Hierarchy[] {
  const rows = (path: string, separator: string) =>
    read(path)
      .trim()
      .split('\n')
      .map((line) => line.split(separator));
  const memberships = rows('/proc/self/cgroup', ':');

  const all = rows('/proc/self/mountinfo', ' ').flatMap((fields) => {
    const [, , , top, mount] = fields;
    const [type, , options] = fields.slice(fields.indexOf('-') + 1);
    if (!type.startsWith('cgroup') || !mount.startsWith(ROOT)) return [];
    const isOf = (controllers: string) =>
      type === 'cgroup2' ? !controllers : options.split(',').includes(controllers.split(',')[0]);
    const path = memberships.find(([, controllers]) => isOf(controllers))?.slice(2);
    // In a container, the mount may begin below the hierarchy's root.
    return path ? [{ mount, parent: join(mount, path.join(':').slice(top.length), '.') }] : [];
  });
  if (all.length === 0) throw new Error(`no cgroups are mounted at ${ROOT}`);

  const v2 = all.find(({ mount }) => mount === ROOT);
  if (!v2) return all;
  // Only a cgroup without processes hands controllers down, and enabling one would change the machine.
  for (let { parent } = v2; parent.startsWith(ROOT); parent = dirname(parent)) {
    const offered = read(join(parent, 'cgroup.subtree_control')).split(/\s/);
    if (NEEDED.every((name) => offered.includes(name))) return [{ mount: ROOT, parent }];
  }
  throw new Error(
    `no cgroup above this process has ${NEEDED.join(', ')} in cgroup.subtree_control`,
  );
}
