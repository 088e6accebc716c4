// The commands in a message. Each is a line of its own, indented by two spaces. Whoever writes one
// leaves the cluster out, and `forCluster` adds it to them all.

import type { Cluster } from '../clusters/cluster.js';
import type { Environment } from '../kube/auth/credentials.js';
import { sanitised } from '../kube/redact.js';
import { oneLine, shellQuote } from '../util/words.js';
import type { Result } from './result.js';

export const INDENT = '  ';

const quoted = (words: readonly string[]): string => words.map(oneLine).map(shellQuote).join(' ');

export const kubectl = (...words: string[]): string => `${INDENT}kubectl ${quoted(words)}`;
export const certrotor = (...words: string[]): string => `${INDENT}certrotor ${quoted(words)}`;

/** It ends a message: nothing may follow on the line of a command. */
export function toDo(purpose: string, ...commands: string[]): string {
  return [`To ${purpose}, run:`, ...commands].join('\n');
}

export const RECONCILE = certrotor('reconcile', '--wait');

/** The remedy for a missing right. Where `enroll` can grant it, its command takes this sentence's place. */
export const GRANT_RIGHTS = 'The output of certrotor manifests has the roles that it needs.';

/** The flags of this run that say where its clusters are. A printed command repeats them. */
export interface TypedFlags {
  readonly config?: string | undefined;
  readonly kubeconfig?: string | undefined;
  /** Only where it stands for the hub. */
  readonly context?: string | undefined;
}

const TYPED = Symbol('typed flags');
type TypedEnvironment = Environment & { readonly [TYPED]?: TypedFlags };

export function withTypedFlags(env: Environment, flags: TypedFlags): TypedEnvironment {
  return { ...env, [TYPED]: flags };
}

function flags(values: Readonly<Record<string, string | undefined>>): string[] {
  return Object.entries(values).flatMap(([key, value]) => (value ? [`--${key}`, value] : []));
}

/** It binds whoever the credential is, where `manifests` without the right flags would unbind them. */
function enroll(name: string, { kubeconfig, ...rest }: TypedFlags): string {
  // To `enroll`, the flag would mean something else than kubectl's own file.
  const variable = kubeconfig ? `KUBECONFIG=${quoted([kubeconfig])} ` : '';
  const words = ['enroll', ...flags(rest), ...(name.startsWith('-') ? ['--'] : []), name];
  return `${INDENT}${variable}certrotor ${quoted(words)}`;
}

/**
 * kubectl's commands need an administrator, so they go by the reader's own contexts, and not by
 * certrotor's kubeconfig. But a context's name that several files have would be the wrong cluster's.
 */
function kubectlFlags({ name, store }: Cluster, { kubeconfig }: TypedFlags): string[] {
  if (store?.kind !== 'file') return flags({ kubeconfig, context: name });
  const context = sanitised(store.context);
  const needsFile = kubeconfig !== undefined || context !== name;
  return flags({ kubeconfig: needsFile ? store.path : undefined, context });
}

const KUBECTL = /^( {2}(?:certrotor manifests [\w-]+ \| )?kubectl) /gm;
const GRANTING = new RegExp(`\\s${GRANT_RIGHTS}`, 'g');
const CERTROTOR = /^ {2}certrotor (?!manifests).*/gm;

/** `mayEnroll` is false for a command that needs other rights than the configuration's. */
export function forCluster<T extends Pick<Result, 'message' | 'warnings'>>(
  result: T,
  cluster: Cluster,
  env: TypedEnvironment,
  { mayEnroll = true } = {},
): T {
  const { message, warnings } = result;
  const hasRemedy = (text: string): boolean => text.includes('\n') || text.includes(GRANT_RIGHTS);
  if (!hasRemedy(message) && !warnings?.some(hasRemedy)) return result;
  const { name, origin } = cluster;
  const typed = env[TYPED] ?? {};
  // The current context and a pod's own cluster are in no source.
  const isListed = origin !== undefined;

  function completed(line: string): string {
    const own = isListed ? { cluster: name } : { context: name };
    const namesOne = line.includes(' --cluster ');
    return `${line} ${quoted(flags({ ...typed, ...(namesOne ? {} : own) }))}`.trimEnd();
  }

  function addressed(text: string): string {
    const told = text
      .replace(
        KUBECTL,
        (_, program: string) => `${program} ${quoted(kubectlFlags(cluster, typed))} `,
      )
      .replace(CERTROTOR, completed);
    if (!mayEnroll || !isListed || !text.includes(GRANT_RIGHTS)) return told;
    const remedy = toDo(
      "give certrotor its access, with an administrator's context",
      enroll(name, typed),
    );
    return `${told.replace(GRANTING, '')}\n${remedy}`;
  }

  return { ...result, message: addressed(message), warnings: warnings?.map(addressed) };
}
