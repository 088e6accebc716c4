// All that scan has read of one server. What judges it takes this, and does no I/O.

import type { Metadata } from '../../../kube/resources/metadata.js';
import type { Bundle } from '../../../pki/bundle.js';
import type { Sighting } from '../../live/judge.js';
import type { FoundCaller } from '../../../servers/caller.js';
import type { Facts } from '../../sources/discovered/decision.js';
import type { Sight } from '../../../servers/verdict.js';
import type { FoundServer } from '../../../servers/server.js';

export interface Rule {
  readonly operations: readonly string[];
  readonly apiGroups: readonly string[];
  readonly resources: readonly string[];
}

export interface Webhook {
  readonly name: string;
  readonly failsClosed: boolean;
  readonly rules: readonly Rule[];
  /** Selectors or conditions leave out some of what the rules match. */
  readonly isNarrowed: boolean;
}

/** What a sweep does not keep of an object with a caBundle. */
export interface Details {
  readonly metadata: Metadata;
  readonly webhooks?: readonly Webhook[];
  /** Why the API server reports this APIService as not available. */
  readonly unavailable?: string | undefined;
}

/** The Secret that the server most likely serves. Its data stays behind. */
export interface SecretSeen {
  /** `NAMESPACE/NAME`. */
  readonly id: string;
  readonly metadata: Metadata;
  readonly chain: Bundle;
  readonly facts: Facts;
  readonly hasRecord: boolean;
  readonly hasItsKey: boolean;
}

/** The cert-manager Certificate that the Secret or a caller names. */
export type NamedCertificate = { readonly id: string } & (
  | { readonly kind: 'absent' | 'unread' }
  | {
      readonly kind: 'found';
      readonly notBefore: number | undefined;
      readonly notAfter: number | undefined;
      readonly renewalTime: number | undefined;
      readonly isFailing: boolean;
    }
);

/** What answered on one port, and who calls that port. */
export interface Answers {
  readonly callers: readonly FoundCaller[];
  readonly sightings: readonly Sighting[];
}

export interface Observation {
  readonly server: FoundServer;
  /** By `FoundCaller.object`. */
  readonly details: ReadonlyMap<string, Details>;
  /** Without `--live`. */
  readonly sight: Sight;
  readonly secret?: SecretSeen | undefined;
  /** Its pods require this Secret for TLS, and it is empty or does not exist. */
  readonly awaited?: string | undefined;
  readonly certificate?: NamedCertificate | undefined;
  /** Those of its Service. Undefined: any may work. */
  readonly ports?: readonly number[] | undefined;
  readonly hasNoEndpoint?: boolean | undefined;
  readonly answers: readonly Answers[];
  /** What could not be read, apart from the certificate itself. */
  readonly unseen: readonly string[];
}

export function allCallers({ callers, unverified }: FoundServer): FoundCaller[] {
  return [...callers, ...unverified];
}

export interface Marked {
  /** Fit for a sentence. */
  readonly object: string;
  readonly metadata: Metadata;
}

/** The objects on which an owner may have left its mark, the Secret first. */
export function markedObjects({
  server,
  details,
  secret,
}: Pick<Observation, 'server' | 'details' | 'secret'>): Marked[] {
  const objects = [...new Set(allCallers(server).map(({ object }) => object))];
  return [
    ...(secret ? [{ object: `the Secret ${secret.id}`, metadata: secret.metadata }] : []),
    ...objects.flatMap((object) => {
      const metadata = details.get(object)?.metadata;
      return metadata ? [{ object, metadata }] : [];
    }),
  ];
}

/** Whether this is the server through which cert-manager checks its own objects. */
export function isCertManager({ callers }: FoundServer): boolean {
  return callers.some(({ field }) => field.webhook === 'webhook.cert-manager.io');
}
