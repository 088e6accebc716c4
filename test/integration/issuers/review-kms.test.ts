import { X509Certificate } from 'node:crypto';
import { execFile } from 'node:child_process';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect } from 'vitest';
import { DAY } from '../../../lib/util/time.js';
import { runCli } from '../../support/cli.js';
import { startFront } from '../../support/front.js';
import { fingerprints, makeCa } from '../../support/pki.js';
import { awsEnvironment, startMoto } from '../../support/programs/moto.js';
import { opensslBinary } from '../../support/programs/tools.js';
import { useCluster } from '../../support/scenario.js';

const openssl = await opensslBinary();
const { plane, test } = await useCluster();
const moto = await startMoto(plane.folder);
afterAll(() => moto.stop());

const reply = await fetch(moto.endpoint, {
  method: 'POST',
  headers: {
    'x-amz-target': 'TrentService.CreateKey',
    'content-type': 'application/x-amz-json-1.1',
    authorization: 'AWS4-HMAC-SHA256 Credential=testing/20260101/eu-west-1/kms/aws4_request',
  },
  body: JSON.stringify({ KeySpec: 'ECC_NIST_P256', KeyUsage: 'SIGN_VERIFY' }),
});
const keyId: string = JSON.parse(await reply.text()).KeyMetadata.Arn;
const folder = await mkdtemp(join(plane.folder, 'kms-'));
const kmsCa = async (...args: string[]) =>
  (await runCli(['kms-ca', '--key-id', keyId, ...args], { folder, env: moto.env })).stdout;

/** A source is sorted by fingerprint, and this is the unlucky half of the cases. */
async function reissuedRoot() {
  for (;;) {
    const old = await makeCa({ subject: 'CN=root', days: [-100, 10] });
    const again = await makeCa({ subject: 'CN=root', key: old.key });
    if (fingerprints(old.cert)[0] < fingerprints(again.cert)[0]) return { old, again };
  }
}

test.concurrent(
  'of two certificates for one root, the one that lasts is used',
  async ({ scenario }) => {
    const cwd = await mkdtemp(join(folder, 'ca-'));
    const { old, again } = await reissuedRoot();
    const files = { request: await kmsCa('--request'), root: again.cert, key: old.key };
    for (const [name, text] of Object.entries(files)) await writeFile(join(cwd, name), text);
    const sign = 'x509 -req -in request -CA root -CAkey key -days 900 -copy_extensions copy';
    const { stdout: own } = await promisify(execFile)(openssl, sign.split(' '), { cwd });
    const inline = own + again.cert + old.cert;
    const issuer = { awsKms: { keyId, certificate: { inline } } };
    const { shop, cli } = await scenario({ secret: 'empty', settings: { issuer } });
    cli.setEnvironment(moto.env);

    await cli.settle();

    const end = Date.parse(new X509Certificate((await shop.stored()).cert).validTo);
    expect((end - Date.now()) / DAY).toBeGreaterThan(300);
  },
);

test.concurrent(
  "a gateway's 503 page is tried again, and named",
  async ({ scenario, onTestFinished }) => {
    const front = await startFront(moto.endpoint);
    onTestFinished(front.stop);
    const issuer = { awsKms: { keyId, certificate: { inline: await kmsCa() } } };
    const { cli } = await scenario({ secret: 'empty', settings: { issuer } });
    cli.setEnvironment(awsEnvironment(front.url));
    front.fault = (_, response) => response.writeHead(503).end('<html>Service Unavailable</html>');

    const { result } = await cli.run('reconcile');

    expect([front.seen.length, result?.message]).toEqual([3, expect.stringContaining('503')]);
  },
);
