// An asymmetric key in AWS KMS.

import { createHash, createPublicKey, type KeyObject, randomBytes, verify } from 'node:crypto';
import {
  GetPublicKeyCommand,
  KMSClient,
  SignCommand,
  type SigningAlgorithmSpec,
} from '@aws-sdk/client-kms';
import { awsCause, awsStatus } from '../../kube/aws-failure.js';
import { bundlePem } from '../../pki/bundle.js';
import { KEY_USAGE } from '../../pki/certificate.js';
import { requestPem } from '../../pki/issue.js';
import { keyTypeOf } from '../../pki/key.js';
import { NO_NAMES } from '../../pki/names.js';
import { issueRemotely, type RemoteKey, requestRemotely } from '../../pki/remote.js';
import { BACKDATE, type SubjectName, type Template } from '../../pki/spec.js';
import { orAbort } from '../../util/async.js';
import { systemCode } from '../../util/errors.js';
import { memoize } from '../../util/memo.js';
import { awsAgents } from '../../util/proxy/agent.js';
import { type Clock, formatDuration, SECOND } from '../../util/time.js';
import { createPacer, IssuerError } from '../pacer.js';
import type { KmsKeyName } from './settings.js';

/** KMS hashes a message up to this size itself, and must be given the digest of a longer one. */
const MAX_MESSAGE_BYTES = 4096;
const MAX_REGIONS = 64;
const ALGORITHMS: Readonly<Record<string, SigningAlgorithmSpec>> = {
  rsa: 'RSASSA_PKCS1_V1_5_SHA_256',
  prime256v1: 'ECDSA_SHA_256',
  secp384r1: 'ECDSA_SHA_384',
  secp521r1: 'ECDSA_SHA_512',
};

/** The empty string stands for the process's own region. The pacer does the retrying. */
const kmsIn = memoize(
  MAX_REGIONS,
  (region) =>
    new KMSClient({ ...(region && { region }), maxAttempts: 1, requestHandler: awsAgents() }),
);

export interface KmsKey {
  readonly publicKey: KeyObject;
  /** For a run, which stops waiting for its turn when its signal aborts. */
  until(signal: AbortSignal): RemoteKey;
}

/** This and the key's signing reject with an `IssuerError`. */
export async function openKey(
  { keyId, region = '' }: KmsKeyName,
  timeout: number,
  clock: Clock,
  ended: AbortSignal,
): Promise<KmsKey> {
  const kms = kmsIn(region);
  const paced = createPacer(clock);

  /** The SDK's own signal does not cover its search for credentials. */
  async function ask<T>(
    action: string,
    send: (options: { abortSignal: AbortSignal }) => Promise<T>,
  ): Promise<T> {
    const deadline = AbortSignal.timeout(timeout);
    const abortSignal = AbortSignal.any([deadline, ended]);
    return orAbort(send({ abortSignal }), abortSignal).catch((error: unknown) => {
      const about = `${action} failed for the key ${keyId}`;
      if (!deadline.aborted) throw failureOf(error, about);
      throw new IssuerError('silent', `${about}: no answer within ${formatDuration(timeout)}`);
    });
  }

  // An alias may be moved meanwhile, so signing goes by the key that it stood for.
  const { KeyId, KeyUsage, PublicKey } = await paced(
    () =>
      ask('kms:GetPublicKey', (options) =>
        kms.send(new GetPublicKeyCommand({ KeyId: keyId }), options),
      ),
    ended,
  );
  const publicKey = KeyUsage === 'SIGN_VERIFY' ? parse(PublicKey) : undefined;
  const SigningAlgorithm =
    ALGORITHMS[publicKey?.asymmetricKeyDetails?.namedCurve ?? publicKey?.asymmetricKeyType ?? ''];
  if (!publicKey || !SigningAlgorithm) {
    const wanted = 'an RSA or ECC_NIST key with the usage SIGN_VERIFY';
    throw new IssuerError('refused', `the KMS key ${keyId} is not ${wanted}`);
  }
  const hash = `sha${SigningAlgorithm.slice(-3)}`;

  const sign = async (message: Buffer, signal: AbortSignal): Promise<Buffer> => {
    const command = new SignCommand({
      KeyId,
      SigningAlgorithm,
      ...(message.length <= MAX_MESSAGE_BYTES
        ? { MessageType: 'RAW', Message: message }
        : { MessageType: 'DIGEST', Message: createHash(hash).update(message).digest() }),
    });
    const { Signature = Buffer.alloc(0) } = await paced(
      () => ask('kms:Sign', (options) => kms.send(command, options)),
      signal,
    );
    if (verify(hash, message, publicKey, Signature)) return Buffer.from(Signature);
    throw new IssuerError('refused', `a signature from the KMS key ${keyId} does not verify`);
  };
  return {
    publicKey,
    until: (signal) => ({ publicKey, sign: (message) => sign(message, signal) }),
  };
}

function parse(der: Uint8Array = Buffer.alloc(0)): KeyObject | undefined {
  try {
    return createPublicKey({ key: Buffer.from(der), format: 'der', type: 'spki' });
  } catch {
    return undefined;
  }
}

function failureOf(error: unknown, about: string): IssuerError {
  const message = `${about}: ${awsCause(error)}`;
  const status = awsStatus(error) ?? 0;
  if (status === 429 || (error instanceof Error && error.name === 'ThrottlingException'))
    return new IssuerError('throttled', message);
  return new IssuerError(status >= 500 || systemCode(error) ? 'failing' : 'refused', message);
}

const TIMEOUT = 15 * SECOND;

export interface KmsCaOrder {
  readonly key: KmsKeyName;
  readonly subject: SubjectName;
  readonly duration: number;
  /** Make a request for another CA to sign, in place of a root. */
  readonly request: boolean;
}

/** In PEM. Rejects with an `IssuerError`. */
export async function makeKmsCa(
  order: KmsCaOrder,
  clock: Clock,
  signal: AbortSignal,
): Promise<string> {
  const key = (await openKey(order.key, TIMEOUT, clock, signal)).until(signal);
  const template: Template = {
    subject: order.subject,
    names: NO_NAMES,
    // Without certrotor's mark, or a certificate's own CA would later take this one's name.
    serial: Buffer.concat([Buffer.of(1), randomBytes(16)]),
    keyType: keyTypeOf(key.publicKey),
    keyEncoding: 'pkcs8',
    keyUsage: KEY_USAGE.digitalSignature | KEY_USAGE.certSign,
    extendedKeyUsages: [],
    notBefore: clock.now() - BACKDATE,
    notAfter: clock.now() + order.duration,
  };
  if (order.request) return requestPem(await requestRemotely(template, key));
  return bundlePem([await issueRemotely(template, key)]);
}
