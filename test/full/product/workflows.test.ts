import { execFile } from 'node:child_process';
import { cp, readFile, rm, writeFile } from 'node:fs/promises';
import { createServer } from 'node:http';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { parse } from 'yaml';
import { condaBin, WITH_CONDA } from '../../support/programs/conda.js';
import { helmBin } from '../../support/programs/helm.js';
import { obtain } from '../../support/programs/obtain.js';
import { listen, temporaryFolder } from '../../support/programs/processes.js';

interface Job {
  readonly needs?: string | string[];
  readonly uses?: string;
  readonly permissions: Record<string, string>;
  readonly steps?: { readonly id?: string; readonly run?: string }[];
}

const run = promisify(execFile);
const workflow: { permissions: object; jobs: Record<string, Job> } = parse(
  await readFile('.github/workflows/release.yml', 'utf8'),
);
const { version } = JSON.parse(await readFile('package.json', 'utf8'));
const CHART = 'infra/helm/certrotor/Chart.yaml';

/** A copy of these paths, in which commands run as on a runner, with `bin` on the PATH. */
async function checkout(bin: string, paths: readonly string[]) {
  const cwd = temporaryFolder();
  onTestFinished(() => rm(cwd, { recursive: true }));
  for (const path of paths) await cp(path, join(cwd, path), { recursive: true });
  const context = {
    PATH: [bin, dirname(process.execPath), process.env.PATH].join(delimiter),
    HOME: cwd,
    GITHUB_OUTPUT: join(cwd, 'output'),
    GITHUB_SERVER_URL: 'https://github.example',
    GITHUB_REPOSITORY: 'Some-Owner/CertRotor',
  };
  const read = (path: string) => readFile(join(cwd, path), 'utf8');
  return {
    read,
    edit: async (path: string, from: string | RegExp, to: string) =>
      writeFile(join(cwd, path), (await read(path)).replace(from, to)),
    shell: (script: string, env: object = {}) =>
      run('bash', ['--norc', '-eo', 'pipefail', '-c', script], {
        cwd,
        env: { ...context, ...env },
      }),
  };
}

const sources = async () => checkout(await helmBin(), ['package.json', 'LICENSE', dirname(CHART)]);

function step(id: string): string {
  const steps = Object.values(workflow.jobs).flatMap((job) => job.steps ?? []);
  const script = steps.find((step) => step.id === id)?.run;
  if (!script) throw new Error(`The workflow has no script ${id}`);
  return script;
}

test('every workflow passes actionlint, with its scripts under shellcheck', async () => {
  const bin = await obtain({ name: 'actionlint', advice: WITH_CONDA }, [
    () => condaBin(['actionlint', 'shellcheck']),
  ]);
  const { shell, edit } = await checkout(bin, ['.github']);
  // By .git it finds the root, and so the workflow that another one calls.
  const lint = () => shell('mkdir -p .git && actionlint -pyflakes=');
  expect((await lint()).stdout).toBe('');

  await edit('.github/workflows/release.yml', '"$CHANNEL"', '$CHANNEL');
  await expect(lint()).rejects.toMatchObject({ stdout: expect.stringContaining('SC2086') });
});

test('a job that can publish or sign waits for the tests, and installs no dependency', () => {
  const { jobs, permissions } = workflow;
  const before = (name: string): string[] =>
    [jobs[name]?.needs ?? []].flat().flatMap((needed) => [needed, ...before(needed)]);
  const writers = Object.entries(jobs).filter(([, job]) =>
    Object.values(job.permissions).includes('write'),
  );

  expect(permissions).toEqual({});
  expect(jobs.test?.uses).toBe('./.github/workflows/ci.yml');
  expect(writers.map(([name]) => name)).toEqual(['package', 'image', 'chart']);
  for (const [name, { steps }] of writers) {
    expect(before(name)).toEqual(expect.arrayContaining(['names', 'test']));
    expect(JSON.stringify(steps)).not.toMatch(/npm (ci|install|pack|run)|npx|secrets\./);
    expect([name, ...before(name)]).toContain('package');
  }
});

test("the package's own version can be tagged, and its chart runs the published image", async () => {
  const { shell, read } = await sources();
  const IMAGE = 'ghcr.io/some-owner/certrotor';
  await shell(step('names'), { GITHUB_REF_NAME: `v${version}` });
  expect(await read('output')).toBe(`version=${version}\nimage=${IMAGE}\n`);

  await shell(step('pack-chart'), { IMAGE });
  const { stdout } = await shell(
    `helm template release/chart/certrotor-${version}.tgz --set cronJob.enabled=true --set-json 'server.config={"discovery":{}}'`,
  );
  expect(stdout).toContain(`image: "${IMAGE}:${version}"`);
});

test('a version is published once, and a refusal says what to set up', async () => {
  const versions: Record<string, object> = { '1.0.0': { name: 'sample', version: '1.0.0' } };
  let [isTrusted, uploads] = [false, 0];
  const registry = createServer((request, response) => {
    if (request.method === 'PUT' && !isTrusted) return void response.writeHead(404).end('{}');
    if (request.method === 'PUT' && ++uploads)
      versions['1.1.0'] = { name: 'sample', version: '1.1.0' };
    response.end(JSON.stringify({ name: 'sample', 'dist-tags': { latest: '1.0.0' }, versions }));
  });
  const address = `//127.0.0.1:${await listen(registry)}/`;
  onTestFinished(() => void registry.close().closeAllConnections());
  const { shell } = await checkout(dirname(process.execPath), []);
  await shell(`
    printf '%s\\n' registry=http:${address} ${address}:_authToken=unused update-notifier=false >.npmrc
    mkdir -p package release/package
    echo '{"name": "sample", "version": "1.1.0"}' >package/package.json
    tar -czf release/package/sample.tgz package`);
  const publish = () => shell(step('publish-package'), { CHANNEL: 'latest' });

  await expect(publish()).rejects.toMatchObject({
    stdout: expect.stringContaining('releasing.md'),
  });
  isTrusted = true;
  await publish();
  expect([(await publish()).stdout, uploads]).toEqual([expect.stringContaining('already'), 1]);
});

test.for([
  ['package.json', /"version": ".*"/, '"version": "9.9.9"', 'version in package.json is 9.9.9'],
  [CHART, /^version: .*/m, 'version: 9.9.9', 'but version in Chart.yaml is 9.9.9'],
  [CHART, /^appVersion: .*/m, 'appVersion: "9.9.9"', 'appVersion in Chart.yaml is 9.9.9'],
] as const)('a tag is refused when %s differs in %s', async ([file, from, to, message]) => {
  const { shell, edit } = await sources();
  await edit(file, from, to);
  await expect(shell(step('names'), { GITHUB_REF_NAME: `v${version}` })).rejects.toMatchObject({
    stdout: expect.stringContaining(message),
  });
});

test.for(['v1', 'v1.2.3+build', 'very-good'])('the tag %s is refused', async (GITHUB_REF_NAME) => {
  const { shell } = await sources();
  await expect(shell(step('names'), { GITHUB_REF_NAME })).rejects.toMatchObject({
    stdout: expect.stringContaining('must be like v1.2.3'),
  });
});
