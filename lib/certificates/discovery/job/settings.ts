import type { FinderSettings } from '../../found/settings.js';
import type { Issuer } from '../../../issuers/issuer.js';

/** On a Service. The first names the Secret that it wants, and the second opts it out. */
export const ANNOTATIONS = { secret: 'certrotor/secret', ignore: 'certrotor/ignore' } as const;

/** The key `discovery`, with every default applied. */
export interface Discovery extends FinderSettings {
  /** Globs for the servers' names. */
  readonly exclude: readonly string[];
  /** For servers that did not ask by annotation. Undefined: a CA of its own. */
  readonly issuerFor: (certificate: string) => Issuer | undefined;
}
