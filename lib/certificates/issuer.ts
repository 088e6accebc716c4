// What a rotation needs of a CA that is not the certificate's own. lib/issuers/ has the kinds.

import type { Interest } from '../job/job.js';
import type { Permission } from '../job/permission.js';
import type { Action } from '../job/result.js';
import type { Run } from '../job/run.js';
import type { Bundle } from '../pki/bundle.js';
import type { Certificate } from '../pki/certificate.js';
import type { PrivateKey } from '../pki/key.js';
import type { Template } from '../pki/spec.js';
import type { SecretRef } from '../util/secret.js';

/** An issuer as it stands. */
export interface IssuerState {
  /** Who signs. It is part of a stored digest, so its form must never change. */
  readonly id?: unknown;
  /** What its certificates must chain to. */
  readonly roots: Bundle;
  /** Where it is known beforehand: the CA that signs, those above it, and their first expiry. */
  readonly ca?: {
    readonly certificate: Certificate;
    readonly above: Bundle;
    readonly notAfter: number;
  };
  /** It makes CAs that sign themselves, so each is its own root. */
  readonly signsItself?: boolean;
  /** Its CA is renewed by certrotor too, so nobody need be told of its end. */
  readonly isRenewed?: boolean;
  /** Why it cannot be used now. */
  readonly problem?: string;
  /** The problem is with a certificate that it gave. */
  readonly hasMisissued?: boolean;
}

export interface SigningOrder {
  readonly key: PrivateKey;
  readonly template: Template;
  readonly duration: number;
}

/** How a request to a deferred issuer stands. */
export interface SigningRequest {
  readonly name: string;
  readonly approved?: boolean;
  readonly refusal?: { readonly type: 'Denied' | 'Failed'; readonly cause: string };
  readonly chain?: Bundle | undefined;
}

interface CommonIssuer {
  /** For messages. */
  readonly name: string;
  /** Omitted: the usual one. */
  readonly subject?: { readonly commonName: string; readonly organization?: string } | undefined;
  /** The local files that it reads. */
  readonly files: readonly string[];
  /** What it logs in with, and the key that it signs with: a deployment has to provide these. */
  readonly secrets?: readonly SecretRef[];
  readonly kmsKeyId?: string;
  /** It is a service outside the fleet. No repair waits for it, and a dry run has it sign nothing. */
  readonly isRemote?: boolean;
  /** False: it is never asked for `SERVICE` and `SERVICE.NAMESPACE`. */
  readonly hasShortNames?: boolean;
  /** Rejects only with a failure of the run's whole cluster. */
  state(run: Run): Promise<IssuerState>;
  permissions(mode: 'manage' | 'monitor'): Permission[];
  hubPermissions(): Permission[];
  watches(): Interest[];
}

/** It signs on the spot. */
interface DirectIssuer extends CommonIssuer {
  readonly deferred: false;
  /** The leaf, then its CAs. The planner checks it before it is used. */
  sign(order: SigningOrder, run: Run): Promise<Bundle>;
}

/** It answers in its own time and on its own terms. The key is stored before it is asked. */
interface DeferredIssuer extends CommonIssuer {
  readonly deferred: true;
  request(order: SigningOrder, run: Run): Promise<Pick<Action, 'verb' | 'object'>>;
  /** Undefined if there is no request for this key. It only reads. */
  answer(key: PrivateKey, run: Run): Promise<SigningRequest | undefined>;
}

export type Issuer = DirectIssuer | DeferredIssuer;
