// Trust arrives before the leaf that needs it, and stays until that leaf has expired.
import type { X509Certificate } from 'node:crypto';
import { DELAY } from '../../../support/certificates.js';
import type { Request } from '../../../support/memory-api.js';
import { type Caller, nameOf, reaches, type Server } from './server.js';
import { endOf, parse, signed, startOf } from './tls.js';

export type Milestone = 'renewal' | 'CA switch' | 'retirement';

const holds = (cas: X509Certificate[], { fingerprint256 }: X509Certificate) =>
  cas.some((ca) => ca.fingerprint256 === fingerprint256);

export class TrustOrder {
  readonly reached = new Set<Milestone>();
  /** Wiped by someone else, and not written by us since. */
  readonly damaged = new Set<Caller>();
  /** Callers for which a request has failed. */
  readonly #flaky = new Set<Caller>();
  /** Every leaf that was in the Secret and has not expired. A pod that never reloads serves it. */
  #served: X509Certificate[] = [];
  readonly #seen: X509Certificate[] = [];
  readonly #signers = new Set<X509Certificate>();
  #heldSince = new Map<string, number>();

  constructor(
    readonly server: Server,
    readonly checksDelay: boolean,
  ) {}

  failed(request: Request) {
    for (const caller of this.server.callers)
      if (request.plural === caller.plural) this.#flaky.add(caller);
  }

  written(request: Request) {
    for (const caller of this.damaged) if (reaches(request, caller)) this.damaged.delete(caller);
    this.check();
  }

  check() {
    const { server } = this;
    const { now } = server.cluster;
    const live = (certificate: X509Certificate) => endOf(certificate) > now;
    const bundles = new Map(server.callers.map((each) => [each, parse(server.bundleOf(each))]));
    const all = [...bundles.values()];
    this.#heldSince = new Map(
      all[0]!
        .filter((ca) => all.every((cas) => holds(cas, ca)))
        .map(({ fingerprint256: id }) => [id, this.#heldSince.get(id) ?? now]),
    );

    this.#served = this.#served.filter(live);
    const [leaf] = parse(server.loadable);
    if (leaf && !holds(this.#seen, leaf)) {
      if (live(leaf)) this.#admit(leaf, bundles);
      this.#seen.push(leaf);
    }
    for (const [caller, cas] of bundles) {
      const isTrusted = (each: X509Certificate) => cas.some((ca) => live(ca) && signed(each, ca));
      if (!this.damaged.has(caller) && !this.#served.every(isTrusted))
        throw new Error(
          `${nameOf(caller)} does not trust a leaf that may be served, after ${server.history}`,
        );
    }
    const isRetired = (ca: X509Certificate) => live(ca) && !holds(all.flat(), ca);
    if (this.damaged.size === 0 && [...this.#signers].some(isRetired))
      this.reached.add('retirement');
  }

  #admit(leaf: X509Certificate, bundles: ReadonlyMap<Caller, X509Certificate[]>) {
    const { now } = this.server.cluster;
    const ca = [...bundles.values()].flat().find((each) => signed(leaf, each));
    const previous = this.#served.at(-1);
    this.#served.push(leaf);
    if (ca) this.#signers.add(ca);
    if (!previous) {
      // When nothing works, a caller that cannot be reached does not keep the rest down.
      for (const caller of this.#flaky)
        if (!bundles.get(caller)!.some((each) => signed(leaf, each))) this.damaged.add(caller);
    } else if (ca && !signed(previous, ca)) {
      this.reached.add('CA switch');
      const held = now - (this.#heldSince.get(ca.fingerprint256) ?? now);
      const isUrgent = previous !== this.#seen.at(-1);
      if (this.checksDelay && !isUrgent && held < DELAY)
        throw new Error(`switched after ${held} ms, after ${this.server.history}`);
    } else if (now > (startOf(previous) + endOf(previous)) / 2) this.reached.add('renewal');
  }
}
