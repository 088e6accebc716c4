// Whoever may read a function's configuration sees its environment, so that only names the tokens.
import { SecretsManagerClient } from '@aws-sdk/client-secrets-manager';
import { currentValue } from '../../lib/clusters/sources/secrets-manager.js';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import { awsAgents } from '../../lib/util/proxy/agent.js';
import { SECOND } from '../../lib/util/time.js';

/** A function has ten seconds to start. */
const TIMEOUT = 5 * SECOND;

/** Sets each of these variables that is not set, from the secret of its name under the prefix. */
export async function loadTokens(
  env: NodeJS.ProcessEnv,
  names: readonly string[],
  prefix = '',
): Promise<void> {
  const client = new SecretsManagerClient({ requestHandler: awsAgents() });
  async function load(name: string): Promise<void> {
    const value = await currentValue(client, prefix + name, TIMEOUT).catch((error: unknown) => {
      throw new UsageError(`the AWS secret ${prefix}${name} cannot be read: ${messageOf(error)}`);
    });
    env[name] = value.SecretString ?? '';
  }
  await Promise.all(names.filter((name) => env[name] === undefined).map(load)).finally(() =>
    client.destroy(),
  );
}
