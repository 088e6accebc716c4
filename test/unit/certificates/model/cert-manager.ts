// Charts that ask for their certificates with cert-manager's objects, and the edits to those.
import { HOST, type Shop } from '../../../support/certificates.js';
import type { Stored } from '../../../support/memory-api.js';
import { makeSelfSigned } from '../../../support/pki.js';
import {
  AGEING,
  auditIn,
  type Blunder,
  deploy,
  FOREIGN,
  foreignSecret,
  hookIn,
  type Source,
} from './install.js';
import type { Random } from './scheduler.js';
import type { Server } from './server.js';
import { entriesOf } from './tls.js';

const ITS_OWN_ISSUER = await makeSelfSigned({ names: [HOST], ...AGEING });
const ECDSA = { algorithm: 'ECDSA' };

function create(cluster: Shop, plural: string, name: string, spec: object) {
  cluster.put(plural, {
    metadata: { namespace: 'shop', name, generation: 1 },
    spec,
    status: { observedGeneration: -1 },
  });
}

function change(cluster: Shop, name: string, fields: object) {
  cluster.edit('certificates', `shop/${name}`, (certificate: Stored) => {
    Object.assign(certificate.spec, fields);
    certificate.metadata.generation++;
  });
}

const certificateOf = ({ service }: Server) => `${service}-cert`;
const specOf = (server: Server) =>
  server.cluster.get('certificates', `shop/${certificateOf(server)}`).spec;
const hostOf = ({ service }: Server) => `${service}.shop.svc`;

function ask(server: Server, issuer: string, injected: string, { pick }: Random) {
  const { cluster, secret: secretName, callers } = server;
  create(cluster, 'certificates', certificateOf(server), {
    secretName,
    issuerRef: { name: issuer },
    dnsNames: [hostOf(server)],
    privateKey: { ...ECDSA, rotationPolicy: pick(['Always', 'Always', 'Never']) },
  });
  const annotations = { 'cert-manager.io/inject-ca-from': `shop/${injected}` };
  for (const { plural, target } of callers)
    cluster.edit(plural, target.name, ({ metadata }) => (metadata.annotations = annotations));
}

function editLeaf(server: Server, { pick }: Random) {
  const host = hostOf(server);
  const { privateKey } = specOf(server);
  const edits = [
    { dnsNames: pick([[host], [host, `${host}.cluster.local`]]) },
    { duration: pick(['2160h', '3120h', '8760h']) },
    { renewBeforePercentage: pick([20, 40]) },
    // A key that is never replaced cannot change its size.
    ...(privateKey.rotationPolicy === 'Never'
      ? []
      : [{ privateKey: { ...privateKey, size: pick([256, 384]) } }]),
    { usages: pick([['server auth'], ['digital signature', 'server auth', 'client auth']]) },
  ];
  change(server.cluster, certificateOf(server), pick(edits));
}

function blundersOn(server: Server): Blunder[] {
  const [cluster, name] = [server.cluster, certificateOf(server)];
  return [{ dnsNames: ['hok.shop.svc'] }, { usages: ['client auth'] }].map((fields) => () => {
    const { dnsNames, usages } = specOf(server);
    change(cluster, name, fields);
    return () => change(cluster, name, { dnsNames, usages });
  });
}

export const selfSigned: Source = (cluster, start, random, shape) => {
  const server = hookIn(cluster);
  const leftByCertManager = { ...entriesOf(ITS_OWN_ISSUER), 'ca.crt': ITS_OWN_ISSUER.cert };
  const secret = start === 'a leaf and its CA key' ? leftByCertManager : foreignSecret(start);
  const workload = deploy(server, shape(), random, secret);
  create(cluster, 'issuers', 'self', { selfSigned: {} });
  ask(server, 'self', certificateOf(server), random);
  return {
    file: { certManager: {} },
    workloads: new Map([[`shop/${certificateOf(server)}`, workload]]),
    edit: () => editLeaf(server, random),
    blunders: blundersOn(server),
  };
};

/** A root Certificate, a `ca` Issuer on its Secret, and one or two leaves from that. */
export const chain: Source = (cluster, start, random, shape) => {
  const { chance, pick } = random;
  const workloads = [
    deploy(
      hookIn(cluster),
      shape(),
      random,
      foreignSecret(start === 'no Secret' ? start : 'a leaf'),
    ),
  ];
  if (chance(0.5)) workloads.push(deploy(auditIn(cluster), shape(), random));
  const servers = workloads.map(({ server }) => server);
  if (start === 'a leaf and its CA key')
    cluster.setSecret({ ...entriesOf(FOREIGN.ca), 'ca.crt': FOREIGN.ca.cert }, 'root-tls');
  create(cluster, 'issuers', 'self', { selfSigned: {} });
  create(cluster, 'issuers', 'ca', { ca: { secretName: 'root-tls' } });
  create(cluster, 'certificates', 'root', {
    isCA: true,
    commonName: 'test-ca',
    secretName: 'root-tls',
    duration: '43800h',
    issuerRef: { name: 'self' },
    privateKey: ECDSA,
  });
  const injectsRoot = chance(0.5);
  for (const server of servers)
    ask(server, 'ca', injectsRoot ? 'root' : certificateOf(server), random);

  function edit() {
    const ofRoot = [
      { commonName: pick(['test-ca', 'shop-ca']) },
      { duration: pick(['43800h', '61320h']) },
    ];
    if (chance(0.3)) change(cluster, 'root', pick(ofRoot));
    // Callers that take the root's CAs would be cut off from a leaf that another has signed.
    else if (!injectsRoot && chance(0.4))
      change(cluster, certificateOf(pick(servers)), { issuerRef: { name: pick(['self', 'ca']) } });
    else editLeaf(pick(servers), random);
  }
  return {
    file: { certManager: {} },
    workloads: new Map(workloads.map((each) => [`shop/${certificateOf(each.server)}`, each])),
    root: 'shop/root',
    edit,
    blunders: blundersOn(pick(servers)),
  };
};
