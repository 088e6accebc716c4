// Each way in which certrotor comes to keep a certificate.
import { chain, selfSigned } from './cert-manager.js';
import { auditIn, deploy, foreignSecret, hookIn, type Source } from './install.js';
import type { Workload } from './workload.js';

const DISCOVERY = { discovery: { mode: 'manage' } };

function entryFor(name: string, { server: { secret, service }, shape }: Workload) {
  const list = [`${shape.kind}/${service}`];
  const { [shape.restart]: restart } = {
    auto: 'auto',
    never: 'never',
    listed: list,
    denied: undefined,
  };
  return { name, secret: `shop/${secret}`, service: `shop/${service}`, restart };
}

export const listing =
  (servers: 1 | 2): Source =>
  (cluster, start, random, shape) => {
    const hook = deploy(hookIn(cluster), shape(), random, foreignSecret(start));
    const workloads = new Map([['shop', hook]]);
    if (servers === 2) workloads.set('audit', deploy(auditIn(cluster), shape(), random));
    const certificates = [...workloads].map(([name, each]) => entryFor(name, each));
    return { file: { certificates }, workloads };
  };

const listed: Source = (cluster, start, random, shape) =>
  listing(random.pick([1, 1, 2]))(cluster, start, random, shape);

const discovered: Source = (cluster, start, random, shape) => ({
  file: DISCOVERY,
  workloads: new Map([
    ['shop/hook', deploy(hookIn(cluster), shape(), random, foreignSecret(start))],
  ]),
  needsRecord: true,
});

const annotated: Source = (cluster, ...rest) => {
  const install = discovered(cluster, ...rest);
  const annotations = { 'certrotor/secret': 'tls' };
  cluster.edit('services', 'shop/hook', ({ metadata }) => (metadata.annotations = annotations));
  return { ...install, needsRecord: false };
};

/** What is found has no list under `restart`, and takes `never` from the defaults. */
const underDefaults =
  (source: Source): Source =>
  (cluster, start, random, shape) => {
    let policy: 'auto' | 'never' | undefined;
    const install = source(cluster, start, random, () => {
      const drawn = shape();
      policy ??= drawn.restart === 'never' ? 'never' : 'auto';
      return {
        ...drawn,
        restart: policy === 'auto' && drawn.restart === 'denied' ? 'denied' : policy,
      };
    });
    return { ...install, file: { defaults: { restart: policy }, ...install.file } };
  };

/** The other sources then see the same server, and must leave it to its keeper. */
const sometimesWithAll =
  (source: Source): Source =>
  (cluster, start, random, shape) => {
    const install = source(cluster, start, random, shape);
    const others = random.chance(0.25) && { ...DISCOVERY, certManager: {} };
    return { ...install, file: { ...others, ...install.file } };
  };

export const SOURCES = {
  'a listed certificate': sometimesWithAll(listed),
  'a discovered Secret': sometimesWithAll(underDefaults(discovered)),
  'a Service that asks': sometimesWithAll(underDefaults(annotated)),
  'a selfSigned Certificate': sometimesWithAll(underDefaults(selfSigned)),
  'a Certificate from a root Certificate': sometimesWithAll(underDefaults(chain)),
};
