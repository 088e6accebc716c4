import type { Visit } from '../clusters/sessions.js';
import type { Result, Status } from '../job/result.js';
import type { Bundle } from '../pki/bundle.js';
import type { TrustBundle } from './spec.js';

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

/** How one bundle stands in one cluster after a run. */
export interface Sync {
  readonly result: Result;
  /** The content that every matching namespace is known to hold. */
  readonly delivered?: (Content & { readonly usable: true }) | undefined;
  /** The fingerprints of certificates that an existing object lacked until this run. */
  readonly added: ReadonlySet<string>;
}
