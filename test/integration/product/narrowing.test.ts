import { afterAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { runCli } from '../../support/cli.js';
import { startControlPlane } from '../../support/cluster/control-plane.js';
import { createOperator } from '../../support/operator.js';
import { freePort } from '../../support/programs/processes.js';
import { installProduct } from '../../support/webhook/product.js';
import { mounted } from '../../support/webhook/product-shapes.js';

const plane = await startControlPlane();
const [shop, wiped] = await Promise.all([
  installProduct(plane, 'shop/hook', mounted()),
  installProduct(plane, 'wiped/hook', mounted()),
]);
afterAll(() => Promise.all([shop.pod, wiped.pod, plane].map((each) => each.stop())));
await wiped.setBundle('');

const dead = { ...plane.product, server: `https://127.0.0.1:${await freePort()}` };
const cli = await createOperator(
  plane.folder,
  { main: plane.product, dead },
  {
    certificates: [{ name: 'store', secret: 'shop/certs', service: 'shop/hook', mode: 'monitor' }],
    discovery: {},
  },
);

describe.each([
  ['scan', 'shop/hook'],
  ['status', 'store'],
])('%s', (command, shopName) => {
  const run = (flags: string) => runCli(`${command} --context main ${flags}`.split(' '), cli);

  test.each([
    ['store', [shopName], 0],
    ['shop/hook', [shopName], 0],
    ['-n shop', [shopName], 0],
    ['--namespace wiped', ['wiped/hook'], 1],
    ['hook -n wiped', ['wiped/hook'], 1],
    ['--state broken', ['wiped/hook'], 1],
  ])('%s gives %j', async (flags, names, exit) => {
    const { code, results } = await cli.run(`${command} --context main ${flags}`);
    expect([results.map(({ name }) => name), code]).toEqual([names, exit]);
  });

  test.each([
    ['-n shpo', /nothing is in the namespace "shpo" in any selected cluster/],
    ['-n shopp', /did you mean "shop"/],
    ['shop/absent', /no "shop\/absent" is found in any selected cluster/],
    ['store -n wiped', /no "store" is in the namespace "wiped"/],
  ])('%s matches nothing, and is refused', async (flags, cause) => {
    expect(await run(flags)).toEqual({ code: 2, stdout: '', stderr: expect.stringMatching(cause) });
  });

  test('a cluster that cannot be read may have the match, and stays in the report', async () => {
    const { code, results, stderr } = await cli.run(`${command} -n absent`);
    expect([code, results.map(({ cluster }) => cluster)]).toEqual([1, ['dead']]);
    expect(stderr).toContain('nothing is in the namespace "absent" in what could be read');
  });

  test.each(['table', 'html'])(
    'a failure that --state hides still counts in %s',
    async (format) => {
      const { code, stdout, stderr } = await run(`--state healthy -o ${format}`);
      expect([code, stderr]).toEqual([1, 'note: --state hides 1 Broken or Unreachable result\n']);
      expect(stdout).not.toContain('CABundleMissing');
      expect(stdout).toMatch(/1 Broken|Calls to \S+ fail in main.*1 result hidden by --state/);
    },
  );

  test("-o yaml is the JSON's data", async () => {
    const { stdout } = await run('-o yaml');
    expect(stdout).toMatch(/^results:\n/);
    expect(parse(stdout)).toEqual(JSON.parse((await run('-o json')).stdout));
  });

  test('what is healthy takes one line, and -o wide tells the rest', async () => {
    expect((await run('-n shop')).stdout).toMatch(/^CLUSTER.*\nmain .* Healthy .*\n\n/);
    const { stdout } = await run('-n shop -o wide');
    expect(stdout).toMatch(/ Healthy .*\n {4}\S/);
    expect(stdout).toMatch(command === 'scan' ? /Owner: / : /ISSUER +SERIAL +NAMES\n.*hook\.shop/);
  });
});
