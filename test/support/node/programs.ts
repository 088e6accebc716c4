import { execFile } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { KUBERNETES } from '../programs/binaries.js';
import { condaBin, WITH_CONDA } from '../programs/conda.js';
import { debianPackages } from '../programs/debian.js';
import { obtain } from '../programs/obtain.js';
import { cgroupHierarchies } from './cgroups.js';

export type NodePrograms = Awaited<ReturnType<typeof nodePrograms>>;

async function checkPrivileges(): Promise<void> {
  if (process.platform !== 'linux' || process.getuid?.() !== 0)
    throw new Error('this is not root on Linux');
  await promisify(execFile)('unshare', ['--net', '--mount', '--cgroup', 'true']);
  cgroupHierarchies();
}

/** What a node is made of, and the environment in which to find it. None of it is installed. */
export async function nodePrograms() {
  const asRoot = 'Run the tests as root on Linux, outside a container or in a privileged one.';
  await obtain({ name: 'root, for a real node', advice: asRoot }, [checkPrivileges]);
  const [kubernetes, tools, debian] = await obtain(
    { name: "a node's programs", advice: `${WITH_CONDA} The rest comes from apt-get.` },
    [
      () =>
        Promise.all([
          condaBin(KUBERNETES),
          condaBin(['runc', 'cni-plugins', 'buildah', 'kubernetes-client=1.34']),
          debianPackages(['containerd', 'nftables', 'iproute2']),
        ]),
    ],
  );
  const system = ['/usr/sbin', '/usr/bin', '/sbin', '/bin'];
  const libraries = ['usr/lib', 'lib']
    .flatMap((path) => (existsSync(join(debian, path)) ? [join(debian, path)] : []))
    .flatMap((folder) => readdirSync(folder).map((name) => join(folder, name)))
    .filter((folder) => folder.includes('-linux-'));
  const unpacked = system.map((path) => join(debian, path));
  return {
    binaries: { etcd: join(kubernetes, 'etcd'), apiServer: join(kubernetes, 'kube-apiserver') },
    cni: join(dirname(tools), 'lib/cni'),
    env: {
      PATH: [kubernetes, tools, ...unpacked, ...system].join(':'),
      LD_LIBRARY_PATH: libraries.join(':'),
    },
  };
}
