// What every source of certificates sets up: servers, their pods, and what their Secrets start with.
import { foreignPair, HOST, type Shop } from '../../../support/certificates.js';
import type { Random } from './scheduler.js';
import { Server, usualCallers, webhook } from './server.js';
import type { Shape } from './shape.js';
import { entriesOf } from './tls.js';
import { Workload } from './workload.js';

export const STARTS = ['no Secret', 'a leaf', 'a leaf and its CA key'] as const;
export type Start = (typeof STARTS)[number];

/** Asks for what would break a caller, and gives the way to take that back. */
export type Blunder = () => () => void;

export interface Install {
  /** The content of certrotor.yaml. */
  readonly file: object;
  /** Each server's workload, under the name of the result that speaks for it. */
  readonly workloads: ReadonlyMap<string, Workload>;
  /** The name of a Certificate that signs the servers' own. */
  readonly root?: string;
  /** Without a record, nothing would show that a deleted Secret is certrotor's to make again. */
  readonly needsRecord?: boolean;
  /** Changes what is asked for, in a way that can be granted. */
  edit?(): void;
  readonly blunders?: readonly Blunder[];
}

/** `shape` gives that of the next workload. */
export type Source = (cluster: Shop, start: Start, random: Random, shape: () => Shape) => Install;

export const AGEING = { days: [-300, 65] } as const;
export const FOREIGN = await foreignPair(AGEING, { days: [-400, 3660] });

export function foreignSecret(start: Start): Record<string, string> | undefined {
  if (start === 'no Secret') return undefined;
  const { ca, leaf } = FOREIGN;
  return { ...entriesOf(leaf), 'ca.crt': ca.cert, ...(start !== 'a leaf' && { 'ca.key': ca.key }) };
}

export function deploy(
  server: Server,
  shape: Shape,
  random: Random,
  secret?: Record<string, string>,
): Workload {
  server.admitsOwnPods = shape.admitsOwnPods;
  if (secret) server.cluster.setSecret(secret, server.secret);
  for (const caller of server.callers) server.setBundle(caller, secret?.['ca.crt'] ?? '');
  return new Workload(server, shape, random);
}

export const hookIn = (cluster: Shop) =>
  new Server(cluster, 'hook', 'tls', usualCallers('shop', HOST));

export const auditIn = (cluster: Shop) =>
  new Server(cluster, 'audit', 'audit-tls', [webhook('audit', 'audit.shop.svc')]);
