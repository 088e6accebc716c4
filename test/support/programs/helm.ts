import { execFile } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { cp, mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { promisify } from 'node:util';
import { parseAllDocuments } from 'yaml';
import { type Exit, runCli } from '../cli.js';
import type { Json } from '../cluster/client.js';
import type { ControlPlane } from '../cluster/control-plane.js';
import { writeKubeconfig } from '../cluster/kubeconfig.js';
import { accountAccess } from '../cluster/rbac.js';
import { condaBin, WITH_CONDA } from './conda.js';
import { obtain } from './obtain.js';

/** The newest, or a version such as `3.18`. */
export function helmBin(version?: string): Promise<string> {
  return obtain({ name: version ? `helm ${version}` : 'helm', advice: WITH_CONDA }, [
    () => condaBin([version ? `kubernetes-helm=${version}` : 'kubernetes-helm']),
  ]);
}

/** Real helm, in a copy of infra/helm and the tests' charts, with this control plane as its only cluster. */
export async function createHelm(plane: ControlPlane, version?: string) {
  const program = join(await helmBin(version), 'helm');
  const folder = await mkdtemp(join(plane.folder, 'helm-'));
  await cp(new URL('../../../infra/helm', import.meta.url), folder, { recursive: true });
  await cp(new URL('../../fixtures/charts', import.meta.url), folder, { recursive: true });
  const KUBECONFIG = await writeKubeconfig(join(folder, 'admin'), { main: plane.adminAccess });

  /** `command` is split at spaces. Rejects unless helm succeeds. */
  async function run(command: string, values?: object): Promise<string> {
    const file = join(folder, `${randomUUID()}.json`);
    if (values) await writeFile(file, JSON.stringify(values));
    const args = [...command.split(' '), ...(values ? ['--values', file] : [])];
    const options = { cwd: folder, env: { HOME: folder, KUBECONFIG } };
    return (await promisify(execFile)(program, args, options)).stdout;
  }

  async function render(values: object, release = 'shop'): Promise<Json[]> {
    const yaml = await run(`template ${release} ./certrotor --namespace store`, values);
    return parseAllDocuments(yaml).flatMap((document) => document.toJS() ?? []);
  }

  /** Runs helm, and meanwhile plays the Job controller and the kubelet for its hooks. */
  async function release(
    namespace: string,
    command: string,
    values?: object,
    afterJob?: () => Promise<unknown>,
  ): Promise<Exit[]> {
    const helm = run(`${command} --namespace ${namespace} --timeout 90s`, values);
    const ended = Promise.allSettled([helm]).then(() => true);
    const exits: Exit[] = [];
    const jobs = `/apis/batch/v1/namespaces/${namespace}/jobs`;
    while (!(await Promise.race([ended, setTimeout(100, false)]))) {
      for (const job of (await plane.admin.get(jobs)).items) {
        if (job.status.startTime) continue;
        const own = await runPod(plane, namespace, job.spec.template);
        exits.push(...own);
        await afterJob?.();
        const status = endOfJob(own.every(({ code }) => code === 0));
        await plane.admin.merge(`${jobs}/${job.metadata.name}/status`, { status });
      }
    }
    await helm.catch((error) => {
      throw new Error([error, ...exits.map(({ stdout, stderr }) => stdout + stderr)].join('\n'));
    });
    return exits;
  }

  await run('dependency build ./example --skip-refresh');
  return { run, render, release };
}

/** The pod must be admitted. Then each container's arguments run with its account's token. */
export async function runPod(plane: ControlPlane, namespace: string, { metadata, spec }: Json) {
  await plane.admin.create(`/api/v1/namespaces/${namespace}/pods?dryRun=All`, {
    metadata: { ...metadata, name: 'hook' },
    spec,
  });
  const folder = await mkdtemp(join(plane.folder, 'pod-'));
  for (const { path, fieldRef } of spec.volumes[0].downwardAPI.items)
    await writeFile(join(folder, path), metadata.annotations[fieldRef.fieldPath.split("'")[1]]);
  const main = await accountAccess(plane, namespace, spec.serviceAccountName);
  const env = { KUBECONFIG: await writeKubeconfig(join(folder, 'account'), { main }) };
  return Promise.all<Exit>(spec.containers.map(({ args }: Json) => runCli(args, { folder, env })));
}

function endOfJob(succeeded: boolean): object {
  const now = new Date().toISOString();
  const types = succeeded ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
  return {
    startTime: now,
    conditions: types.map((type) => ({ type, status: 'True' })),
    ...(succeeded ? { completionTime: now, succeeded: 1 } : { failed: 1 }),
  };
}
