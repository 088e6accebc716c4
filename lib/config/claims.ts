import type { CertificateSpec } from '../certificates/spec.js';
import type { NamespacedName } from '../kube/api.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import { areDisjoint } from '../util/selector.js';
import type { Contradiction } from './checks.js';

/** Something that a certificate would write. Two that wrote the same thing would undo each other. */
interface Claim {
  readonly owner: CertificateSpec;
  readonly key: 'secret' | 'service' | 'targets';
  readonly object: string;
  /** Omitted: the whole object. */
  readonly webhook?: string;
  readonly isRecord?: boolean;
}

const REMEDIES = {
  secret: 'give each its own Secret',
  service: 'make them one certificate, list the targets of both',
  targets: 'list it once, name a different /WEBHOOK in each',
};

/** The names and objects that some certificates have taken. */
export interface Claims {
  /** How this one collides with those that were added. */
  collisionsOf(certificate: CertificateSpec): Contradiction[];
  add(certificate: CertificateSpec): void;
}

export function createClaims(): Claims {
  const names = new Set<string>();
  const claimed = new Map<string, Claim[]>();
  return {
    collisionsOf(certificate) {
      const found: Contradiction[] = [];
      if (names.has(certificate.name)) {
        found.push({
          keys: ['name'],
          message: `another certificate is named "${certificate.name}"; rename one`,
        });
      }
      for (const claim of claimsOf(certificate)) {
        const rival = claimed.get(claim.object)?.find((other) => collide(claim, other));
        if (rival) found.push({ keys: [claim.key], message: describe(claim, rival) });
      }
      return found;
    },
    add(certificate) {
      names.add(certificate.name);
      for (const claim of claimsOf(certificate)) {
        const earlier = claimed.get(claim.object) ?? [];
        earlier.push(claim);
        claimed.set(claim.object, earlier);
      }
    },
  };
}

function claimsOf(owner: CertificateSpec): Claim[] {
  const path = ({ namespace, name }: NamespacedName): string => `${namespace}/${name}`;
  const secret = `Secret ${path(owner.secret)}`;
  return [
    { owner, key: 'secret', object: secret },
    { owner, key: 'secret', object: secret + RECORD_SUFFIX, isRecord: true },
    ...owner.services.map((service): Claim => ({
      owner,
      key: 'service',
      object: `Service ${path(service)}`,
    })),
    ...owner.targets.map(({ kind, name, webhook }): Claim => ({
      owner,
      key: 'targets',
      object: `${kind} ${name}`,
      webhook,
    })),
  ];
}

function collide(a: Claim, b: Claim): boolean {
  // Records coincide only when their Secrets do, which is reported already.
  if (a.isRecord && b.isRecord) return false;
  if (a.key === 'service' && a.owner.targets.length > 0 && b.owner.targets.length > 0) return false;
  if (a.webhook !== undefined && b.webhook !== undefined && a.webhook !== b.webhook) return false;
  return !areDisjoint(a.owner.clusterSelector, b.owner.clusterSelector);
}

function describe(claim: Claim, rival: Claim): string {
  const party = ({ owner, isRecord }: Claim): string =>
    `"${owner.name}"${isRecord ? ' (for its record)' : ''}`;
  return (
    `certificates ${party(rival)} and ${party(claim)} both claim ${claim.object}; ` +
    `${REMEDIES[claim.key]}, or give them clusterSelectors that exclude each other`
  );
}
