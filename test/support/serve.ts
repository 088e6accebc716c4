import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { CLI, type CliOptions, NODE_FLAGS } from './cli.js';
import { NO_CLOUD } from './clouds.js';
import { Crash, showsCrash } from './crash.js';
import { eventually } from './eventually.js';

const END_WITH_PARENT = `--import=${new URL('end-with-parent.js', import.meta.url).href}`;

export interface LogLine {
  readonly level: string;
  readonly msg: string;
  readonly [field: string]: unknown;
}

/** The headers of an event that asks for the sole cluster to be reconciled. */
export const RECONCILE = {
  'ce-specversion': '1.0',
  'ce-id': '1',
  'ce-source': 'test',
  'ce-type': 'certrotor.reconcile',
};

export type Serving = Awaited<ReturnType<typeof startServe>>;

/** Runs `certrotor serve` on a free loopback port, with the certrotor.yaml in `folder`. */
export async function startServe(
  args: readonly string[],
  { folder, env }: Pick<CliOptions, 'folder' | 'env'>,
) {
  const command = [...NODE_FLAGS, END_WITH_PARENT, CLI, 'serve', '--port', '0', ...args];
  const child = spawn(process.execPath, command, {
    cwd: folder,
    env: { ...NO_CLOUD, HOME: folder, ...env },
    stdio: ['pipe', 'ignore', 'pipe'],
  });
  const closed = once(child, 'close');
  const logs: LogLine[] = [];
  createInterface(child.stderr).on('line', (line) =>
    logs.push(line.startsWith('{') ? JSON.parse(line) : { level: 'not JSON', msg: line }),
  );

  const url = await new Promise<string>((resolve, reject) => {
    child.stderr.on('data', () => {
      const line = logs.find(({ msg }) => msg.startsWith('listening'));
      if (line) resolve(String(line.url));
    });
    void closed.then(() => reject(new Error(`serve ended\n${JSON.stringify(logs, null, 1)}`)));
  });
  const matching = (pattern: RegExp) => logs.filter(({ msg }) => pattern.test(msg));
  const running = () => child.exitCode === null && child.signalCode === null;

  let ending: Promise<number | null> | undefined;
  async function end(signal: NodeJS.Signals): Promise<number | null> {
    const endedByItself = !running();
    child.kill(signal);
    await closed;
    const endedBadly = child.exitCode !== 0 && child.signalCode !== 'SIGKILL';
    if (
      endedByItself ||
      endedBadly ||
      logs.some((line) => showsCrash(Object.values(line).join('\n')))
    )
      throw new Crash(`serve crashed\n${JSON.stringify(logs, null, 1)}`);
    return child.exitCode;
  }

  return {
    url,
    pid: child.pid,
    logs,
    matching,
    /** Waits until that many lines match, and gives the last of them. */
    logged: (pattern: RegExp, count = 1) =>
      eventually(`serve logs ${pattern}`, () => matching(pattern)[count - 1]).catch(() => {
        throw new Error(`serve did not log ${pattern}\n${JSON.stringify(logs, null, 1)}`);
      }),
    running,
    hangUp: () => void child.kill('SIGHUP'),
    /** This and `stop` reject if it has crashed. */
    async kill(): Promise<void> {
      await (ending ??= end('SIGKILL'));
    },
    /** Sends SIGTERM, and gives the exit code. */
    stop: () => (ending ??= end('SIGTERM')),
  };
}
