import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { runCli } from '../cli.js';
import { Crash, showsCrash } from '../crash.js';
import { createHelm } from '../programs/helm.js';
import { REPOSITORY } from './images.js';
import type { Node } from './node.js';

/**
 * Installs the chart for its own cluster as the manual says: the release, and for a configuration the RBAC that
 * `manifests` prints. The release and its namespace have one name.
 */
export async function installChart(
  node: Node,
  name: string,
  values: { server?: { config: object }; cronJob?: object; clusterName?: string },
) {
  const helm = await createHelm(node);
  const account = `${name}-certrotor`;
  const labels = { 'pod-security.kubernetes.io/enforce': 'restricted' };
  await node.admin.create('/api/v1/namespaces', { metadata: { name, labels } });
  const release = (verb: string, more: object = {}) =>
    helm.run(`${verb} ${name} ./certrotor --namespace ${name} --wait`, {
      image: { repository: REPOSITORY },
      ...values,
      ...more,
    });
  await release('install');

  if (values.server) {
    const folder = await mkdtemp(join(node.folder, 'chart-'));
    await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(values.server.config));
    const printing = ['manifests', '--name', account, '--namespace', name];
    await writeFile(join(folder, 'rbac.yaml'), (await runCli(printing, { folder })).stdout);
    await node.kubectl('apply', '-f', join(folder, 'rbac.yaml'));
  }

  const kubectl = (...args: string[]) => node.kubectl(`--namespace=${name}`, ...args);

  /** The kubelet would start a crashed container again, and the CronJob another Job. */
  async function expectNoCrash(): Promise<void> {
    const pods = `/api/v1/namespaces/${name}/pods`;
    for (const { metadata, status } of (await node.admin.get(pods)).items) {
      const [{ restartCount = 0, state = {} } = {}] = status.containerStatuses ?? [];
      const log = String((await node.admin.send('GET', `${pods}/${metadata.name}/log`)).body);
      if (restartCount > 0 || state.terminated?.exitCode > 1 || showsCrash(log))
        throw new Crash(`${metadata.name} crashed\n${JSON.stringify(status)}\n${log}`);
    }
  }

  return {
    account,
    kubectl,
    expectNoCrash,
    upgrade: (more: object) => expectNoCrash().then(() => release('upgrade', more)),
    uninstall: () =>
      expectNoCrash().then(() => helm.run(`uninstall ${name} --namespace ${name} --wait`)),
    /** Runs the image's CLI in the service's pod, and so with its account and configuration. */
    async exec(command: string) {
      const cli = ['node', '/opt/certrotor/certrotor.js', ...command.split(' '), '-o', 'json'];
      const { code, stdout, stderr } = await kubectl(
        'exec',
        `deployment/${account}`,
        '--',
        ...cli,
      ).then(
        (stdout) => ({ code: 0, stdout, stderr: '' }),
        (failure) => failure,
      );
      if (!stdout || showsCrash(stdout + stderr))
        throw new Crash(`${command} exited ${code}\n${stdout}${stderr}`);
      return { code, ...JSON.parse(stdout).results[0] };
    },
  };
}
