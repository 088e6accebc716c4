import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, expect, it, vi } from 'vitest';
import { parse } from 'yaml';
import { type Ran, run } from './run.js';

vi.setConfig({ testTimeout: 30_000 });

const folder = mkdtempSync(join(tmpdir(), 'certrotor-validate-'));
const file = join(folder, 'certrotor.yaml');
afterAll(() => rmSync(folder, { recursive: true }));

const SHOP = 'certificates: [{name: shop, secret: shop/tls, service: shop/hook}]\n';

function validate(text: string, ...args: string[]): Promise<Ran> {
  writeFileSync(file, text);
  return run(['validate', '--config', file, ...args]);
}

it('says in one line what is valid, though no file or variable that it names exists', async () => {
  const text = `${SHOP}discovery: {}
clusters: [{kubeconfig: ./absent}, {argocd: {}}]
hub: {kubeconfig: ./absent}
events: {auth: {token: {file: ./absent}, readToken: {env: ABSENT}}}`;
  expect(await validate(text)).toEqual({
    code: 0,
    stdout: `${file} is valid: 1 certificate, discovery, 2 cluster sources.\n`,
    stderr: '',
  });
});

it.each([
  [SHOP.replace('service', 'servcie'), [], /yaml:1:\d+: .*"service"/],
  ['concurrency: 4', [], /certificates.* is required/],
  [`${SHOP}defaults: {duration: 1h}\nschedule: 0 0 * * *`, [], /cannot keep up/],
  [`${SHOP}events: {auth: {token: {env: A}, readToken: {env: A}}}`, [], /must differ/],
  [`${SHOP}schedule: off`, ['--shard', '0/2'], /--shard cannot be combined/],
  [`${SHOP}rollout: {maxClusters: 1}`, ['--shard', '0/2'], /--shard cannot be combined/],
  [SHOP, ['--context', 'prod'], /reaches no cluster/],
  [SHOP, ['--cluster', 'prod'], /checks the whole file/],
])('refuses %j with %j', async (text, args, cause) => {
  const stderr = expect.stringMatching(cause);
  expect(await validate(text, ...args)).toEqual({ code: 2, stdout: '', stderr });
});

it('leaves the sink of fanOut to the environment of serve, and says so', async () => {
  const stderr = expect.stringContaining('K_SINK');
  expect(await validate(`${SHOP}events: {fanOut: true}`)).toMatchObject({ code: 0, stderr });
});

it.each(['json', 'yaml'])('gives either answer as %s', async (format) => {
  const valid = await validate(SHOP, '-o', format);
  expect(parse(valid.stdout)).toMatchObject({ file, valid: true, errors: [], certificates: 1 });
  const { code, stdout } = await validate(`${SHOP}concurency: 1`, '-o', format);
  const errors = [expect.stringContaining('yaml:2:1')];
  expect([code, parse(stdout)]).toEqual([2, { file, valid: false, errors }]);
});
