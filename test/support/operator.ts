import { mkdtemp, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { stringify } from 'yaml';
import { type Exit, runCli } from './cli.js';
import type { Access } from './cluster/client.js';
import { writeKubeconfig } from './cluster/kubeconfig.js';
import { Crash } from './crash.js';
import { checkCommands, paste } from './paste.js';

export interface ReportedResult {
  readonly cluster: string;
  readonly kind: string;
  readonly name: string;
  readonly state: string;
  readonly reason: string;
  readonly message: string;
  readonly warnings?: readonly string[];
  readonly actions: readonly { verb: string; object: string; reason: string; message: string }[];
}

export interface Outcome extends Exit {
  readonly results: readonly ReportedResult[];
  /** The first result: the only one, in a fleet of one cluster and one certificate. */
  readonly result?: ReportedResult;
}

const DELAY_SECONDS = 20;
const OF_THE_PODS = [
  'AwaitingReload',
  'StaleCertificateServed',
  'BadCertificateServed',
  'Starting',
  'CertificateUnseen',
];

/** Whether certrotor's own work is done: its last word is the planner's, or there is only that of the pods. */
export function isSettled({ state, reason, message }: ReportedResult): boolean {
  return (
    state === 'Healthy' ||
    (OF_THE_PODS.includes(reason) && /^(Trusted by|Valid, and left)/m.test(message))
  );
}

/** Writes certrotor.yaml and its kubeconfig into a folder. */
export async function writeFleet(
  folder: string,
  clusters: Record<string, Access>,
  settings: object,
): Promise<void> {
  await writeKubeconfig(join(folder, 'kubeconfig'), clusters);
  const header = {
    apiVersion: 'certrotor/v1',
    kind: 'Fleet',
    clusters: [{ kubeconfig: './kubeconfig' }],
  };
  await writeFile(join(folder, 'certrotor.yaml'), stringify({ ...header, ...settings }));
}

export type Operator = Awaited<ReturnType<typeof createOperator>>;

/** Someone with a certrotor.yaml, who runs the CLI on it and can let time pass. */
export async function createOperator(
  parentFolder: string,
  clusters: Record<string, Access>,
  settings: object,
  onConfigured?: (folder: string) => Promise<unknown>,
) {
  const folder = await mkdtemp(join(parentFolder, 'operator-'));
  let clockAhead = 0;
  let clockSkew = 0;
  let env: NodeJS.ProcessEnv = {};
  let ownProcess = false;

  async function configure(changed: object): Promise<void> {
    await writeFleet(folder, clusters, {
      defaults: { propagationDelay: `${DELAY_SECONDS}s` },
      requestTimeout: '60s',
      ...changed,
    });
    // A process keeps its logins to Vault, which the next command must not find.
    ownProcess = JSON.stringify(changed).includes('"vault"');
    await onConfigured?.(folder);
  }

  /** `command` is split at spaces. It may end without a report, as when it is refused. */
  async function attempt(command: string, kill?: AbortSignal): Promise<Outcome> {
    const exit = await runCli([...command.split(' '), '-o', 'json'], {
      folder,
      env,
      clockAhead,
      clockSkew,
      kill,
      ownProcess,
    });
    if (`${exit.stdout}${exit.stderr}`.includes('PRIVATE KEY-----'))
      throw new Crash(`${command} printed a key`);
    const results: ReportedResult[] = exit.stdout ? JSON.parse(exit.stdout).results : [];
    for (const { message, warnings = [] } of results) [message, ...warnings].forEach(checkCommands);
    return { ...exit, results, result: results[0] };
  }

  /** Throws unless it reports or is killed: a command that did nothing has also done no harm. */
  async function run(command: string, kill?: AbortSignal): Promise<Outcome> {
    const outcome = await attempt(command, kill);
    if (outcome.stdout || kill?.aborted) return outcome;
    throw new Error(`${command} exited ${outcome.code} without a report\n${outcome.stderr}`);
  }

  /** Like `run`, but throws unless the exit code is 0. */
  async function succeed(command: string): Promise<Outcome> {
    const outcome = await run(command);
    if (outcome.code === 0) return outcome;
    throw new Error(`${command} exited ${outcome.code}\n${outcome.stdout}${outcome.stderr}`);
  }

  /** Without an argument, to just beyond the propagation delay. */
  function advance(milliseconds = (DELAY_SECONDS + 1) * 1000): void {
    clockAhead += milliseconds;
  }

  /** Sets the CLI's clock wrong by this much, while the cluster's stays right. */
  function skew(milliseconds: number): void {
    clockSkew = milliseconds;
  }

  /** Like `succeed`, for a repair that a pod has yet to load. Nothing else may fail. */
  async function repair(command = 'reconcile'): Promise<Outcome> {
    const outcome = await run(command);
    const failures = outcome.results.filter(({ state }) =>
      ['Broken', 'Unreachable'].includes(state),
    );
    if (failures.every(({ reason }) => reason === 'BadCertificateServed')) return outcome;
    throw new Error(`${command} exited ${outcome.code}\n${outcome.stdout}${outcome.stderr}`);
  }

  /** Reconciles, a propagation delay apart, until nothing is left but for the pods to load their Secrets. */
  async function settle(): Promise<void> {
    for (let round = 1; ; round++) {
      const { results, stdout } = await repair();
      if (results.every(isSettled)) return;
      if (round === 4) throw new Error(`The fleet did not settle\n${stdout}`);
      advance();
    }
  }

  await configure(settings);
  const setEnvironment = (given: NodeJS.ProcessEnv): void => void (env = given);
  return {
    folder,
    setEnvironment,
    configure,
    attempt,
    run,
    succeed,
    repair,
    advance,
    skew,
    settle,
    /** Runs the commands of a message, as they are printed. */
    follow: (message = '') => paste(message, folder, env, clockAhead),
  };
}
