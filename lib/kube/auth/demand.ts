import { globMatcher } from '../../util/glob.js';
import { shownPath } from '../redact.js';

/** What a credential that someone else can write may ask for. */
export interface Allow {
  /** Bare names, or absolute paths. */
  readonly commands: readonly string[];
  readonly env: readonly string[];
  /** Absolute globs. */
  readonly files: readonly string[];
  readonly insecureSkipTlsVerify: boolean;
  readonly eksRoles: readonly string[];
  /** Globs for the servers that may be sent a token of our Google identity. */
  readonly gkeServers: readonly string[];
  /** The same, for our Azure identity. */
  readonly aksServers: readonly string[];
  /** The same, for our AWS identity and what any other command gives. */
  readonly servers: readonly string[];
  readonly hub: boolean;
}

/** In a list of cloud identities: an entry that uses the process's own. No glob stands for it. */
export const OWN_IDENTITY = 'own-identity';

/** Something that a credential asks of this process, with the setting that would grant it. */
export interface Demand {
  /** Completes "it ...". */
  readonly what: string;
  /** Omitted: no setting grants it. */
  readonly key?: keyof Allow;
  /** What to list under that key, as it may be shown. Omitted for a switch. */
  readonly item?: string;
  /** What that key stands for while its list is empty. */
  readonly byDefault?: readonly string[];
  /** The local file that it names, and in which field of the kubeconfig. */
  readonly local?: { readonly path: string; readonly field: string };
  isGranted(allow: Allow): boolean;
}

export function fileDemand(path: string, field: string): Demand {
  return {
    what: `names a local file as ${field}`,
    key: 'files',
    item: shownPath(path),
    local: { path, field },
    // The path is already resolved, so no ".." can lead out of a glob.
    isGranted: ({ files }) => globMatcher(files)(path),
  };
}
