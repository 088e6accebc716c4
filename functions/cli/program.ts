import { Command, Option } from 'commander';
import { parseShard, type Selection } from '../../lib/clusters/selection.js';
import { parseSelector } from '../../lib/util/selector.js';
import {
  type CommonFlags,
  type Context,
  examples,
  type ExitStatus,
  given,
  type Host,
  parsed,
} from './command.js';
import { addCleanup } from './commands/cleanup.js';
import { addClusters } from './commands/clusters.js';
import { addCompletion } from './commands/completion.js';
import { addDiscover } from './commands/discover.js';
import { addEnroll } from './commands/enroll.js';
import { addKmsCa } from './commands/kms-ca.js';
import { addManifests } from './commands/manifests.js';
import { addPlan } from './commands/plan.js';
import { addReconcile } from './commands/reconcile.js';
import { addRelease } from './commands/release.js';
import { addRetire } from './commands/retire.js';
import { addRotate } from './commands/rotate.js';
import { addScan } from './commands/scan.js';
import { addServe } from './commands/serve.js';
import { addStatus } from './commands/status.js';
import { addUnenroll } from './commands/unenroll.js';
import { addValidate } from './commands/validate.js';
import { addVerify } from './commands/verify.js';
import { addVersion } from './commands/version.js';
import { addWait } from './commands/wait.js';
import { COMPLETE, complete } from './complete.js';
import { version } from './version.js';

const COMMANDS = [
  addScan,
  addReconcile,
  addPlan,
  addStatus,
  addRotate,
  addRetire,
  addVerify,
  addDiscover,
  addValidate,
  addWait,
  addCleanup,
  addRelease,
  addEnroll,
  addUnenroll,
  addClusters,
  addServe,
  addManifests,
  addKmsCa,
  addCompletion,
  addVersion,
];

const ONLY_FOR: Partial<Record<CommonFlags['output'], readonly string[]>> = {
  wide: ['status', 'scan'],
  yaml: ['status', 'scan', 'manifests', 'discover', 'validate', 'version'],
  html: ['status', 'scan'],
  csv: ['status', 'scan'],
};

/** The common flags as they are typed. */
type Typed = Omit<CommonFlags, 'selection'> & {
  readonly cluster?: Selection['globs'];
  readonly selector?: Selection['selector'];
};

const UNSHARDED = ['discover', 'kms-ca', 'manifests', 'wait', 'completion', 'version'];
const REACH_NO_CLUSTER = ['kms-ca', 'validate', 'completion', 'version'];

/** Both must hold. If the last one won, as in kubectl, a command would reach more than was meant. */
function narrowerSelector(more: string, earlier: Selection['selector']): Selection['selector'] {
  const text = earlier ? `${earlier.text},${given(more)}` : given(more);
  return { text, requirements: parsed(parseSelector, text) };
}

/** Every command, with its flags and help. `conclude` is told the outcome of the one that runs. */
export function createProgram(host: Host, conclude: Context['conclude']): Command {
  const program = new Command(
    host.executable === 'kubectl-certrotor' ? 'kubectl certrotor' : 'certrotor',
  )
    .description('Keeps Kubernetes webhook certificates valid across a fleet of clusters.')
    .option(
      '--config <file>',
      'the configuration (default: $CERTROTOR_CONFIG, else ./certrotor.yaml)',
      given,
    )
    .option(
      '--kubeconfig <path>',
      "in place of kubectl's: for the sole cluster, or the hub; scan and discover take its every context",
      given,
    )
    .option(
      '--context <name>',
      'in place of the current one: the sole cluster, or the hub that lists them all; else only the cluster of this name',
      given,
    )
    .option<string[] | undefined>(
      '--cluster <glob>',
      'only the clusters with a matching name; repeatable',
      (glob, earlier = []) => [...earlier, given(glob)],
    )
    .option(
      '-l, --selector <labels>',
      'only the clusters with matching labels, such as env=prod,tier!=edge',
      narrowerSelector,
    )
    .option(
      '--shard <index/count>',
      'only one of count parts of the fleet, by a hash of the name; the first is 0',
      (text) => parsed(parseShard, text),
    )
    .option('--verbose', 'a table row for every result, and a line for every write')
    .addOption(
      new Option(
        '-o, --output <format>',
        'how to print the results; status and scan take every format',
      )
        .choices(['table', 'wide', 'json', 'yaml', 'html', 'csv'])
        .default('table'),
    )
    .hook('preAction', (root, command) => {
      const { output, shard, kubeconfig, context } = root.opts<Typed>();
      if ((kubeconfig ?? context) && REACH_NO_CLUSTER.includes(command.name()))
        command.error(
          `error: ${command.name()} reaches no cluster; leave out ${kubeconfig ? '--kubeconfig' : '--context'}`,
        );
      if (shard && UNSHARDED.includes(command.name()))
        command.error(
          `error: ${command.name()} does not take --shard; use --cluster or --selector`,
        );
      const takers = ONLY_FOR[output];
      if (takers && !takers.includes(command.name()))
        command.error(
          `error: -o ${output} is for ${new Intl.ListFormat('en-GB').format(takers)}, not for ${command.name()}`,
        );
    })
    .version(version())
    .configureHelp({ showGlobalOptions: true })
    .configureOutput({
      writeOut: (text) => host.stdout.write(text),
      writeErr: (text) => host.stderr.write(text),
    })
    .showHelpAfterError('Add --help for usage and examples.')
    .exitOverride()
    .addHelpText(
      'after',
      examples(
        { does: 'See what would change, then change it', run: 'plan && certrotor reconcile' },
        { does: 'Check production from a script', run: "status --cluster 'prod-*' -o json" },
        { does: 'Replace a CA without failing an admission', run: 'rotate kueue --ca --wait' },
      ),
    );

  function flags(): CommonFlags {
    const { cluster: globs, selector, shard, ...others } = program.opts<Typed>();
    // The only shard is the whole fleet, and has none of a shard's limits.
    return {
      ...others,
      selection: { globs, selector },
      shard: shard?.count === 1 ? undefined : shard,
    };
  }

  const context: Context = {
    host,
    flags,
    conclude,
    async sweep(operation, narrowing) {
      // Loaded late, so that help does not wait for the Kubernetes and X.509 libraries.
      const { sweepAndReport } = await import('./sweep.js');
      const outcome = await sweepAndReport(operation, flags(), host, narrowing);
      conclude(outcome);
      return outcome;
    },
  };
  for (const add of COMMANDS) add(program, context);
  return program;
}

/** Rejects with a `CommanderError` after help, the version or a malformed command line. */
export async function runProgram(args: readonly string[], host: Host): Promise<ExitStatus> {
  let outcome: ExitStatus = 'fine';
  const program = createProgram(host, (status) => (outcome = status));
  if (args[0] === COMPLETE) host.stdout.write(complete(program, args.slice(1)));
  else await program.parseAsync(args, { from: 'user' });
  return outcome;
}
