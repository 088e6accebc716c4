// Whether the calls to a server get through TLS, and until when, from whatever could be seen of it.

import type { ReasonOf } from '../job/reasons.js';
import type { Status } from '../job/result.js';
import { type Bundle, effective } from '../pki/bundle.js';
import { type Certificate, isExpired, isInDate, shortId } from '../pki/certificate.js';
import { allowsServerAuth, expiryOf, isCurrent, paths } from '../pki/chain.js';
import { covers } from '../pki/names.js';
import { timestamp } from '../util/time.js';
import { listOf } from '../util/words.js';
import { mayUsePublicRoots } from '../certificates/apply/attribution.js';
import { type FoundCaller, objectsOf } from './caller.js';
import { hasShortName, whyRefused } from '../certificates/discovery/provider.js';
import type { FoundServer } from './server.js';

/** What is known of the certificate that a server presents. */
export type Sight =
  /** `where` completes "the certificate …": `in the Secret shop/tls`. */
  | { readonly kind: 'seen'; readonly chain: Bundle; readonly where: string }
  /** There is no Secret to look at. */
  | { readonly kind: 'none'; readonly why: string }
  /** There may be one, but the look was refused or gave no clear answer. */
  | { readonly kind: 'unseen'; readonly why: string }
  | { readonly kind: 'no-service' };

export interface Expiring {
  readonly role: 'leaf' | 'ca';
  readonly certificate: Certificate;
}

export interface ServerVerdict extends Status {
  readonly reason: ReasonOf<'Certificate'>;
  /** The first of what was seen whose end fails a call. Undefined if nothing with a date was. */
  readonly first: Expiring | undefined;
  /** The one that makes it `Due`. It is not the first if something renews that. */
  readonly due?: Expiring | undefined;
  /** The callers that fail now. */
  readonly failing: readonly FoundCaller[];
}

export interface Question {
  readonly server: FoundServer;
  readonly sight: Sight;
  readonly now: number;
  /** Whether the end of this one is near enough to call for action. */
  readonly isDue: (expiring: Expiring) => boolean;
}

type Fault = Pick<ServerVerdict, 'reason'> & { readonly cause: string };

function soonest(all: readonly Expiring[]): Expiring | undefined {
  return all.toSorted((a, b) => a.certificate.notAfter - b.certificate.notAfter)[0];
}

/** Without the leaf it is not known which CA signed it, and only the last one's end is certain. */
function endsFor({ bundle }: FoundCaller, chain: Bundle, now: number): Expiring[] {
  const roots = effective(bundle);
  const all = paths(chain, roots).sort((a, b) => expiryOf(b) - expiryOf(a));
  const path = all.find((each) => isCurrent(each, now)) ?? all[0];
  const lastCa = roots.toSorted((a, b) => b.notAfter - a.notAfter).slice(0, 1);
  const members = path?.certificates ?? (chain.length > 0 ? chain.slice(0, 1) : lastCa);
  return members.map((certificate) => ({
    role: certificate === chain[0] ? 'leaf' : 'ca',
    certificate,
  }));
}

function bundleFault(caller: FoundCaller, now: number): Fault | undefined {
  const { text } = caller.bundle;
  const roots = effective(caller.bundle);
  const refusal = whyRefused(caller);
  if (refusal) return { reason: 'Unavailable', cause: refusal };
  if (mayUsePublicRoots(caller)) return undefined;
  if (roots.length === 0) {
    const cause = `the caBundle is ${text.trim() === '' ? 'empty' : 'not well-formed PEM'}`;
    return { reason: 'CABundleMissing', cause };
  }
  if (roots.some((ca) => isInDate(ca, now))) return undefined;
  const cause = `every CA in the caBundle ${roots.every((ca) => isExpired(ca, now)) ? 'has expired' : 'is out of date, or not valid yet'}`;
  return { reason: 'CAExpired', cause };
}

