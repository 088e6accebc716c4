/** What a sweep is for. `wait` stays for the steps that wait on `propagationDelay` or on the pods. */
export type Operation =
  | {
      readonly kind: 'reconcile';
      readonly plan?: boolean;
      readonly focus?: Focus;
      readonly wait?: boolean;
      /** Its results are kept for the page. */
      readonly isShown?: boolean | undefined;
      /** Told the name of each result that a search leaves as it was, or `*` for all that it omits. */
      readonly onUnaffected?: ((name: string) => void) | undefined;
      /** Of a run on a schedule, which stays for what cannot wait for the next. */
      readonly schedule?: { readonly interval: number; readonly startedAt: number } | undefined;
    }
  | {
      readonly kind: 'status';
      readonly focus?: Focus;
      /** Omitted: every pod is asked, unless the configuration says `live: false`. */
      readonly probing?: Probing | undefined;
      /** Judges every Secret that there is a certificate for, and not its servers. */
      readonly secretsOnly?: boolean;
    }
  | RequestOperation

  /** Removes what certrotor made. */
  | { readonly kind: 'cleanup'; readonly certificate: string }
  | BundleCleanup;

/** For a bundle that the configuration no longer has. */
export interface BundleCleanup {
  readonly kind: 'cleanup-bundle';
  readonly bundle: string;
  readonly target: { readonly kind: 'ConfigMap' | 'Secret'; readonly name: string };
}

export interface RequestOperation {
  readonly kind: 'request';
  /** Undefined: every one that certrotor manages. */
  readonly certificate: string | undefined;
  readonly intent: Intent;
  readonly wait?: boolean;
  readonly plan?: boolean;
  /** In the order of `rollout.waves`. */
  readonly inWaves?: boolean;
}

/** What a person asked for, on top of keeping the certificate valid. */
export type Intent =
  | { readonly kind: 'rotate'; readonly scope: 'leaf' | 'ca'; readonly requestId: string }
  | { readonly kind: 'retire'; readonly force: boolean; readonly isWaiting?: boolean | undefined }
  | { readonly kind: 'release' };

/** When pods are contacted. `required` is `always`, where a pod that cannot be asked is a failure. */
export type Probing = 'never' | 'ifNeeded' | 'always' | 'required';

/** `apply` writes, `plan` lists the writes that `apply` would make, `status` only judges. */
export type Mode = 'apply' | 'plan' | 'status';

/** The part of a cluster's work that a command or an event is about. */
export type Focus = Part & {
  /** A watch has told of it, so whatever the watches have not told of is as it was. */
  readonly isFromWatch?: boolean;
};

type Part =
  | { readonly kind: 'certificate'; readonly name: string }
  /** Every listed certificate, and nothing else but with `found` those that are found. */
  | { readonly kind: 'certificates'; readonly found?: true }
  /** The certificates that the rollout gate lets through. */
  | { readonly kind: 'admitted' }
  /** Whichever listed certificates this object is a target of. */
  | {
      readonly kind: 'target';
      readonly target: { readonly kind: string; readonly name: string };
      /** And what is found where it leads now, and in these scopes, where it led before. */
      readonly scopes?: readonly string[];
    }
  /** What `discovery` finds, in one namespace or in all. */
  | { readonly kind: 'discovery'; readonly namespace?: string | undefined }
  /** For an operation that has a job of its own. */
  | { readonly kind: 'nothing' }
  /** One CertificateSigningRequest. */
  | { readonly kind: 'request'; readonly name: string }
  | { readonly kind: 'bundle'; readonly name: string }
  /** Every trust bundle, in this namespace alone. */
  | { readonly kind: 'namespace'; readonly name: string };

/** Decides whether a rotation that could wait may start. Repairs and urgent renewals do not ask. */
export interface RolloutGate {
  mayStart(cluster: string, certificate: string): boolean;
}

/** The one namespace that it is confined to, if it is. */
export function namespaceOf(focus: Focus | undefined): string | undefined {
  if (focus?.kind === 'discovery') return focus.namespace;
  return focus?.kind === 'namespace' ? focus.name : undefined;
}

export function modeOf(operation: Operation): Mode {
  if (operation.kind === 'status') return 'status';
  return 'plan' in operation && operation.plan ? 'plan' : 'apply';
}

/** Whether its results are to have `calls`. */
export function describesCalls(operation: Operation): boolean {
  return (
    operation.kind === 'status' || (operation.kind === 'reconcile' && operation.isShown === true)
  );
}

export function focusOf(operation: Operation): Focus | undefined {
  if (operation.kind === 'reconcile' || operation.kind === 'status') return operation.focus;
  if (operation.kind === 'cleanup-bundle') return { kind: 'nothing' };
  const name = certificateOf(operation);
  return name === undefined ? { kind: 'certificates', found: true } : { kind: 'certificate', name };
}

/** The one that it is to write to, if it names one. */
export function certificateOf(operation: Operation): string | undefined {
  return 'certificate' in operation ? operation.certificate : undefined;
}

export function intentOf(operation: Operation): Intent | undefined {
  return operation.kind === 'request' ? operation.intent : undefined;
}
