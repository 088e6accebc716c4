// Each way in which certrotor comes to keep a certificate.
import { chain, selfSigned } from './cert-manager.js';
import { deploy, foreignSecret, hookIn, type Source } from './install.js';

const DISCOVERY = { discovery: { mode: 'manage' } };

const listed: Source = (cluster, start, random) => {
  const restart = random.chance(0.3) ? ['deployment/hook'] : undefined;
  return {
    file: { certificates: [{ name: 'shop', secret: 'shop/tls', service: 'shop/hook', restart }] },
    workloads: new Map([['shop', deploy(hookIn(cluster), random, foreignSecret(start))]]),
  };
};

const discovered: Source = (cluster, start, random) => ({
  file: DISCOVERY,
  workloads: new Map([['shop/hook', deploy(hookIn(cluster), random, foreignSecret(start))]]),
  needsRecord: true,
});

const annotated: Source = (cluster, start, random) => {
  const install = discovered(cluster, start, random);
  const annotations = { 'certrotor/secret': 'tls' };
  cluster.edit('services', 'shop/hook', ({ metadata }) => (metadata.annotations = annotations));
  return { ...install, needsRecord: false };
};

/** The other sources then see the same server, and must leave it to its keeper. */
const sometimesWithAll =
  (source: Source): Source =>
  (cluster, start, random) => {
    const install = source(cluster, start, random);
    const others = random.chance(0.25) && { ...DISCOVERY, certManager: {} };
    return { ...install, file: { ...others, ...install.file } };
  };

export const SOURCES = {
  'a listed certificate': sometimesWithAll(listed),
  'a discovered Secret': sometimesWithAll(discovered),
  'a Service that asks': sometimesWithAll(annotated),
  'a selfSigned Certificate': sometimesWithAll(selfSigned),
  'a Certificate from a root Certificate': sometimesWithAll(chain),
};
