import { writeFile } from 'node:fs/promises';
import { createServer } from 'node:https';
import { join } from 'node:path';
import type { TLSSocket } from 'node:tls';
import { expect } from 'vitest';
import { createTeam, installCrds } from '../../support/cert-manager.js';
import { createHelm } from '../../support/programs/helm.js';
import { listen } from '../../support/programs/processes.js';
import { useCluster } from '../../support/scenario.js';

const { plane, test } = await useCluster();
await installCrds(plane);
const helm = await createHelm(plane);

// Node sends its certificate whatever the server asks for, and Go only one from a CA that it names.
test("a Go client gets in where each side's only CA is the other's tls.crt", async ({
  onTestFinished,
}) => {
  const team = await createTeam(plane, onTestFinished);
  await team.issuer('self');
  await team.certificate('client', { commonName: 'client', dnsNames: [], usages: ['client auth'] });
  await team.certificate('server', {
    commonName: 'server',
    ipAddresses: ['127.0.0.1'],
    usages: ['server auth'],
  });

  /** Whether the server saw the client's certificate. */
  async function connect(): Promise<boolean> {
    const [client, { cert, key }] = await Promise.all(
      ['client-tls', 'server-tls'].map(team.stored),
    );
    let isSeen = false;
    const options = { cert, key, ca: client.cert, requestCert: true, rejectUnauthorized: false };
    const server = createServer(options, ({ socket }, response) => {
      isSeen = (socket as TLSSocket).getPeerX509Certificate()?.toString() === client.cert;
      response.end('apiVersion: v1\nentries: {}\n');
    });
    onTestFinished(() => server.close().closeAllConnections());
    const port = await listen(server);
    const flags = Object.entries({ ca: cert, cert: client.cert, key: client.key }).map(
      async ([name, pem]) => {
        await writeFile(join(team.cli.folder, name), pem);
        return `--${name}-file ${join(team.cli.folder, name)}`;
      },
    );
    await helm.run(
      `repo add r${port} https://127.0.0.1:${port} ${(await Promise.all(flags)).join(' ')}`,
    );
    return isSeen;
  }

  await team.cli.succeed('reconcile');
  expect(await connect()).toBe(true);
  await team.cli.succeed('rotate --all');
  expect(await connect()).toBe(true);
});
