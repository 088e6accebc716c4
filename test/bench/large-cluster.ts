// A relay counts the bytes from the server, TLS included. The CRDs have 100 KB of schema each, and
// the Secrets share the certificates' namespaces. One `reconcile` comes first, and then a new
// process is measured.
import { randomBytes } from 'node:crypto';
import pLimit from 'p-limit';
import type { ControlPlane } from '../support/cluster/control-plane.js';
import { relay } from '../support/cluster/relay.js';
import { crdManifest, CRDS } from '../support/webhook/targets.js';
import { addServices } from './discovery.js';
import { createFleet, serviceOf, settle, SHOPS, withCluster } from './fleet.js';
import { atMost, type Figure } from './measure.js';

const DEFINITIONS = 300;
const FIELDS = 100;
const SECRETS = 20_000;
const OURS = 5;
const OTHERS = 30;

/** Random, so that compression hides no more of it than it would of prose. */
const filler = (length: number) => randomBytes(length / 2).toString('hex');

function definition(index: number) {
  const namespace = index < OURS ? SHOPS[index % SHOPS.length]! : 'elsewhere';
  const webhook = {
    conversionReviewVersions: ['v1'],
    clientConfig: { service: serviceOf(namespace) },
  };
  const conversion = index < OURS + OTHERS ? { strategy: 'Webhook', webhook } : undefined;
  // With one version, nothing would ever be converted.
  const versions = conversion ? ['v1', 'v2'] : ['v1'];
  const manifest = crdManifest(`g${index}.example.com`, 'Widget', versions, conversion);
  const properties = Object.fromEntries(
    Array.from({ length: FIELDS }, (_, field) => [
      `field${field}`,
      { type: 'string', description: filler(1000) },
    ]),
  );
  manifest.spec.versions[0].schema = { openAPIV3Schema: { type: 'object', properties } };
  return manifest;
}

function secret(index: number) {
  return { metadata: { name: `other-${index}` }, stringData: { value: filler(1000) } };
}

/** Returns how many bytes of JSON it stored. */
async function fill(
  { admin }: ControlPlane,
  count: number,
  make: (index: number) => [string, object],
) {
  const sizes = await pLimit(16).map(Array(count).keys(), async (index) => {
    const [path, body] = make(index);
    await admin.create(path, body);
    return JSON.stringify(body).length;
  });
  return sizes.reduce((sum, size) => sum + size);
}

const size = (bytes: number) =>
  bytes < 2 ** 20 ? `${(bytes / 1024).toFixed(0)} KiB` : `${(bytes / 2 ** 20).toFixed(1)} MiB`;

export function measureLargeCluster(): Promise<Figure[]> {
  return withCluster(async (plane) => {
    const link = await relay(plane.adminAccess);
    try {
      const fleet = await createFleet(plane, [link.access]);
      const download = () => link.bytesDuring(() => fleet.sweep());
      await addServices(plane);
      const settings = { certificates: undefined, discovery: { mode: 'manage' } };
      const finding = await createFleet(plane, [link.access], { settings });
      const discover = () => link.bytesDuring(() => finding.sweep());
      const [empty, foundInEmpty] = [await download(), await discover()];
      const secrets = await fill(plane, SECRETS, (index) => [
        `/api/v1/namespaces/${SHOPS[index % SHOPS.length]}/secrets`,
        secret(index),
      ]);
      const [withSecrets, foundWithSecrets] = [await download(), await discover()];
      const definitions = await fill(plane, DEFINITIONS, (index) => [CRDS, definition(index)]);
      await settle(plane);
      const withBoth = await download();
      const share = (100 * (withBoth - withSecrets)) / definitions;
      return [
        {
          what: `Download of a steady sweep with ${SECRETS} other Secrets (${size(secrets)}), against none`,
          measured: `${size(withSecrets)} against ${size(empty)}`,
          target: atMost(1.05, withSecrets / empty),
        },
        {
          what: 'The same with `discovery` in place of the list',
          measured: `${size(foundWithSecrets)} against ${size(foundInEmpty)}`,
          target: atMost(1.05, foundWithSecrets / foundInEmpty),
        },
        {
          what: `With ${DEFINITIONS} CRDs too (${size(definitions)}; ${OURS} convert through our services, ${OTHERS} through another)`,
          measured: `${size(withBoth)}; what they add is ${share.toFixed(2)}% of their size`,
          target: atMost(2, share, '%'),
        },
      ];
    } finally {
      link.close();
    }
  });
}
