// Manage or monitor. A guess is never acted on: it takes evidence that the Service serves this
// Secret, and evidence that no live owner will undo a renewal.
import type { CaKeyPlace } from '../../../servers/locate-secret.js';

export interface SecretFacts {
  /** How the Service's pods take it in. `unknown`: no pod or workload was found. */
  readonly mount: 'required' | 'optional' | 'none' | 'unknown';
  /** `named`: a certificate with the Service's name. */
  readonly content: 'named' | 'misnamed' | 'empty' | 'absent';
  /** Whether the caBundles trust its certificate, only something else, or nothing at all. */
  readonly trust: 'trusted' | 'other' | 'none';
  /** Another Secret with a trusted certificate that has the Service's name. */
  readonly rival?: string | undefined;
  /** Its name, or the folder at which it is mounted, says that it is for a CA. */
  readonly calledCa: boolean;
  /** Its certificate is self-signed and says CA:TRUE. */
  readonly maySign: boolean;
  /** One entry holds both the certificate and its key. */
  readonly combined: boolean;
  /** A second entry with the same certificate. */
  readonly copy?: string | undefined;
  /** It has a record that knows its certificate, or else certrotor's label. */
  readonly isOurs: boolean;
  /** Who has marked it, or a target, with their annotations. */
  readonly owner?: string | undefined;
  /** The cert-manager Certificate that it was issued for, if that may still exist. */
  readonly certificate?: string | undefined;
  /** Whom an owner reference or a managed-by label names, and on which object. */
  readonly controller?: { readonly name: string; readonly of: string } | undefined;

  readonly caKey: CaKeyPlace;
  /** A caBundle holds the leaf itself, and the Secret's CA entry does not. */
  readonly pinned: boolean;
  /** A caBundle holds what the Secret's CA entry does. */
  readonly trustsCaEntry: boolean;
  /** Its key names are those of a tool that is known to copy the CA entry to the caBundles. */
  readonly knownMaker: boolean;
}

export type ModeChoice =
  | { readonly mode: 'manage'; readonly reason: string }
  | {
      readonly mode: 'monitor';
      /** `owner`: something else renews it. `doubt`: too little is known. */
      readonly cause: 'owner' | 'doubt';
      readonly reason: string;
    };

type Objection = (facts: SecretFacts) => string | false | undefined;

const isFilled = ({ content }: SecretFacts): boolean =>
  content === 'named' || content === 'misnamed';
const isMounted = ({ mount }: SecretFacts): boolean => mount === 'required' || mount === 'optional';

/** These hold even for a Secret that certrotor has managed before. */
const UNFIT: readonly Objection[] = [
  ({ content }) => content === 'misnamed' && "its certificate lacks the Service's name",
  ({ combined }) => combined && 'one entry holds both the certificate and its key',
  ({ copy }) =>
    copy && `${copy} holds the certificate too, so it is not known which the server reads`,
];

const LIVE_OWNER: readonly Objection[] = [
  ({ pinned }) =>
    pinned && 'a caBundle holds the leaf itself, so something puts each new one there',
  ({ caKey }) =>
    caKey.at === 'secret' &&
    `the CA's key is in the Secret ${caKey.name}, whose keeper may put that CA back in the caBundles`,
  ({ caKey }) =>
    caKey.at === 'entry' &&
    `the CA's key is kept in ${caKey.name}, where only its maker would use it`,
  // With the key at hand a renewal keeps the CA, and leaves an owner nothing to undo.
  ({ controller, caKey }) =>
    caKey.at !== 'usual' && controller && `${controller.name} looks after ${controller.of}`,
];

const GUESS: readonly Objection[] = [
  (facts) =>
    !isFilled(facts) &&
    facts.mount !== 'required' &&
    `the mount is optional and the Secret is ${facts.content}, so the pods may serve another certificate`,
  (facts) =>
    !isFilled(facts) &&
    facts.trust === 'other' &&
    `the Secret is ${facts.content} and a caBundle holds a CA, so the pods may serve another certificate`,
  (facts) => !isFilled(facts) && facts.calledCa && 'it seems meant for a CA, and not for a leaf',
  ({ trust, rival }) =>
    trust !== 'trusted' && rival && `the caBundle trusts the Secret ${rival}, and not this one`,
  (facts) =>
    !isMounted(facts) &&
    facts.trust !== 'trusted' &&
    'no pod is seen to mount it, and no caBundle trusts its certificate',
  ({ mount, trust }) =>
    mount === 'optional' &&
    trust === 'other' &&
    'the mount is optional, and the caBundle trusts another CA',
  ({ mount, maySign }) =>
    mount !== 'required' &&
    maySign &&
    'its certificate is a CA, and no pod requires it, so the server may only sign with it',
  (facts) =>
    !isMounted(facts) &&
    !facts.trustsCaEntry &&
    'no pod is seen to mount it, and the caBundle does not come from its CA entry',
  ({ mount, caKey, knownMaker }) =>
    mount === 'none' &&
    caKey.at !== 'usual' &&
    !knownMaker &&
    'the pods do not mount it, and a server that reads its Secret through the API often renews it too',
  (facts) =>
    isFilled(facts) &&
    facts.caKey.at === 'unknown' &&
    `its CA's key may be in another Secret, and those could not be read (${facts.caKey.cause})`,
];

export function chooseMode(facts: SecretFacts): ModeChoice {
  const first = (objections: readonly Objection[]): string | undefined =>
    objections.map((objection) => objection(facts)).find((text) => typeof text === 'string');
  const owner = facts.owner ?? (facts.certificate && `the Certificate ${facts.certificate}`);
  const owned = owner ? `${owner} owns it` : !facts.isOurs && first(LIVE_OWNER);
  if (owned) return { mode: 'monitor', cause: 'owner', reason: owned };
  const doubt = first(facts.isOurs ? UNFIT : [...UNFIT, ...GUESS]);
  if (doubt) return { mode: 'monitor', cause: 'doubt', reason: doubt };
  return { mode: 'manage', reason: whyUnopposed(facts) };
}

function whyUnopposed(facts: SecretFacts): string {
  if (facts.isOurs) return 'certrotor manages it already';
  if (facts.caKey.at === 'usual')
    return "its CA's key is in the Secret, so a renewal keeps the CA that the callers trust";
  if (!isFilled(facts)) return 'the caBundles are empty too, and nothing is marked as its owner';
  if (facts.knownMaker)
    return "its layout is that of a tool that takes the caBundle from the Secret's CA entry, and no other owner shows";
  return "nothing is marked as its owner, and no other Secret that was read has its CA's key";
}
