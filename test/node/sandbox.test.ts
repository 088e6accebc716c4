import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, inject, test } from 'vitest';
import { eventually } from '../support/eventually.js';
import { cgroupHierarchies } from '../support/node/cgroups.js';
import { nodePrograms } from '../support/node/programs.js';
import { startSandbox } from '../support/node/sandbox.js';

const { env } = await nodePrograms();

const RUN_A_NODE = `
  import { startNode } from './test/support/node/node.ts';
  import { deployShop } from './test/support/node/shop.ts';
  const node = await startNode(process.argv[1]);
  await deployShop(node, 'shop');
  const routes = await node.run('sh', '-c', 'ip -4 route; ip -6 route show default');
  console.log(JSON.stringify({ folder: node.folder, routes }));`;

const read = (...path: string[]) => readFileSync(join(...path), 'utf8').trim();

function cgroupsOf(folder: string): string[] {
  const name = `certrotor-node-${read(folder, 'owner')}`;
  return cgroupHierarchies().map(({ parent }) => join(parent, name));
}

/** With those of the cgroups below it, where the pods are. */
function processesIn(cgroup: string): string[] {
  return readdirSync(cgroup, { recursive: true, encoding: 'utf8' })
    .filter((path) => path.endsWith('cgroup.procs'))
    .flatMap((path) => read(cgroup, path).split('\n').filter(Boolean));
}

/** What a kubelet, containerd and kube-proxy change on a machine that they are given. */
function machine() {
  const sysctls = [
    'vm/overcommit_memory',
    'kernel/panic',
    'net/ipv4/ip_forward',
    'kernel/hostname',
  ];
  const paths = ['/var/lib/kubelet', '/run/containerd', '/var/log/pods', '/opt/containerd'];
  return {
    sysctls: sysctls.map((name) => read('/proc/sys', name)),
    paths: paths.filter(existsSync),
    mounts: read('/proc/self/mountinfo'),
    links: readdirSync('/sys/class/net'),
    rules: execFileSync('nft', ['--stateless', 'list', 'ruleset'], { env, encoding: 'utf8' }),
  };
}

test('a node with pods has no route out, changes nothing outside, and is gone after a SIGKILL', async ({
  onTestFinished,
}) => {
  const before = machine();
  const args = ['--import=tsx', '--input-type=module', '-e', RUN_A_NODE, inject('images')!];
  const run = spawn(process.execPath, args, {
    detached: true,
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  onTestFinished(() => void run.kill('SIGKILL'));
  const [line] = await Promise.race([once(createInterface(run.stdout), 'line'), once(run, 'exit')]);
  const { folder, routes } = JSON.parse(line);
  const cgroups = cgroupsOf(folder);
  const processes = processesIn(cgroups[0]);

  expect(routes).toMatch(/^10\.96\.0\.0\/16 dev node0/m);
  expect(routes).not.toMatch(/default|via/);
  expect(machine()).toEqual(before);
  expect(processes.length).toBeGreaterThan(10);

  process.kill(-run.pid!, 'SIGKILL');

  const left = () => [folder, ...cgroups, ...processes.map((id) => `/proc/${id}/ns/pid`)];
  await eventually('nothing is left', () => !left().some(existsSync));
  expect(machine()).toEqual(before);
});

test("inside, only the sandbox's own folder and network can be changed", async ({
  onTestFinished,
}) => {
  const sandbox = await startSandbox(env);
  onTestFinished(sandbox.stop);
  const own = ['/proc/sys/net/ipv4/ip_forward', sandbox.folder];
  const paths = ['/etc', '/dev', '/tmp', process.cwd(), '/proc/sys/vm/swappiness', ...own];
  const writable = await sandbox.run('find', ...paths, '-maxdepth', '0', '-writable');

  expect(writable.trim().split('\n')).toEqual(own);
  expect(await sandbox.run('readlink', '/proc/self/ns/net')).not.toContain(
    readlinkSync('/proc/self/ns/net'),
  );
});

test('a sandbox whose owner is killed too ends with it, and the next one removes its cgroups', async () => {
  const first = await startSandbox(env);
  const cgroups = cgroupsOf(first.folder);
  const init = `/proc/${read(first.folder, 'pid')}/ns/pid`;

  process.kill(Number(read(first.folder, 'owner')), 'SIGKILL');
  await first.stop();
  await eventually('its processes have ended', () => !existsSync(init));

  await eventually('its cgroups are gone', async () => {
    await (await startSandbox(env)).stop();
    return !cgroups.some(existsSync);
  });
});
