import { STATUS_CODES } from 'node:http';
import { z } from 'zod';
import type { Identity } from '../auth/credentials.js';
import { KubeError } from '../errors.js';
import { redact, secretsIn } from '../redact.js';
import { hasMoreValues } from '../weight.js';
import type { Reply } from './exchange.js';
import type { HttpRequest } from './pool.js';

/** A request in RBAC's terms. */
export interface Access {
  readonly verb: 'get' | 'list' | 'watch' | 'create' | 'update' | 'patch' | 'delete';
  /** `secrets`, `deployments.apps`, `certificatesigningrequests.certificates.k8s.io/approval`. */
  readonly resource: string;
  readonly namespace?: string;
  readonly name?: string;
}

export const MAX_REPLY_VALUES = 250_000;

const statusSchema = z.object({ kind: z.literal('Status'), message: z.string().default('') });

const ADMISSION_DENIAL = /admission webhook "[^"]*" denied the request|' denied request/;
const NAMESPACE_GONE = /^namespaces "[^"]*" not found|because it is being terminated/;
const RBAC_DENIAL = /User "(.*?)" cannot (\w+) resource "[^:]*(?:: (.+))?/;
const WEBHOOK_TIMEOUT =
  /failed calling .*webhook.*(deadline exceeded|(i\/o|handshake) timeout|Client\.Timeout)/;

/** Refused in RBAC's words, with an authorizer's own reason after them. */
export class ExplainedRefusal extends KubeError {
  constructor(
    private readonly user: string,
    private readonly access: Access,
    private readonly reason: string,
  ) {
    super('Forbidden', `${user} ${needs(access)}: ${reason}`);
  }

  /** For when that authorizer turns out to deny the request, so that no role would help. */
  asDenial(): KubeError {
    const { user, access, reason } = this;
    const isRead = ['get', 'list', 'watch'].includes(access.verb);
    const message = `an authorizer does not let ${user} ${described(access)}: ${reason}`;
    return new KubeError(isRead ? 'Forbidden' : 'Rejected', message, 'Denied');
  }
}

/** Undefined for what is not JSON. The parser's own error would quote the text. */
export function parseJson(body: Buffer): unknown {
  if (hasMoreValues(body, MAX_REPLY_VALUES))
    throw new KubeError(
      'BadResponse',
      `the server sent a reply of over ${MAX_REPLY_VALUES} values`,
      'TooLarge',
    );
  // Each watch and each call to a pod has an empty one, and the parser's error is costly.
  if (body.length === 0) return undefined;
  try {
    return JSON.parse(body.toString());
  } catch {
    return undefined;
  }
}

/** The error for a reply that is not a success. A body that is no `Status` is never quoted. */
export function refusal(
  reply: Reply,
  request: HttpRequest & Access,
  identity: Identity,
): KubeError {
  const { status } = reply;
  const said = statusSchema.safeParse(parseJson(reply.body)).data?.message;
  const message = said
    ? redact(said, [...secretsOf(identity), ...secretsIn(request.body?.value)])
    : `HTTP ${status} ${STATUS_CODES[status] ?? ''}`.trim();

  // A webhook picks its own status code, so the code says nothing about a denial.
  if (ADMISSION_DENIAL.test(message)) return new KubeError('Rejected', message);
  if (NAMESPACE_GONE.test(message))
    return new KubeError(status === 404 ? 'NotFound' : 'Rejected', message, 'NamespaceGone');
  if (status === 401) {
    return new KubeError('Unauthorized', `the API server refused the credential: ${message}`);
  }
  if (status === 403) {
    const [, user, verb, reason] = RBAC_DENIAL.exec(message) ?? [];
    // Another verb is `impersonate` or the like, which the server's own words describe best.
    if (verb && verb !== request.verb) return new KubeError('Forbidden', message);
    if (user !== undefined) {
      // Not the request itself, whose body may hold a key.
      const access = {
        verb: request.verb,
        resource: request.resource,
        namespace: request.namespace,
      };
      return reason
        ? new ExplainedRefusal(user, access, reason)
        : new KubeError('Forbidden', `${user} ${needs(access)}`);
    }
    // Quotas, terminating namespaces and the like refuse only writes, and do so with a Status.
    if (said && request.method !== 'GET') return new KubeError('Rejected', message);
    return new KubeError('Forbidden', `certrotor ${needs(request)}: ${message}`);
  }
  // An API group that is not installed gives a bare 404. The core group is always there.
  const notKubernetes = status === 404 && said === undefined && request.path.startsWith('/api/');
  if (status < 400 || notKubernetes) {
    return new KubeError('BadResponse', `${message}: check that this is an API server's address`);
  }
  if (status === 404) return new KubeError('NotFound', message);
  if (status === 409) return new KubeError('Stale', message);
  // The snapshot that a list was being paged from, or a watch was to start at, has been compacted.
  if (status === 410 && ['list', 'watch'].includes(request.verb))
    return new KubeError('Stale', message);
  if (request.method !== 'GET' && said && (status === 504 || WEBHOOK_TIMEOUT.test(message))) {
    const hint = status === 504 ? '. An admission webhook may be hanging' : '';
    return new KubeError('ServerError', message + hint, 'Stalled');
  }
  return new KubeError(status === 429 || status >= 500 ? 'ServerError' : 'Rejected', message);
}

function secretsOf({ authorization = '' }: Identity): string[] {
  const credential = authorization.replace(/^\w+ /, '');
  if (!authorization.startsWith('Basic ')) return [credential];
  const pair = Buffer.from(credential, 'base64').toString();
  return [credential, pair.slice(pair.indexOf(':') + 1)];
}

function needs(access: Access): string {
  return `needs permission to ${described(access)}`;
}

function described({ verb, resource, namespace }: Access): string {
  return `${verb} ${resource} ${namespace ? `in namespace ${namespace}` : 'at the cluster scope'}`;
}
