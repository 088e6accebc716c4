// From a bundle's sources to what it should hold in one cluster.

import type { CertificateSpec } from '../certificates/spec.js';
import type { Visit } from '../clusters/sessions.js';
import { ReconcileError, statusOf } from '../job/failure.js';
import type { Status } from '../job/result.js';
import type { Sweep } from '../job/run.js';
import { requestFailure } from '../kube/errors.js';
import type { Bundle } from '../pki/bundle.js';
import { latest } from '../util/async.js';
import { matchesSelector } from '../util/selector.js';
import {
  type CertificateSource,
  type Contribution,
  gather,
  type Share,
  shareOf,
  unconstrained,
  unreachable,
} from './gather.js';
import { publicRoots, readFile, readInline, readManagedCas, readObject } from './read-source.js';
import { createRenderer, type Part, warningsOf } from './render.js';
import type { BundleSource, TrustBundle } from './spec.js';

/** What a bundle should hold in one cluster, or why that cannot be told. */
export type Content =
  | {
      readonly usable: true;
      readonly certificates: Bundle;
      readonly pem: string;
      readonly pkcs12?: Buffer | undefined;
      /** The fingerprints of managed CAs that may not leave their cluster. */
      readonly withheld: ReadonlySet<string>;
      /** Which of the sources' certificates were left out, and why. */
      readonly warnings?: readonly string[];
      /** To be reported, though the rest is written. */
      readonly problem?: Status | undefined;
    }
  | { readonly usable: false; readonly problem: Status };

export interface Sources {
  /**
   * What is the same for every cluster is read once. With `fresh`, everything is read after this
   * call began. Rejects only when the destination fails as a whole.
   */
  content(
    bundle: TrustBundle,
    destination: Visit,
    options?: { readonly fresh: boolean },
  ): Promise<Content>;
}

type SourceRequest = Visit & { readonly fresh: boolean };

export function createSources(sweep: Sweep, certificates: readonly CertificateSpec[]): Sources {
  const render = createRenderer();
  const sharedPart = sharedReads<Part>();
  const sharedCas = sharedReads<Contribution[]>();

  async function readText(
    source: Exclude<BundleSource, CertificateSource>,
    { api, fresh }: SourceRequest,
  ): Promise<Part> {
    switch (source.type) {
      case 'publicRoots':
        return publicRoots();
      case 'inline':
        return sharedPart(source, false, () => Promise.resolve(source.pem).then(readInline));
      case 'file':
        return sharedPart(source, fresh, () => readFile(source.path));
      case 'object':
        if (source.from === 'member') return readObject(api, source);
        return sharedPart(source, fresh, () =>
          sweep
            .useHub((hub) => readObject(hub, source))
            .catch(unreachable(`${source.kind}/${source.namespace}/${source.name} in the hub`)),
        );
    }
  }

  async function read(source: BundleSource, request: SourceRequest): Promise<Share> {
    if (source.type !== 'certificate')
      return { parts: [await readText(source, request)], withholding: [] };
    const { cluster, api, withoutPermit, fresh } = request;
    const spec = certificates.find(({ name }) => name === source.name);
    if (!spec) throw new ReconcileError('SourceMissing', `No certificate is named ${source.name}.`);
    if (source.clusters) {
      const gathered = withoutPermit(() =>
        sharedCas(source, fresh, () => gather(sweep, source, spec)),
      );
      return shareOf(cluster.name, await gathered);
    }
    const isHere = matchesSelector(spec.clusterSelector, cluster.labels);
    return {
      parts: isHere ? [await readManagedCas(api, cluster.name, spec)] : [],
      withholding: [],
    };
  }

  async function contentOf(bundle: TrustBundle, request: SourceRequest): Promise<Content> {
    const shares = await inOrder(bundle.sources.map((source) => read(source, request)));
    const parts = shares.flatMap((share) => share.parts);
    // A CA that came by another way, such as a file, is not missed.
    const present = new Set(
      parts.flatMap(({ certificates }) => certificates.map(({ fingerprint }) => fingerprint)),
    );
    const withholding = shares
      .flatMap((share) => share.withholding)
      .map((each) => ({ ...each, staying: each.localOnly.filter((ca) => !present.has(ca)) }))
      .filter(({ staying }) => staying.length > 0);
    const problem = unconstrained(withholding);
    const withheld = new Set(withholding.flatMap(({ staying }) => staying));
    if (problem && present.size === 0) return { usable: false, problem };
    return {
      usable: true,
      ...(await render(bundle, parts, sweep.fleet.clock.now())),
      withheld,
      warnings: warningsOf(parts),
      problem,
    };
  }

  return {
    async content(bundle, destination, { fresh } = { fresh: false }) {
      try {
        return await contentOf(bundle, { ...destination, fresh });
      } catch (error) {
        if (error instanceof ReconcileError) return { usable: false, problem: statusOf(error) };
        const { code, message } = requestFailure(error);
        return { usable: false, problem: { state: 'Broken', reason: code, message } };
      }
    },
  };
}

/** Reads each source once, and again for whoever needs it `fresh`. */
function sharedReads<T>(): (
  source: BundleSource,
  fresh: boolean,
  read: () => Promise<T>,
) => Promise<T> {
  const known = new Map<BundleSource, { readonly again: () => Promise<T>; last?: Promise<T> }>();
  return (source, fresh, read) => {
    const entry = known.get(source) ?? { again: latest(read) };
    known.set(source, entry);
    if (fresh || !entry.last) entry.last = entry.again();
    return entry.last;
  };
}

/** Like `Promise.all`, but the fault that is reported does not depend on which was found first. */
async function inOrder<T>(promises: readonly Promise<T>[]): Promise<T[]> {
  await Promise.allSettled(promises);
  return Promise.all(promises);
}
