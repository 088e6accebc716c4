import { readFile } from 'node:fs/promises';
import type { Json } from './client.js';

export interface AuditedRequest {
  readonly user: string;
  readonly verb: string;
  /** Without the `timeout` that ends nearly every query. */
  readonly uri: string;
  readonly resource?: string;
}

/**
 * Only the RequestReceived stage is kept. It is written before the request is served, so whatever
 * a client has had an answer to is already in the log.
 */
export const AUDIT_POLICY = {
  apiVersion: 'audit.k8s.io/v1',
  kind: 'Policy',
  omitStages: ['ResponseStarted', 'ResponseComplete'],
  rules: [{ level: 'None', userGroups: ['system:masters'] }, { level: 'Metadata' }],
};

export async function readAuditLog(path: string): Promise<AuditedRequest[]> {
  const completeLines = (await readFile(path, 'utf8')).split('\n').slice(0, -1);
  return completeLines.map((line) => {
    const { user, verb, requestURI, objectRef }: Json = JSON.parse(line);
    const uri = requestURI.replace(/[?&]timeout=\w+$/, '');
    return { user: user.username, verb, uri, resource: objectRef?.resource };
  });
}

export function isWrite({ verb }: AuditedRequest): boolean {
  return !['get', 'list', 'watch'].includes(verb);
}
