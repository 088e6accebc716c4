import { spawnSync } from 'node:child_process';
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { fingerprints, makeCa } from '../../support/pki.js';
import { temporaryFolder } from '../../support/programs/processes.js';
import { opensslBinary, systemProgram } from '../../support/programs/tools.js';
import { usable, world } from './source-world.js';

const folder = temporaryFolder();
afterAll(() => rmSync(folder, { recursive: true }));
// These two have one subject, as a CA and its successor do.
const inline = (await makeCa()).cert + (await makeCa()).cert;

function run(tool: string, ...args: string[]) {
  const result = spawnSync(tool, args, { encoding: 'utf8', maxBuffer: 2 ** 24 });
  if (result.error) throw result.error;
  return result;
}

describe.each([undefined, 'a longer pass phrase, past the 32 characters of one block!'])(
  'a truststore with the password %s',
  async (password) => {
    const target = { pkcs12: { key: 'p12', password } };
    const { pem, pkcs12 } = usable(
      await world([{ inline }, { publicRoots: true }], { target }).content(),
    );
    const path = join(folder, `${password?.length}.p12`);
    writeFileSync(path, pkcs12!);

    test(
      'is read by keytool as trusted certificates, under their fingerprints',
      { timeout: 60_000 },
      async () => {
        const keytool = await systemProgram('keytool');
        const list = (secret: string) =>
          run(
            keytool,
            '-J-Duser.language=en',
            '-list',
            '-rfc',
            '-keystore',
            path,
            '-storepass',
            secret,
          );
        const { status, stdout } = list(password ?? 'changeit');
        expect(status).toBe(0);
        expect(fingerprints(stdout).sort()).toEqual(fingerprints(pem));
        expect(stdout.match(/trustedCertEntry/g)).toHaveLength(fingerprints(pem).length);
        expect(stdout.match(/(?<=Alias name: )\w+/g)?.sort()).toEqual(
          fingerprints(pem).map((each) => each.replaceAll(':', '').toLowerCase()),
        );
        expect(list('not the password').status).toBe(1);
      },
    );

    test('is read by OpenSSL, which checks its MAC', async () => {
      const openssl = await opensslBinary();
      const read = (secret: string) =>
        run(openssl, 'pkcs12', '-nokeys', '-in', path, '-passin', `pass:${secret}`);
      const { status, stdout } = read(password ?? 'changeit');
      expect(status).toBe(0);
      expect(fingerprints(stdout)).toEqual(fingerprints(pem));
      expect(read('not the password').status).toBe(1);
    });
  },
);
