import { isDeepStrictEqual } from 'node:util';
import type { Config } from '../../lib/config/config.js';
import { formatData } from '../../lib/report/data.js';
import { UsageError } from '../../lib/util/errors.js';
import { oneLine, plural } from '../../lib/util/words.js';
import { configPath, findConfig } from '../find-config.js';
import type { CommonFlags, Host } from './command.js';
import { refuseShardedRollout, refuseUnscheduledShard } from './shardable.js';

/** Rejects with a `UsageError` if the file is not valid. */
export async function validate(flags: CommonFlags, { env, stdout, stderr }: Host): Promise<void> {
  const file = configPath(env, flags.config);
  const { output } = flags;
  const print = (data: object): unknown => stdout.write(formatData({ file, ...data }, output));

  const config = await checked(flags, env).catch((error: unknown) => {
    if (error instanceof UsageError && output !== 'table')
      print({ valid: false, errors: error.message.split('\n') });
    throw error;
  });
  const contents = contentsOf(config);
  if (output === 'table') stdout.write(`${oneLine(file)} is valid: ${inWords(contents)}.\n`);
  else print({ valid: true, errors: [], ...contents });
  if (config.events?.fanOut && !config.events.sink)
    stderr.write('note: events.fanOut has no events.sink, so serve will need K_SINK\n');
}

async function checked({ config: path, shard }: CommonFlags, env: Host['env']): Promise<Config> {
  const config = await findConfig(env, path);
  refuseShardedRollout(config, shard);
  refuseUnscheduledShard(config, shard);
  // serve compares their values, and two that are read from one place are the same.
  const { token, readToken } = config.events?.auth ?? {};
  if (token && isDeepStrictEqual(token, readToken))
    throw new UsageError(
      `${configPath(env, path)}: events.auth.readToken must differ from events.auth.token`,
    );
  return config;
}

interface Contents {
  readonly certificates: number;
  readonly trustBundles: number;
  readonly csrApprovals: number;
  readonly discovery: boolean;
  readonly certManager: boolean;
  readonly clusterSources: number;
}

function contentsOf(config: Config): Contents {
  return {
    certificates: config.certificates.length,
    trustBundles: config.trustBundles?.length ?? 0,
    csrApprovals: config.csrApprovals?.length ?? 0,
    discovery: config.discovery !== undefined,
    certManager: config.certManager !== undefined,
    clusterSources: config.clusters?.length ?? 0,
  };
}

function inWords(contents: Contents): string {
  const some = (count: number, noun: string): string[] => (count > 0 ? [plural(count, noun)] : []);
  const parts = [
    ...some(contents.certificates, 'certificate'),
    ...some(contents.trustBundles, 'trust bundle'),
    ...some(contents.csrApprovals, 'approval rule'),
    ...(contents.discovery ? ['discovery'] : []),
    ...(contents.certManager ? ['certManager'] : []),
    ...some(contents.clusterSources, 'cluster source'),
  ];
  return parts.join(', ') || 'it has nothing to do';
}
