import { mkdtemp } from 'node:fs/promises';
import { join } from 'node:path';
import { runCli } from '../cli.js';
import type { Access, Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { writeKubeconfig } from '../cluster/kubeconfig.js';

const rule = (group: string, verb: string, ...resources: string[]) => ({
  apiGroups: [group],
  verbs: [verb],
  resources,
});

/** What `scan` needs to see each part. */
export const RIGHTS = {
  callers: [
    rule(
      'admissionregistration.k8s.io',
      'list',
      'validatingwebhookconfigurations',
      'mutatingwebhookconfigurations',
    ),
    rule('apiregistration.k8s.io', 'list', 'apiservices'),
    rule('apiextensions.k8s.io', 'list', 'customresourcedefinitions'),
    rule('apiextensions.k8s.io', 'get', 'customresourcedefinitions'),
  ],
  services: [rule('', 'get', 'services'), rule('discovery.k8s.io', 'list', 'endpointslices')],
  certificates: [rule('cert-manager.io', 'get', 'certificates')],
  secrets: [rule('', 'get', 'secrets'), rule('', 'list', 'secrets')],
  pods: [
    rule('', 'list', 'pods'),
    rule('apps', 'list', 'deployments', 'statefulsets', 'daemonsets'),
  ],
  live: [rule('', 'get', 'pods/portforward', 'pods/proxy'), rule('', 'create', 'pods/portforward')],
};

/** Someone with a kubeconfig of these contexts, and nothing else. */
export async function scanner(plane: ControlPlane, contexts: Record<string, Access>) {
  const folder = await mkdtemp(join(plane.folder, 'scan-'));
  const kubeconfig = await writeKubeconfig(join(folder, 'kubeconfig'), contexts);
  const run = (args: string[], clockSkew = 0) =>
    runCli(['scan', ...args], { folder, env: { KUBECONFIG: kubeconfig }, clockSkew });
  return {
    folder,
    run,
    async json(args: string[] = [], clockSkew = 0) {
      const { code, stdout, stderr } = await run([...args, '-o', 'json'], clockSkew);
      if (!stdout) throw new Error(stderr);
      const results: Json[] = JSON.parse(stdout).results;
      return { code, results, of: (name: string) => results.find((each) => each.name === name) };
    },
  };
}
