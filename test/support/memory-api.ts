// A stand-in for the API server, for what a real one cannot do: stop between any two requests,
// lose a reply, and let years pass. It keeps resourceVersions and our own managedFields time.
import { type Duplex, duplexPair } from 'node:stream';
import { createSecureContext, type SecureContext, TLSSocket } from 'node:tls';
import { isDeepStrictEqual } from 'node:util';
import { applyPatch } from 'rfc6902';
import type { KubeApi, Location, Resource } from '../../lib/kube/api.js';
import type { Connection } from '../../lib/kube/client.js';
import { KubeError } from '../../lib/kube/errors.js';
import type { AccessQuestion } from '../../lib/kube/resources/reviews.js';
import { matchesSelector, parseSelector } from '../../lib/util/selector.js';
import type { Pair } from './pki.js';

// eslint-disable-next-line @typescript-eslint/no-explicit-any
export type Stored = any;

export interface Request {
  readonly verb: 'get' | 'list' | 'create' | 'patch' | 'delete';
  readonly plural: string;
  readonly name?: string;
}

/** Decides whether and when a request is carried out, and what its sender hears. */
export type Gate = <T>(request: Request, perform: () => T) => Promise<T>;

type MemoryApi = KubeApi & Pick<Connection, 'portForward' | 'callPod'>;

const REVIEWS = 'selfsubjectaccessreviews';

export function isWrite({ verb, plural }: Request) {
  return verb !== 'get' && verb !== 'list' && plural !== 'events' && plural !== REVIEWS;
}

export class MemoryCluster {
  now = Date.now();
  readonly clock = { now: () => this.now, sleep: async (time: number) => void (this.now += time) };
  /** The product's writes, as `plural/name`. */
  readonly writes: string[] = [];
  /** What each pod presents, by `namespace/name:port`. Any other port refuses connections. */
  readonly listeners = new Map<string, () => Pair>();
  /** What an access review refuses, as `verb plural/namespace/name`. */
  readonly denied = new Set<string>();
  readonly #objects = new Map<string, Stored>();
  #version = 0;