function leafFault(caller: FoundCaller, sight: Sight, now: number): Fault | undefined {
  if (sight.kind !== 'seen') return undefined;
  const [leaf] = sight.chain;
  const fault = (reason: Fault['reason'], what: string): Fault => ({
    reason,
    cause: `the certificate ${sight.where} ${what}`,
  });
  if (!leaf) return fault('CertificateUnreadable', 'cannot be read');
  if (isExpired(leaf, now)) return fault('Expired', `expired at ${timestamp(leaf.notAfter)}`);
  if (now < leaf.notBefore)
    return fault('NotYetValid', `is not valid until ${timestamp(leaf.notBefore)}`);
  if (!covers(leaf.names, caller.host))
    return fault('NameMissing', `lacks the name ${caller.host}`);
  if (!allowsServerAuth(leaf)) return fault('WrongUsage', 'does not allow server authentication');
  // Which public roots the API server has cannot be seen from here.
  if (mayUsePublicRoots(caller)) return undefined;
  const ways = paths(sight.chain, effective(caller.bundle));
  if (ways.length === 0) return fault('CABundleMismatch', 'is from no CA in the caBundle');
  return ways.some((way) => isCurrent(way, now))
    ? undefined
    : fault('CAExpired', 'is from a CA that is out of date');
}

function withoutService({ name, callers, unverified }: FoundServer): ServerVerdict {
  const all = [...callers, ...unverified];
  // A CRD outlives its product, and is converted only when another version is asked for.
  const failing = all.filter(({ source }) => source.kind !== 'CustomResourceDefinition');
  const message = `The Service ${name} does not exist, and ${objectsOf(all)} calls it. Install the product, or remove what is left of it.`;
  return failing.length > 0
    ? { state: 'Broken', reason: 'ServiceMissing', message, first: undefined, failing }
    : { state: 'Skipped', reason: 'NotInstalled', message, first: undefined, failing };
}

export function judgeServer({ server, sight, now, isDue }: Question): ServerVerdict {
  if (sight.kind === 'no-service') return withoutService(server);
  const { callers, unverified } = server;
  const chain = sight.kind === 'seen' ? sight.chain : [];
  const ends = callers.flatMap((caller) => endsFor(caller, chain, now));
  const faults = callers.flatMap((caller) => {
    const fault = bundleFault(caller, now) ?? leafFault(caller, sight, now);
    return fault ? [{ ...fault, caller }] : [];
  });
  const facts = { first: soonest(ends), failing: faults.map(({ caller }) => caller) };

  if (faults[0]) {
    const lines = [...new Set(faults.map(({ cause }) => cause))].map((cause) => {
      const failing = faults.flatMap((each) => (each.cause === cause ? each.caller.target : []));
      return `Calls from ${listOf(failing)} fail: ${cause}.`;
    });
    return { ...facts, state: 'Broken', reason: faults[0].reason, message: lines.join('\n') };
  }
  if (callers.length === 0) {
    const message = `${objectsOf(unverified)} has insecureSkipTLSVerify, and accepts any certificate.`;
    return { ...facts, state: 'Skipped', reason: 'NotVerified', message };
  }
  const blind = sight.kind === 'seen' ? '' : ` Its own certificate was not seen: ${sight.why}.`;
  const due = soonest(ends.filter(isDue));
  if (due) {
    const { role, certificate } = due;
    const what =
      role === 'leaf' && sight.kind === 'seen'
        ? `The certificate ${sight.where}`
        : `The CA ${shortId(certificate)}`;
    const message = `${what} expires at ${timestamp(certificate.notAfter)}.${blind}`;
    return {
      ...facts,
      due,
      state: 'Due',
      reason: role === 'ca' ? 'CARenewalDue' : 'RenewalDue',
      message,
    };
  }
  if (callers.some(mayUsePublicRoots)) {
    const message = `With no caBundle, the API server's own roots decide, and those cannot be seen.${blind}`;
    return { ...facts, state: 'Skipped', reason: 'CertificateUnseen', message };
  }
  if (sight.kind === 'seen') {
    const message = `Every caller accepts the certificate ${sight.where}.`;
    return { ...facts, state: 'Healthy', reason: 'Valid', message };
  }
  const message = `Every caBundle has a CA that is in date.${blind}`;
  // A short name may be that of a Service, whose Secret was not looked for.
  return sight.kind === 'none' && (server.service ?? !callers.some(hasShortName))
    ? { ...facts, state: 'Healthy', reason: 'CABundleValid', message }
    : { ...facts, state: 'Skipped', reason: 'CertificateUnseen', message };
}
