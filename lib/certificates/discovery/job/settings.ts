import type { JobItem } from '../../../job/job.js';
import type { Selector } from '../../../util/selector.js';
import type { Issuer } from '../../issuer.js';
import type { CertificateSpec } from '../../plan/spec.js';

/** On a Service. The first names the Secret that it wants, and the second opts it out. */
export const ANNOTATIONS = { secret: 'certrotor/secret', ignore: 'certrotor/ignore' } as const;

/** The name of a result that stands for all that is found. `NAMESPACE/*` stands for a part. */
export const ALL = '*';

/** The key `discovery`, with every default applied. */
export interface Discovery extends JobItem {
  readonly namespaceSelector?: Selector | undefined;
  /** Globs for the servers' names. */
  readonly exclude: readonly string[];
  /** What every found certificate has, but for its name, Secret and Services. */
  readonly template: CertificateSpec;
  /** For servers that did not ask by annotation. Undefined: a CA of its own. */
  readonly issuerFor: (certificate: string) => Issuer | undefined;
}

const SERVER_NAME = /^[a-z\d-]{1,63}\/[a-z\d-]{1,63}$|^(localhost|[\w[\]-]*[.:][\w.:[\]-]{1,260})$/;

/** `NAMESPACE/SERVICE`, or the host of a URL. */
export function isServerName(name: string): boolean {
  return SERVER_NAME.test(name);
}

export function scopeFor({ namespace }: { readonly namespace?: string | undefined }): string {
  return namespace ? `${namespace}/${ALL}` : ALL;
}

/** Undefined for the name of a host, and for `*`. */
export function namespaceIn(name: string): string | undefined {
  return name.includes('/') ? name.split('/')[0] : undefined;
}

/** Whether the server of this name is among those that `scope` stands for. */
export function isWithin(scope: string, name: string): boolean {
  return scope.endsWith(ALL) ? name.startsWith(scope.slice(0, -ALL.length)) : name === scope;
}
