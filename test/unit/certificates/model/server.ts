// One server as the model sees it: its callers, its Secret and what its pods serve.
import { decode, encode } from '../../../support/cluster/client.js';
import { RULES, type Shop, TARGETS } from '../../../support/certificates.js';
import type { Request } from '../../../support/memory-api.js';
import type { Pair } from '../../../support/pki.js';
import { isPair, parse, verifies } from './tls.js';

export interface Caller {
  readonly plural: string;
  readonly target: {
    readonly kind:
      'ValidatingWebhookConfiguration' | 'MutatingWebhookConfiguration' | 'APIService' | 'Provider';
    readonly name: string;
  };
  readonly host: string;
  /** Its place among the webhooks of its object. */
  readonly index?: number;
}

export interface Pod {
  readonly name: string;
  /** Empty until it has found a Secret to start with. */
  chain: string;
  /** It takes no calls yet. */
  isStarting?: boolean;
}

const OF_PODS = {
  apiGroups: [''],
  apiVersions: ['v1'],
  operations: ['CREATE'],
  resources: ['pods'],
};

const [VALIDATING, MUTATING, API_SERVICES] = TARGETS as [string, string, string];

export const webhook = (name: string, host: string, index = 0): Caller => ({
  plural: VALIDATING,
  target: { kind: 'ValidatingWebhookConfiguration', name },
  host,
  index,
});

export const usualCallers = (name: string, host: string): Caller[] => [
  webhook(name, host),
  { plural: MUTATING, target: { kind: 'MutatingWebhookConfiguration', name }, host, index: 0 },
  { plural: API_SERVICES, target: { kind: 'APIService', name }, host },
];

export const nameOf = ({ plural, target, host }: Caller) => `${plural}/${target.name} (${host})`;

export function reaches({ verb, plural, name }: Request, caller: Caller) {
  return plural === caller.plural && (verb === 'list' || name === caller.target.name);
}

export class Server {
  readonly pods: Pod[] = [];
  /** Its first caller is asked about every new pod that has this server's label. */
  admitsOwnPods = false;
  readonly #everLoadable = new Map<string, Pair>();

  constructor(
    readonly cluster: Shop,
    readonly service: string,
    readonly secret: string,
    readonly callers: readonly Caller[],
  ) {}

  /** What a pod that starts now would serve. Empty if it could not load the Secret. */
  get loadable(): string {
    const { 'tls.crt': cert = '', 'tls.key': key = '' } = this.cluster.secret(this.secret);
    if (!cert || !key || !isPair({ cert, key })) return '';
    if (!this.#everLoadable.has(cert)) this.#everLoadable.set(cert, { cert, key });
    return cert;
  }

  /** Every chain that the Secret was seen with. A pod that read it then may be running still. */
  get everLoadable(): string[] {
    void this.loadable;
    return [...this.#everLoadable.keys()];
  }

  pairOf(chain: string): Pair {
    return this.#everLoadable.get(chain)!;
  }

  get readyPods(): Pod[] {
    return this.pods.filter(({ chain, isStarting }) => chain && !isStarting);
  }

  get hasRecord(): boolean {
    return 'record.json' in this.cluster.secret(`${this.secret}-certrotor`);
  }

  get history(): string {
    return this.cluster.writes.slice(-12).join(' ');
  }

  bundleOf({ plural, target, index }: Caller): string {
    const object = this.cluster.get(plural, target.name);
    return decode(
      (index === undefined ? object.spec : object.webhooks[index].clientConfig).caBundle,
    );
  }

  setBundle(caller: Caller, pem: string) {
    const { plural, target, host, index } = caller;
    const ofOwnPods = { rules: [OF_PODS], objectSelector: { matchLabels: { app: this.service } } };
    const [name, namespace, svc] = host.split('.');
    const address = svc === 'svc' ? { service: { namespace, name } } : { url: `https://${host}/` };
    const clientConfig = { ...address, caBundle: encode(pem) };
    const object = this.cluster.get(plural, target.name) ?? { metadata: { name: target.name } };
    if (index === undefined) object.spec = clientConfig;
    else
      (object.webhooks ??= [])[index] = {
        name: `${index}.shop.example`,
        clientConfig,
        rules: RULES,
        ...(this.admitsOwnPods && caller === this.callers[0] && ofOwnPods),
      };
    this.cluster.put(plural, object);
  }

  setBundles(pem: string) {
    for (const caller of this.callers)
      if (this.bundleOf(caller) !== pem) this.setBundle(caller, pem);
  }

  /** The API server's error for a new pod at that time, if it has one. */
  refusalAt(time: number): string | undefined {
    if (!this.admitsOwnPods) return undefined;
    const [caller] = this.callers as [Caller];
    const [{ name, failurePolicy }] = this.cluster.get(caller.plural, caller.target.name).webhooks;
    const roots = parse(this.bundleOf(caller));
    const isAnswered = this.readyPods.some(({ chain }) =>
      verifies(chain, caller.host, roots, time),
    );
    if (isAnswered || failurePolicy === 'Ignore') return undefined;
    return `Internal error occurred: failed calling webhook "${name}"`;
  }

  /** Whether every caller's calls succeed at a pod that serves this chain. */
  worksWith(chain: string): boolean {
    return this.callers.every((caller) => this.accepts(caller, chain));
  }

  /** Whether this caller's calls succeed at a pod that serves this chain. */
  accepts(caller: Caller, chain: string, roots = parse(this.bundleOf(caller))): boolean {
    return verifies(chain, caller.host, roots, this.cluster.now);
  }
}
