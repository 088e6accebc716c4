import { join } from 'node:path';
import { NO_CLOUD } from '../clouds.js';
import { condaBin, WITH_CONDA } from './conda.js';
import { obtain } from './obtain.js';
import { freePort, startDaemon, whileRunning } from './processes.js';

export function motoBin(): Promise<string> {
  return obtain({ name: 'moto', advice: WITH_CONDA }, [
    () => condaBin(['moto', 'flask', 'flask-cors']),
  ]);
}

/** moto, a stand-in for AWS, on loopback. `env` points an AWS SDK at it. */
export async function startMoto(folder: string) {
  const port = await freePort();
  const endpoint = `http://127.0.0.1:${port}`;
  const daemon = startDaemon(
    join(await motoBin(), 'moto_server'),
    ['--host', '127.0.0.1', '--port', String(port)],
    join(folder, `moto-${port}.log`),
  );
  await whileRunning([daemon], 'moto answers', () => fetch(`${endpoint}/moto-api/data.json`));
  return { endpoint, env: awsEnvironment(endpoint), stop: daemon.stop };
}

/** Keeps every AWS client on loopback, and away from the developer's own account. */
export function awsEnvironment(endpoint: string) {
  return {
    ...NO_CLOUD,
    AWS_ENDPOINT_URL: endpoint,
    AWS_REGION: 'us-east-1',
    AWS_ACCESS_KEY_ID: 'testing',
    AWS_SECRET_ACCESS_KEY: 'testing',
    AWS_CONFIG_FILE: '/dev/null',
    AWS_SHARED_CREDENTIALS_FILE: '/dev/null',
  };
}
