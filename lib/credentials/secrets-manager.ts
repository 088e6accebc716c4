// Imported only when a secret is due, since the AWS SDK is slow to load.

import {
  PutSecretValueCommand,
  SecretsManagerClient,
  UpdateSecretVersionStageCommand,
} from '@aws-sdk/client-secrets-manager';
import pLimit from 'p-limit';
import { KubeError, stoppedBy } from '../kube/errors.js';
import { call, currentValue } from '../clusters/sources/secrets-manager.js';
import { awsAgents } from '../util/proxy/agent.js';
import type { CredentialStore, Version } from './store.js';

const CURRENT = 'AWSCURRENT';
/** Not AWSPENDING, which would stall a rotation function. */
const STAGED = 'CERTROTOR';

const inTurn = pLimit(8);

export function secretsManagerStore(
  { arn: SecretId, region }: { readonly arn: string; readonly region?: string },
  timeout: number,
  signal?: AbortSignal,
): CredentialStore {
  async function read(client: SecretsManagerClient): Promise<Version> {
    const current = await currentValue(client, SecretId, timeout);
    const { VersionId: before, SecretBinary, SecretString = '' } = current;

    // A put has no condition, but moving a label does: it must be on the version that is named.
    async function replace(bytes: Buffer): Promise<void> {
      const value = SecretBinary ? { SecretBinary: bytes } : { SecretString: bytes.toString() };
      const put = new PutSecretValueCommand({ SecretId, VersionStages: [STAGED], ...value });
      const staged = await call('PutSecretValue', timeout, (options) => client.send(put, options));
      const move = new UpdateSecretVersionStageCommand({
        SecretId,
        VersionStage: CURRENT,
        RemoveFromVersionId: before,
        MoveToVersionId: staged.VersionId,
      });
      try {
        await call('UpdateSecretVersionStage', timeout, (options) => client.send(move, options));
      } catch (error) {
        const { VersionId: now } = await currentValue(client, SecretId, timeout);
        if (now === before) throw error;
        if (now !== staged.VersionId)
          throw new KubeError('Stale', 'the AWS secret changed after it was read');
      }
    }
    return { bytes: Buffer.from(SecretBinary ?? Buffer.from(SecretString)), replace };
  }

  return {
    object: `AwsSecret/${SecretId}`,
    open: (work) =>
      inTurn(async () => {
        if (signal?.aborted) throw stoppedBy(signal);
        const client = new SecretsManagerClient({ region, requestHandler: awsAgents() });
        try {
          return await work(await read(client));
        } finally {
          client.destroy();
        }
      }),
  };
}
