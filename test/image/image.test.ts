import { chmod, mkdtemp, readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { beforeAll, expect } from 'vitest';
import { useCluster } from '../support/scenario.js';
import { buildImage, type Image } from './buildah.js';

const { plane, test } = await useCluster();
let image: Image;
beforeAll(async () => {
  image = await buildImage(plane.folder);
});

/** The flag that mounts these files as the kubelet would: root's, and readable by all. */
async function volume(path: string, files: Record<string, string>): Promise<string> {
  const folder = await mkdtemp(join(plane.folder, 'volume-'));
  await chmod(folder, 0o755);
  for (const [name, text] of Object.entries(files)) {
    await writeFile(join(folder, name), text);
    await chmod(join(folder, name), 0o644);
  }
  return `--volume=${folder}:${path}:ro`;
}

test('its user is not root, and can write neither the program, /tmp nor a home', async () => {
  expect(await image.exec(['node', '-p', '`${process.getuid()}:${process.getgid()}`'])).toBe(
    '1000:1000',
  );
  const writable =
    'for p in / /tmp "$HOME" /opt/certrotor /opt/certrotor/*; do [ ! -w "$p" ] || echo "$p"; done';
  expect(await image.exec(['sh', '-c', writable])).toBe('');
});

test('it holds the bundle and its licences, and nothing else of the build', async () => {
  expect(await image.exec(['sh', '-c', 'cd /opt/certrotor && echo *; [ ! -e /src ]'])).toBe(
    'LICENSE THIRD-PARTY-NOTICES.txt certrotor.js chunks package.json',
  );
});

test("it prints the package's version", async () => {
  const { version } = JSON.parse(await readFile('package.json', 'utf8'));
  expect(await image.cli(['--version'])).toBe(version);
});

test("it issues a certificate with a pod's account and mounts", async ({ scenario }) => {
  const { shop } = await scenario({ secret: 'absent' });
  const { server, ca, credentials } = plane.product;
  const { hostname, port } = new URL(server);
  const pod = [
    `--env=KUBERNETES_SERVICE_HOST=${hostname}`,
    `--env=KUBERNETES_SERVICE_PORT=${port}`,
    await volume('/var/run/secrets/kubernetes.io/serviceaccount', { 'ca.crt': ca, ...credentials }),
  ];
  const config = JSON.stringify({ certificates: [shop.certificate] });
  const configured = [...pod, await volume('/etc/certrotor', { 'certrotor.yaml': config })];

  await expect(image.cli(['status'], configured)).rejects.toMatchObject({
    stdout: expect.stringContaining('CertificateMissing'),
  });
  await image.cli(['reconcile'], configured);
  await shop.pod.restart();
  await shop.untilWorking();
  expect(await image.cli(['status'], configured)).toContain('Healthy');
  expect(await image.cli(['discover'], pod)).toContain(shop.namespace);
});
