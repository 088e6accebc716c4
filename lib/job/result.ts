import type { ActionReason, Kind, ResultReason, State } from './reasons.js';

export { type State, STATES } from './reasons.js';

/** A write that was made or, in a plan, would be. */
export interface Action {
  readonly verb: 'create' | 'update' | 'delete';
  /** `Secret/shop/tls`, `APIService/v1.shop.example.com`. */
  readonly object: string;
  readonly reason: ActionReason;
  readonly message: string;
  /** Of the `rotate` that it is a step of. */
  readonly requestId?: string;
  /** The field manager whose change it reverses. */
  readonly undoneWriter?: string;
}

export interface TrustedCa {
  readonly fingerprint: string;
  readonly keyId: string;
  readonly subject: string;
  readonly role: 'current' | 'next' | 'earlier' | 'other';
  readonly notAfter: number;
  /** When an earlier one is dropped. */
  readonly trustedUntil?: number;
}

export interface Holdings {
  readonly leaf:
    | {
        readonly issuer: string;
        readonly serial: string;
        readonly names: readonly string[];
        /** The fingerprints of all that is served. */
        readonly chain: readonly string[];
        readonly hasUnknownCa: boolean;
      }
    | undefined;
  /** Those of its callers, its Secret and its record. */
  readonly cas: readonly TrustedCa[];
  /** The fingerprints of those that it has had. */
  readonly formerCas?: readonly string[] | undefined;
}

/** One place on the way of a call. `Skipped` is one that was not judged. */
export interface Hop {
  readonly part:
    'Caller' | 'Service' | 'URL' | 'Endpoints' | 'Pod' | 'Address' | 'Serves' | 'Secret';
  readonly name: string;
  readonly state: State;
  readonly note: string;
}

/** What the person on call is told of a result's servers. */
export interface Calls {
  readonly way: readonly Hop[];
  /** What an API server's error may call them: webhooks, CRDs, APIServices and hosts. */
  readonly aliases: readonly string[];
  readonly areFailing: boolean;
  /** Undefined: it is not known. */
  readonly failsClosed: boolean | undefined;
  /** What stops when they fail. */
  readonly impact: readonly string[];
  readonly owner: string;
  /** The first expiry that nothing is expected to renew. */
  readonly endsAt: number | undefined;
}

/** The verdict on one thing in one cluster. Times are in milliseconds since the epoch. */
export interface Result {
  readonly cluster: string;
  readonly kind: Kind;
  readonly name: string;
  /** `discovery` found it. Named `*` or `NAMESPACE/*`, it stands for what could not be found. */
  readonly discovered?: true;
  /** Of a found result whose name does not tell it. */
  readonly namespace?: string | undefined;
  readonly state: State;
  readonly reason: ResultReason;
  /** What to do. It may run to several lines, with commands to paste. */
  readonly message: string;
  /** What does not change the state, but someone should see to. */
  readonly warnings?: readonly string[];
  readonly notBefore?: number;
  readonly notAfter?: number;
  /** What the rotation has come to, where a server has had the last word. */
  readonly stored?: Stored;
  /** When certrotor last staged a CA or issued a leaf for it. */
  readonly rotatedAt?: number;
  /** It is due for a rotation that can wait: why, and for how long at most. */
  readonly deferrable?: { readonly need: string; readonly urgentAt: number } | undefined;
  /** When the rollout lets that start, if only time has to pass. */
  readonly heldUntil?: number | undefined;
  /** The leaf in the Secret is valid, and every target was seen to verify it. */
  readonly ready?: boolean;
  /** It is an install hook's, and whatever fails is at the server, which the install may be about to mend. */
  readonly failsNoHook?: boolean;
  /** The SHA-256 of that leaf, in hexadecimal. */
  readonly fingerprint?: string;
  /** A reconcile leaves it out: for a large fleet it would be most of the memory. */
  readonly holdings?: Holdings | undefined;
  /** Likewise, unless its results are kept for the page. */
  readonly calls?: Calls | undefined;
  /** When a step that is only waiting for time to pass can be taken. */
  readonly resumeAt?: number;
  /** When it next needs a look, if nothing else changes: to be renewed, or for its pods. */
  readonly revisitAt?: number | undefined;
  /** What `--wait` stays for. `pods` are on their way to the leaf, and `proof` of that may yet come. */
  readonly awaits?: 'pods' | 'proof' | undefined;
  readonly actions: readonly Action[];
}

interface Stored extends Pick<Result, 'state' | 'notBefore' | 'notAfter'> {
  /** When the last workload was restarted for that leaf. */
  readonly restartedAt?: number | undefined;
}

/** How far certrotor's own work has got. A pod that lags does not date the leaf. */
export function storedOf(result: Result): Stored {
  return result.stored ?? result;
}

export type Status = Pick<Result, 'state' | 'reason' | 'message'>;

/** For where a write is told in one line of text. */
export function messageWithTrail({ message, requestId, undoneWriter }: Action): string {
  const notes = [requestId && `request ${requestId}`, undoneWriter && `undoing ${undoneWriter}`];
  const trail = notes.filter(Boolean).join(', ');
  return trail ? `${message} (${trail})` : message;
}

export function withWarnings(result: Result, more: readonly string[]): Result {
  return more.length > 0 ? { ...result, warnings: [...(result.warnings ?? []), ...more] } : result;
}

export function isFailure({ state }: Result): boolean {
  return state === 'Broken' || state === 'Unreachable';
}

/** One result for each thing: the last verdict on it, with every write that was reported. */
export function merged(results: Iterable<Result>): Result[] {
  const latest = new Map<string, Result>();
  for (const result of results) {
    const id = JSON.stringify([result.cluster, result.kind, result.name]);
    const earlier = latest.get(id)?.actions ?? [];
    latest.set(id, { ...result, actions: [...earlier, ...result.actions] });
  }
  return [...latest.values()];
}
