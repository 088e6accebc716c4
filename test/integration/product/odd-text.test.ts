import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runCli } from '../../support/cli.js';
import { startServe } from '../../support/serve.js';
import { folderWith } from '../../unit/kube/stand-in.js';

const ODD = 'a\x1b[2Jb\rc\x9bd\u202ee';
const SHOWN = 'a\\u001b[2Jb\\u000dc\\u009bd\\u202ee';
const LONG = 'z'.repeat(900_000);
const HEADER = { apiVersion: 'certrotor/v1', kind: 'Fleet' };
const CERTIFICATE = { name: 'shop', secret: 'shop/tls', service: 'shop/hook' };

function expectTame(text: string) {
  expect(text).not.toMatch(/(?!\n)[\p{Cc}\u202e]/u);
  expect(text).not.toMatch(/z{601}/);
  expect(text.length).toBeLessThan(100_000);
}

/** Every context fails before it dials. */
function fleet() {
  const contexts = [
    { name: ODD, context: { cluster: ODD } },
    { name: LONG, context: { cluster: 'z '.repeat(450_000) } },
  ];
  const config = { ...HEADER, clusters: [{ kubeconfig: 'fleet' }], certificates: [CERTIFICATE] };
  return folderWith({
    'fleet/config': JSON.stringify({ contexts }),
    [`fleet/${ODD}.yaml`]: '[',
    'certrotor.yaml': JSON.stringify(config),
  });
}

test.each([
  'status',
  'status -o json',
  'clusters',
  'scan -o csv',
  'discover --config certrotor.yaml',
  'status --cluster none',
])('%s escapes odd names and cuts long ones', async (command) => {
  const { stdout, stderr } = await runCli(command.split(' '), { folder: fleet() });
  const text = (stdout + stderr).replaceAll('\r\n', '\n');
  expectTame(text);
  expect(text.replaceAll('\\\\', '\\')).toContain(SHOWN);
});

test('so do the metrics, the status and the log of serve', async () => {
  const serve = await startServe([], { folder: fleet() });
  try {
    await serve.logged(/^swept/);
    const pages = ['/metrics', '/status'].map(async (path) =>
      (await fetch(serve.url + path)).text(),
    );
    for (const text of [...(await Promise.all(pages)), JSON.stringify(serve.logs)]) {
      expectTame(text);
      expect(text.replaceAll('\\\\', '\\')).toContain(SHOWN);
    }
  } finally {
    await serve.stop();
  }
});

test('a bad value or key in the configuration is cut short, and keeps its place and cause', async () => {
  const folder = folderWith();
  for (const [entry, cause] of [
    [{ mode: ODD + LONG }, 'is not allowed; choose from'],
    [{ secret: ODD + 'z\n'.repeat(300_000) }, 'secret: '],
    [{ [ODD]: 1 }, 'unknown key'],
  ] as const) {
    const config = { ...HEADER, certificates: [{ ...CERTIFICATE, ...entry }] };
    await writeFile(join(folder, 'certrotor.yaml'), JSON.stringify(config));
    const { code, stderr } = await runCli(['status'], { folder });
    expectTame(stderr);
    expect([code, stderr.split('\n').length]).toEqual([2, 2]);
    expect(stderr).toMatch(new RegExp(`certrotor.yaml:1:\\d+: certificates.*${cause}`));
  }
});
