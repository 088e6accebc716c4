import { execFile } from 'node:child_process';
import { X509Certificate } from 'node:crypto';
import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, expect, type TestContext } from 'vitest';
import { runCli } from '../../support/cli.js';
import { startFront } from '../../support/front.js';
import { createOperator } from '../../support/operator.js';
import { makeCa, trusts } from '../../support/pki.js';
import { awsEnvironment, startMoto } from '../../support/programs/moto.js';
import { opensslBinary } from '../../support/programs/tools.js';
import { expectNewPodToWork, useSharedCluster } from '../../support/scenario.js';
import { underTraffic } from '../../support/webhook/traffic.js';

const program = await opensslBinary();
const { plane, admin, test } = await useSharedCluster();
const moto = await startMoto(plane.folder);
afterAll(() => moto.stop());

async function kms(action: string, body: object) {
  const reply = await fetch(moto.endpoint, {
    method: 'POST',
    headers: {
      'x-amz-target': `TrentService.${action}`,
      'content-type': 'application/x-amz-json-1.1',
      authorization: 'AWS4-HMAC-SHA256 Credential=testing/20260101/eu-west-1/kms/aws4_request',
    },
    body: JSON.stringify(body),
  });
  return JSON.parse(await reply.text());
}

const newKey = async (KeySpec: string, KeyUsage = 'SIGN_VERIFY'): Promise<string> =>
  (await kms('CreateKey', { KeySpec, KeyUsage })).KeyMetadata.Arn;

async function setUp(onTestFinished: TestContext['onTestFinished']) {
  const front = await startFront(moto.endpoint);
  onTestFinished(front.stop);
  const folder = await mkdtemp(join(plane.folder, 'kms-'));
  const env = awsEnvironment(front.url);
  return {
    front,
    env,
    kmsCa: (...args: string[]) => runCli(['kms-ca', ...args], { folder, env }),
    asked: async (work: () => Promise<unknown>) =>
      (await front.during(work)).map(
        ({ headers }) => String(headers['x-amz-target']).split('.')[1],
      ),
    async openssl(command: string, files: Record<string, string>) {
      for (const [name, text] of Object.entries(files)) await writeFile(join(folder, name), text);
      const { stdout, stderr } = await promisify(execFile)(program, command.split(' '), {
        cwd: folder,
      });
      return stdout || stderr;
    },
  };
}

const VERIFY =
  'verify -x509_strict -check_ss_sig -purpose sslserver -CAfile root -untrusted chain chain';

test.concurrent.for(['ECC_NIST_P256', 'RSA_2048'])(
  'a running certificate moves to a %s key and back with no failed admission',
  async (type, { scenario, onTestFinished }) => {
    const { env, kmsCa, openssl, asked } = await setUp(onTestFinished);
    const keyId = await newKey(type);
    const { stdout: root } = await kmsCa('--key-id', keyId, '--organization', 'Example, Inc.');
    const { shop, cli, configure, writesDuring } = await scenario({ lag: 300 });
    cli.setEnvironment(env);
    await writeFile(join(cli.folder, 'ca.pem'), root);
    await shop.untilWorking();

    const { failures } = await underTraffic(Object.values(shop.calls), async () => {
      const issuer = { awsKms: { keyId, certificate: { file: './ca.pem' } } };
      await configure({ issuer, propagationDelay: '2s' });
      expect(await asked(() => cli.succeed('plan'))).toEqual(['GetPublicKey']);
      expect(await asked(() => cli.succeed('reconcile --wait'))).toEqual(['GetPublicKey', 'Sign']);
      await shop.untilReloaded();
      expect(await openssl(VERIFY, { root, chain: (await shop.stored()).cert })).toBe(
        'chain: OK\n',
      );
      // This one notes what the pod serves.
      await cli.succeed('reconcile');
      expect(await writesDuring(() => cli.succeed('reconcile'))).toEqual([]);

      await configure({ propagationDelay: '2s' });
      await cli.succeed('rotate shop --ca --wait');
      await shop.untilReloaded();
    });

    const { cert } = await shop.stored();
    expect([failures, trusts(root, cert)]).toEqual([[], false]);
    expect(new X509Certificate(cert).issuer).not.toContain('Example');
    await expectNewPodToWork(shop);
  },
);

