// One server with callers of every sort, other people's Secrets beside it, and the configurations,
// right and wrong, that someone might write for it.
import type { CertificateSpec } from '../../../../lib/certificates/spec.js';
import { HOST, ORGANISATION, Shop, SPEC } from '../../../support/certificates.js';
import { makeCa, makeLeaf } from '../../../support/pki.js';
import type { Random } from './scheduler.js';
import { type Caller, Server, usualCallers, webhook } from './server.js';
import { entriesOf } from './tls.js';

const SECOND_SERVICE = { namespace: 'shop', name: 'second' };
const [URL_HOST, ADDRESS] = ['hook.example.test', '127.0.0.9'];
const HOSTS = [HOST, 'second.shop.svc', URL_HOST, ADDRESS, 'hook.shop'];

const USUAL = usualCallers('shop', HOST);
const OPTIONAL: Caller[] = [
  webhook('shop', URL_HOST, 1),
  webhook('second', 'second.shop.svc'),
  webhook('by-address', ADDRESS),
  { plural: 'providers', target: { kind: 'Provider', name: 'shop' }, host: 'hook.shop' },
];
const BYSTANDER = webhook('bystander', 'bystander.shop.svc');

/** Made once, since keys are slow to make. */
export async function makeMaterial() {
  const [root, other, organisation] = await Promise.all([
    makeCa({ days: [-400, 9000] }),
    makeCa({ subject: 'CN=other', days: [-1, 36500] }),
    makeCa({ subject: 'CN=organisation', days: [-1, 36500] }),
  ]);
  const intermediate = await makeCa({ subject: 'CN=intermediate', names: [HOST] }, root);
  const ageing = { names: HOSTS, days: [-300, 65] } as const;
  const [leaf, deep, selfSigned, bystander] = await Promise.all([
    makeLeaf(root, ageing),
    makeLeaf(intermediate, ageing),
    makeCa({ subject: 'CN=itself', ...ageing }),
    makeLeaf(other, { names: [BYSTANDER.host], days: [-1, 36500] }),
  ]);
  const chained = { ...entriesOf(deep), 'tls.crt': deep.cert + intermediate.cert };
  return {
    organisation,
    installs: [
      { secret: undefined, trusted: '' },
      { secret: { ...entriesOf(leaf), 'ca.crt': root.cert }, trusted: root.cert },
      {
        secret: { ...entriesOf(leaf), 'ca.crt': root.cert, 'ca.key': root.key },
        trusted: root.cert,
      },
      { secret: entriesOf(leaf), trusted: root.cert },
      {
        secret: { ...chained, 'ca.crt': intermediate.cert, 'ca.key': intermediate.key },
        trusted: root.cert,
      },
      { secret: { ...entriesOf(selfSigned), 'ca.crt': selfSigned.cert }, trusted: selfSigned.cert },
    ],
    others: {
      bystander: { ...entriesOf(bystander), 'ca.crt': other.cert },
      'mesh-ca': entriesOf(
        await makeCa({ subject: 'CN=mesh', names: [HOST], days: [-1, 36500] }, other),
      ),
      'root-ca': entriesOf(root),
    },
  };
}
export type Material = Awaited<ReturnType<typeof makeMaterial>>;

export class Estate extends Shop {
  readonly server: Server;

  constructor(
    readonly material: Material,
    readonly random: Random,
  ) {
    super();
    const { secret, trusted } = random.pick(material.installs);
    const callers = [...USUAL, ...OPTIONAL.filter(() => random.chance(0.4))];
    this.server = new Server(this, 'hook', 'tls', callers);
    this.put('customresourcedefinitions', {
      metadata: { name: 'providers.externaldata.gatekeeper.sh' },
      spec: {},
    });
    for (const name of ['second', 'bystander'])
      this.put('services', { metadata: { namespace: 'shop', name } });
    for (const caller of callers) this.server.setBundle(caller, trusted);
    if (secret) this.setSecret(secret);
    for (const [name, data] of Object.entries(material.others)) this.setSecret(data, name);
    this.issueFrom(material.organisation);
    this.server.setBundle(BYSTANDER, material.others.bystander['ca.crt']);
  }

  /** It names every caller. */
  get rightSpec(): CertificateSpec {
    return {
      ...SPEC,
      services: [...SPEC.services, SECOND_SERVICE],
      dnsNames: [URL_HOST],
      ipAddresses: [ADDRESS],
      targets: this.server.callers.map(({ target }) => target),
    };
  }

  drawSpec(): CertificateSpec {
    const { chance, pick } = this.random;
    const createSecret = 'whenInstalled' as const;
    const secret = (name: string) => ({ secret: { namespace: 'shop', name }, createSecret });
    const mistakes: Partial<CertificateSpec>[] = [
      { services: [{ namespace: 'shop', name: 'hok' }], createSecret },
      {
        services: [{ namespace: 'shop', name: 'bystander' }],
        createSecret,
        dnsNames: [],
        targets: [],
      },
      { services: [SECOND_SERVICE], createSecret },
      secret(pick(Object.keys(this.material.others))),
      { targets: this.server.callers.filter(() => chance(0.5)).map(({ target }) => target) },
      { targets: [{ kind: 'APIService', name: 'shpo' }] },
      { targets: [...USUAL, BYSTANDER].map(({ target }) => target) },
      { dnsNames: [], ipAddresses: [] },
      {
        keys: pick([
          { cert: 'tls.cert' },
          { key: 'tls.ky' },
          { ca: 'ca.key' },
          { cert: 'ca.crt', ca: 'tls.crt' },
        ]),
      },
      { ca: { ...SPEC.ca, nameConstraints: true } },
      { issuer: ORGANISATION },
      { algorithm: pick(['ecdsa-p256', 'ecdsa-p384'] as const) },
    ];
    const base = chance(0.6) ? this.rightSpec : SPEC;
    // Before there is a leaf, nothing in the cluster can contradict a configuration.
    if (!this.leaf) return base;
    return {
      ...base,
      ...(chance(0.6) && pick(mistakes)),
      ...(chance(0.2) && pick(mistakes.slice(4))),
    };
  }

  /** What must never change, as text. */
  get foreign(): string {
    const names = Object.keys(this.material.others);
    return JSON.stringify([
      names.map((name) => this.secret(name)),
      this.server.bundleOf(BYSTANDER),
    ]);
  }
}
