// The requests that a gap lets through. A JSON string is a CEL string.
import { RECORD_SUFFIX } from '../../../servers/secret.js';
import { type Workload, workloadObject, WORKLOADS } from '../../../servers/workloads.js';
import type { CertificateSpec } from '../../spec.js';

export interface Traffic {
  /** Completes "let … past". */
  readonly what: string;
  /** In CEL, within the Secret's namespace. `user` is certrotor's own. */
  readonly matches: (user: string) => string;
}

const cel = (value: string | readonly string[]): string => JSON.stringify(value);

export function forSecretOf({ secret: { name } }: CertificateSpec): Traffic {
  return {
    what: "certrotor's own writes to the Secret and its record",
    matches: (user) =>
      [
        `request.userInfo.username == ${cel(user)}`,
        'request.resource.group == "" && request.resource.resource == "secrets"',
        `request.name in ${cel([name, name + RECORD_SUFFIX])}`,
      ].join(' && '),
  };
}

/** It goes by names, since clusters differ in the users that their controllers have. */
export function forPodsOf(workload: Workload): Traffic {
  const { kind, name } = workload;
  const own = ['pods', 'replicasets', 'controllerrevisions', WORKLOADS[kind].plural];
  const given =
    '(has(request.name) && request.name != "" ? request.name : object.metadata.generateName)';
  const ways = [
    `request.resource.resource in ${cel(own)} && (${given} + "-").startsWith(${cel(`${name}-`)})`,
    // A new pod needs its token to start, and its endpoint to be called.
    'request.resource.resource in ["endpoints", "endpointslices"]',
    'request.userInfo.username.startsWith("system:node:")',
  ];
  return {
    what: `${workloadObject(workload)} and its pods`,
    matches: () => `(${ways.join(' || ')})`,
  };
}