test.concurrent.for(['ECC_NIST_P384', 'ECC_NIST_P521', 'RSA_3072'])(
  "a %s key becomes an intermediate under one's own root, read once for a fleet",
  async (type, { onTestFinished }) => {
    const { env, kmsCa, openssl, asked } = await setUp(onTestFinished);
    const keyId = await newKey(type);
    const { stdout: request } = await kmsCa('--key-id', keyId, '--request');
    expect(await openssl('req -verify -noout -in request', { request })).toMatch(/verify OK/);
    const { cert: root, key } = await makeCa({ subject: 'CN=root' });
    const sign = 'x509 -req -in request -CA root -CAkey key -days 900 -copy_extensions copy';
    const inline = root + (await openssl(sign, { root, key }));
    const name = type.toLowerCase().replaceAll('_', '-');
    const issuer = { awsKms: { keyId, certificate: { inline } } };
    const certificates = [{ name, secret: `default/${name}`, service: `default/${name}`, issuer }];
    const cli = await createOperator(
      plane.folder,
      { a: plane.product, b: plane.product },
      { certificates, defaults: { awaitInstall: false } },
    );
    cli.setEnvironment(env);

    await cli.succeed('reconcile --cluster a');

    const { data } = await admin.get(`/api/v1/namespaces/default/secrets/${name}`);
    const verify = VERIFY.replace('-x509_strict ', '');
    expect(await openssl(verify, { chain: atob(data['tls.crt']) })).toBe('chain: OK\n');
    expect([atob(data['ca.crt']), data['ca.key']]).toEqual([root, undefined]);
    expect(await asked(() => cli.succeed('reconcile'))).toEqual(['GetPublicKey']);
  },
);

test.concurrent(
  'a key that cannot sign is named with the cause, and trust is still repaired',
  async ({ scenario, onTestFinished }) => {
    const { env, front, kmsCa, asked } = await setUp(onTestFinished);
    const [keyId, other] = [await newKey('ECC_NIST_P256'), await newKey('ECC_NIST_P256')];
    const { stdout: inline } = await kmsCa('--key-id', keyId);
    const { shop, cli, configure } = await scenario();
    cli.setEnvironment(env);
    async function causeWith(key: string, settings = {}) {
      await configure({ issuer: { awsKms: { keyId: key, certificate: { inline } } }, ...settings });
      await shop.setBundles('', ['validating']);
      cli.advance(86_400_000);
      const { result } = await cli.run('reconcile');
      expect([result?.reason, (await shop.stored()).cert]).toEqual([
        'IssuerUnavailable',
        shop.original.leaf.cert,
      ]);
      expect(await shop.bundle('validating')).toBe(shop.original.ca.cert);
      return result?.message;
    }
    function answerSign(status: number, body: object, times = Infinity): void {
      front.fault = ({ headers }, response) =>
        headers['x-amz-target'] === 'TrentService.Sign' && times-- > 0
          ? response.writeHead(status).end(JSON.stringify(body))
          : undefined;
    }

    expect(await causeWith(other)).toContain(`has no certificate for the key ${other}`);
    expect(await causeWith(await newKey('RSA_2048', 'ENCRYPT_DECRYPT'))).toContain(
      'usage SIGN_VERIFY',
    );
    answerSign(400, { __type: 'AccessDeniedException', message: 'not authorized' });
    expect(await causeWith(keyId)).toMatch(
      /kms:Sign failed .* AccessDeniedException: not authorized/,
    );
    answerSign(400, {
      __type: 'InvalidSignatureException',
      message: 'the request had a session token',
    });
    expect(await causeWith(keyId)).toMatch(/: InvalidSignatureException\. /);

    front.fault = (_, response) => response.writeHead(503).end('<html>Unavailable</html>');
    const gateway = async () => expect(await causeWith(keyId)).toContain('HTTP 503');
    expect(await asked(gateway)).toHaveLength(3);

    // moto would hash a digest again, which gives a signature for something else.
    answerSign(200, {}, 0);
    const dnsNames = Array.from(
      { length: 80 },
      (_, index) => `${'n'.repeat(50)}${index}.example.com`,
    );
    expect(await causeWith(keyId, { dnsNames })).toContain('does not verify');
    const { MessageType, Message } = JSON.parse(front.seen.at(-1)?.body ?? '');
    expect([MessageType, atob(Message).length]).toEqual(['DIGEST', 32]);

    await configure({ issuer: { awsKms: { keyId, certificate: { inline } } } });
    answerSign(400, { __type: 'ThrottlingException' }, 2);
    expect(await asked(() => cli.succeed('reconcile'))).toEqual([
      'GetPublicKey',
      'Sign',
      'Sign',
      'Sign',
    ]);
  },
);

test.concurrent('kms-ca says what is wrong, and prints nothing', async ({ onTestFinished }) => {
  const { kmsCa } = await setUp(onTestFinished);
  expect(await kmsCa('--key-id', 'webhooks')).toMatchObject({
    code: 2,
    stdout: '',
    stderr: expect.stringContaining('alias/NAME'),
  });
  expect(await kmsCa('--key-id', 'alias/missing')).toMatchObject({
    code: 1,
    stdout: '',
    stderr: expect.stringMatching(
      /^error: kms:GetPublicKey failed for the key alias\/missing: NotFound/,
    ),
  });
});