  /** `name` is `namespace/name` for a namespaced object. */
  get(plural: string, name: string): Stored {
    return structuredClone(this.#objects.get(`${plural}/${name}`));
  }

  all(plural: string): Stored[] {
    return [...this.#objects].flatMap(([key, object]) =>
      key.startsWith(`${plural}/`) ? structuredClone(object) : [],
    );
  }

  put(plural: string, object: Stored) {
    const { namespace, name } = object.metadata;
    const resourceVersion = String(++this.#version);
    const metadata = { uid: `uid-${resourceVersion}`, ...object.metadata, resourceVersion };
    this.#objects.set(
      `${plural}/${fullName({ namespace, name })}`,
      structuredClone({ ...object, metadata }),
    );
    return { ...object, metadata };
  }

  edit(plural: string, name: string, change: (object: Stored) => void) {
    const object = this.get(plural, name);
    if (!object) return;
    change(object);
    this.put(plural, object);
  }

  /** Puts a Secret back as `kubectl replace` does, and so becomes the manager of its data. */
  restore(secret: Stored) {
    const entries = Object.fromEntries(Object.keys(secret.data).map((key) => [`f:${key}`, {}]));
    const managedFields = [{ manager: 'kubectl-replace', fieldsV1: { 'f:data': entries } }];
    this.put('secrets', { ...secret, metadata: { ...secret.metadata, managedFields } });
  }

  delete(plural: string, name: string) {
    this.#objects.delete(`${plural}/${name}`);
  }

  /** `skew` is how far the clock of whoever uses it is ahead of the cluster's. */
  api(gate: Gate = async (_, perform) => perform(), skew = 0): MemoryApi {
    const write = <T>({ plural, schema }: Resource<T>, object: Stored) => {
      if (plural !== 'events') this.writes.push(`${plural}/${object.metadata.name}`);
      object.metadata.managedFields = [{ manager: 'certrotor', time: toTheSecond(this.now) }];
      return schema.parse(this.put(plural, object));
    };
    const review = ({ verb, resource, namespace, name }: AccessQuestion) => ({
      status: { allowed: !this.denied.has(`${verb} ${resource}/${namespace}/${name}`) },
    });
    const listenerAt = (pod: Location, port: number) => {
      if (!this.get('pods', fullName(pod))) throw new KubeError('NotFound', 'not found');
      return this.listeners.get(`${fullName(pod)}:${port}`);
    };
    return {
      portForward: (pod, port) =>
        gate({ verb: 'get', plural: 'pods/portforward', name: pod.name }, () => {
          const present = listenerAt(pod, port);
          if (!present) throw new KubeError('ServerError', 'connection refused');
          return streamTo(present());
        }),
      callPod: (pod, port) =>
        gate({ verb: 'get', plural: 'pods/proxy', name: pod.name }, () =>
          listenerAt(pod, port)
            ? { kind: 'arrived' }
            : { kind: 'lost', cause: 'dial tcp: connection refused' },
        ),
      clockOffset: () => ({ offset: -skew, margin: 0 }),
      get: ({ plural, schema }, at) =>
        gate({ verb: 'get', plural, name: at.name }, () =>
          schema.optional().parse(this.get(plural, fullName(at))),
        ),
      list: ({ plural, schema }, { namespace, labelSelector } = {}) =>
        gate({ verb: 'list', plural }, () =>
          [...this.#objects]
            .filter(([key]) => key.startsWith(`${plural}/${fullName({ namespace, name: '' })}`))
            .filter(
              ([, { metadata }]) =>
                !labelSelector ||
                matchesSelector(parseSelector(labelSelector), metadata.labels ?? {}),
            )
            .map(([, object]) => schema.parse(object)),
        ),
      create: (resource, _, body: Stored) =>
        gate({ verb: 'create', plural: resource.plural, name: body.metadata?.name }, () => {
          if (resource.plural === REVIEWS)
            return resource.schema.parse(review(body.spec.resourceAttributes));
          const object = structuredClone(body);
          object.metadata.creationTimestamp = toTheSecond(this.now);
          object.metadata.name ??= `${object.metadata.generateName}${this.#version}`;
          if (this.get(resource.plural, fullName(object.metadata)))
            throw new KubeError('Stale', 'already exists');
          return write(resource, object);
        }),
      delete: ({ plural }, at) =>
        gate({ verb: 'delete', plural, name: at.name }, () => {
          const { resourceVersion = at.resourceVersion } =
            this.get(plural, fullName(at))?.metadata ?? {};
          if (resourceVersion !== at.resourceVersion) throw new KubeError('Stale', 'changed');
          this.writes.push(`${plural}/${at.name}`);
          this.delete(plural, fullName(at));
        }),
      patch: (resource, at, operations) =>
        gate({ verb: 'patch', plural: resource.plural, name: at.name }, () => {
          const object = this.get(resource.plural, fullName(at));
          if (!object) throw new KubeError('NotFound', 'not found');
          const spec = structuredClone(object.spec);
          if (applyPatch(object, [...operations]).some(Boolean))
            throw new KubeError('Rejected', 'bad patch');
          if (object.metadata.resourceVersion !== at.resourceVersion)
            throw new KubeError('Stale', 'changed');
          if (object.metadata.generation && !isDeepStrictEqual(spec, object.spec))
            object.metadata.generation++;
          return write(resource, object);
        }),
    };
  }
}

export const toTheSecond = (time: number) => new Date(time).toISOString().replace(/\.\d+/, '');

/** A context takes longer to make than a handshake. */
const contexts = new WeakMap<Pair, SecureContext>();

/** The client's end of a connection to a TLS server in this process. */
function streamTo(pair: Pair): Duplex {
  const secureContext = contexts.get(pair) ?? createSecureContext(pair);
  contexts.set(pair, secureContext);
  const [client, server] = duplexPair();
  const socket = new TLSSocket(server, { isServer: true, secureContext });
  socket.on('error', () => undefined);
  client.on('close', () => socket.destroy());
  return client;
}

function fullName({ namespace, name }: Location) {
  return namespace ? `${namespace}/${name}` : name;
}
