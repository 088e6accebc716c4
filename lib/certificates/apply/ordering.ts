// The writes behind an order with an outside issuer.

import { ReconcileError } from '../../job/failure.js';
import type { Action } from '../../job/result.js';
import type { Run } from '../../job/run.js';
import { PrivateKey } from '../../pki/key.js';
import type { IssuerState } from '../issuer.js';
import type { RotationRecord } from '../record/record.js';
import type { CertificateSpec } from '../spec.js';
import type { Step } from '../plan/step.js';

/** The record with the order in it. */
export async function withOrder(
  run: Run,
  { issuer, duration }: CertificateSpec,
  { record, order, template, flawIn }: Step & { kind: 'order' },
): Promise<RotationRecord> {
  const key = template.key ?? (await PrivateKey.generate(template.keyType, template.keyEncoding));
  const isUnasked = issuer?.isRemote && run.mode !== 'apply';
  if (!issuer || issuer.deferred || isUnasked) return { ...record, order: { ...order, key } };
  const asked = run.clock.now();
  const chain = await issuer.sign({ key, template, duration }, run);
  const flaw = flawIn(key, chain, run.clock.now() - asked);
  if (!flaw) return { ...record, order: { ...order, key, chain } };
  const message = `a certificate from ${issuer.name} cannot be used: ${flaw}`;
  throw new ReconcileError('BadCertificateIssued', message);
}

/** The issuer as it stands after this error, if that was its failure to sign. */
export function afterFailure(
  issuer: IssuerState | undefined,
  error: unknown,
): IssuerState | undefined {
  if (!issuer || !(error instanceof ReconcileError)) return undefined;
  const hasMisissued = error.reason === 'BadCertificateIssued';
  return hasMisissued || error.reason === 'IssuerUnavailable'
    ? { ...issuer, problem: error.message, hasMisissued }
    : undefined;
}

export async function sendRequest(
  run: Run,
  { issuer, duration }: CertificateSpec,
  { key, template, reason, message }: Step & { kind: 'request' },
): Promise<Action[]> {
  if (!issuer?.deferred) return [];
  return [{ ...(await issuer.request({ key, template, duration }, run)), reason, message }];
}
