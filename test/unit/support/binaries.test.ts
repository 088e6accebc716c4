import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { controlPlaneBinaries } from '../../support/programs/binaries.js';
import { listen, temporaryFolder } from '../../support/programs/processes.js';
import { systemProgram } from '../../support/programs/tools.js';

/** A machine with nothing installed, and a local server with an archive shaped like envtest's. */
async function bareMachine() {
  const tar = await systemProgram('tar');
  const folder = temporaryFolder();
  const assets = join(folder, 'controller-tools/envtest');
  mkdirSync(assets, { recursive: true });
  for (const name of ['etcd', 'kube-apiserver']) writeFileSync(join(assets, name), name);
  const bytes = gzipSync(execFileSync(tar, ['-cf', '-', '-C', folder, 'controller-tools']));
  let downloads = 0;
  const server = createServer((request, response) => {
    downloads++;
    response.writeHead(request.url === '/envtest.tar.gz' ? 200 : 404).end(bytes);
  });
  const url = `http://127.0.0.1:${await listen(server)}/envtest.tar.gz`;
  onTestFinished(() => {
    server.close().closeAllConnections();
    rmSync(folder, { recursive: true });
  });
  const archive = { url, sha512: createHash('sha512').update(bytes).digest('hex') };
  return {
    folder,
    assets,
    downloads: () => downloads,
    machine: { env: {}, cache: join(folder, 'cache'), archive },
  };
}

test('KUBEBUILDER_ASSETS comes first, and a wrong one is an error', async () => {
  const { machine, assets, folder, downloads } = await bareMachine();
  const from = (path: string) =>
    controlPlaneBinaries({ ...machine, env: { KUBEBUILDER_ASSETS: path } });
  expect((await from(assets)).etcd).toBe(join(assets, 'etcd'));
  await expect(from(folder)).rejects.toThrow(join(folder, 'kube-apiserver'));
  expect(downloads()).toBe(0);
});

test('conda on PATH is asked for conda-forge alone, before any archive', async () => {
  const { machine, assets, folder, downloads } = await bareMachine();
  const script = `#!/bin/sh\n/bin/mkdir "$5"; /bin/cp -R '${assets}' "$5/bin"; echo "$@" > '${folder}/args'`;
  writeFileSync(join(folder, 'conda'), script, { mode: 0o755 });
  await controlPlaneBinaries({ ...machine, env: { PATH: folder } });
  expect(readFileSync(join(folder, 'args'), 'utf8')).toContain(
    '--override-channels --channel conda-forge',
  );
  expect(downloads()).toBe(0);
});

test('without conda the archive is downloaded once', async () => {
  const { machine, downloads } = await bareMachine();
  const binaries = await controlPlaneBinaries(machine);
  expect(readFileSync(binaries.apiServer, 'utf8')).toBe('kube-apiserver');
  expect(await controlPlaneBinaries(machine)).toEqual(binaries);
  expect(downloads()).toBe(1);
});

test('callers that race agree on one copy', async () => {
  const { machine } = await bareMachine();
  const all = await Promise.all([1, 2, 3].map(() => controlPlaneBinaries(machine)));
  expect(new Set(all.map(({ etcd }) => etcd)).size).toBe(1);
  expect(readdirSync(machine.cache)).toHaveLength(2);
});

test('an archive with the wrong sum is refused and nothing is kept', async () => {
  const { machine } = await bareMachine();
  const archive = { ...machine.archive, sha512: '0'.repeat(128) };
  await expect(controlPlaneBinaries({ ...machine, archive })).rejects.toThrow('has SHA-512');
  expect(readdirSync(machine.cache)).toEqual([]);
});

test('with no source at all, the error says what to install', async () => {
  const { machine } = await bareMachine();
  const archive = { ...machine.archive, url: `${machine.archive.url}.gone` };
  await expect(controlPlaneBinaries({ ...machine, archive })).rejects.toThrow(
    /404\nInstall micromamba, or set KUBEBUILDER_ASSETS/,
  );
});
