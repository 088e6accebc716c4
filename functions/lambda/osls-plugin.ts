import { existsSync } from 'node:fs';
import { isAbsolute, relative, resolve, sep } from 'node:path';
import { loadConfig } from '../../lib/config/load.js';
import { outpaced } from '../../lib/config/pace.js';
import { hubPermissions } from '../../lib/sweep/jobs.js';
import { messageOf, UsageError } from '../../lib/util/errors.js';
import type { SecretRef } from '../../lib/util/secret.js';
import { SECOND } from '../../lib/util/time.js';
import { type Alarm, alarmPeriods, expiryThreshold, longestGap } from './osls-alarms.js';
import { type Statement, statementsFor, statementsForTokens } from './osls-rights.js';

const FUNCTIONS = [
  ['scheduled', 'ScheduledRole'],
  ['event', 'EventRole'],
  ['worker', 'WorkerRole'],
] as const;
/** A function stays for nothing: one run renews, one restarts, and one sees that through. */
const RUNS_IN_A_ROTATION = 3;

/** The little of osls that is used here. */
interface Osls {
  readonly serviceDir: string;
  readonly service: {
    readonly package: { readonly patterns: string[] };
    readonly functions: Record<
      (typeof FUNCTIONS)[number][0],
      { environment?: object; reservedConcurrency?: number }
    >;
    readonly custom: { readonly checked: Parameters };
    readonly resources: {
      readonly Resources: Record<
        (typeof FUNCTIONS)[number][1],
        { readonly Properties: { readonly Policies: object[] } }
      > &
        Record<Alarm | 'ExpiryAlarm', { readonly Properties: object }>;
    };
  };
  readonly classes: { readonly Error: new (message: string) => Error };
}

export interface Parameters {
  readonly config: string;
  readonly files: string;
  readonly tokensPrefix: string;
  readonly secretsPrefix: string;
  readonly fanOut: string | boolean;
  readonly subnets: string;
  readonly securityGroups: string;
  readonly schedule: string;
  readonly expirySeconds: string | number;
  readonly silenceSeconds: string | number;
  readonly eventsPerSecond: string | number;
  readonly eventConcurrency: string | number;
}

/** Stops a deployment that could only fail, and adds the user's own files and the rights they need. */
export default class CertrotorPlugin {
  readonly hooks: Record<string, () => Promise<void>>;

  constructor({ serviceDir, service, classes }: Osls) {
    const prepare = async (): Promise<void> => {
      try {
        const { checked } = service.custom;
        const { patterns, tokens, statements, expirySeconds } = await additionsFor(
          serviceDir,
          checked,
        );
        const { event, scheduled } = service.functions;
        const { Resources } = service.resources;
        service.package.patterns.push(...patterns);
        if (checked.eventConcurrency) {
          event.reservedConcurrency = Number(checked.eventConcurrency);
          scheduled.reservedConcurrency = 1;
        }
        for (const { alarm, ...periods } of alarmPeriods(
          checked.schedule,
          Number(checked.silenceSeconds),
        ))
          Object.assign(Resources[alarm].Properties, periods);
        Object.assign(Resources.ExpiryAlarm.Properties, { Threshold: expirySeconds });
        for (const [name, role] of FUNCTIONS) {
          const own = name === 'event' ? tokens.event : tokens.others;
          if (own.length > 0)
            service.functions[name].environment = {
              CERTROTOR_TOKENS: own.join(),
              CERTROTOR_TOKENS_PREFIX: checked.tokensPrefix,
              ...service.functions[name].environment,
            };
          const Statement = [...statements, ...statementsForTokens(checked.tokensPrefix, own)];
          const PolicyDocument = { Version: '2012-10-17', Statement };
          if (Statement.length > 0)
            Resources[role].Properties.Policies.push({ PolicyName: 'configured', PolicyDocument });
        }
      } catch (error) {
        throw new classes.Error(messageOf(error));
      }
    };
    this.hooks = {
      'before:package:createDeploymentArtifacts': prepare,
      'before:deploy:function:initialize': prepare,
    };
  }
}

export interface Additions {
  /** They package the configuration, and the files that were asked for. */
  readonly patterns: string[];
  /** The variables that a function fills from Secrets Manager as it starts. */
  readonly tokens: Record<'event' | 'others', string[]>;
  /** For the role of every function. */
  readonly statements: Statement[];
  readonly expirySeconds: number;
}

export async function additionsFor(folder: string, parameters: Parameters): Promise<Additions> {
  checkParameters(parameters);
  const file = inside(folder, parameters.config, 'config');
  const config = await loadConfig(resolve(folder, file));
  const { clusters, hub, events, certificates, discovery, trustBundles = [] } = config;
  if (!clusters)
    throw new UsageError(`${file} must list "clusters": Lambda has no current context`);
  if (clusters.some((source) => source.type === 'kubeconfig' && source.renew))
    throw new UsageError(
      `${file} renews a kubeconfig file, which Lambda cannot write; keep it in Secrets Manager or the hub, or remove "renew"`,
    );
  const lag = outpaced(config, longestGap(parameters.schedule) * SECOND, RUNS_IN_A_ROTATION);
  if (lag) throw new UsageError(`the parameter schedule ${lag}`);
  if (!hub && hubPermissions(config).length > 0)
    throw new UsageError(`${file} must name its "hub": Lambda has no current context`);

  const { token, readToken, clusterTokenKey, oidc = [] } = events?.auth ?? {};
  const secrets = [token, readToken, clusterTokenKey, ...oidc.map((each) => each.discoveryToken)];
  const issuers = [
    ...certificates.map(({ issuer }) => issuer),
    discovery?.issuerFor(discovery.name),
  ].flatMap((issuer) => issuer ?? []);
  const sharedSecrets = [events?.sinkToken, ...issuers.flatMap((issuer) => issuer.secrets ?? [])];
  const needed = [
    ...clusters.flatMap((source) => ('path' in source ? source.path : [])),
    // A command from anywhere else is the runtime's or a layer's.
    ...clusters
      .flatMap((source) => (source.type === 'exec' ? source.command : []))
      .filter((command) => command.startsWith(resolve(folder) + sep)),
    ...clusters
      .flatMap((source) => ('providers' in source && source.providers) || [])
      .flatMap((provider) => ('kubeconfig' in provider ? provider.kubeconfig : [])),
    ...(hub?.type === 'kubeconfig' ? [hub.path] : []),
    ...trustBundles
      .flatMap(({ sources }) => sources)
      .flatMap((source) => (source.type === 'file' ? source.path : [])),
    ...issuers.flatMap(({ files }) => files),
    ...[...secrets, ...sharedSecrets].flatMap((ref) => (ref && 'file' in ref ? ref.file : [])),
    ...oidc.flatMap(({ jwksFile, caFile }) => [jwksFile ?? [], caFile ?? []].flat()),
  ];
  const named = parameters.files.split(',').filter(Boolean);
  const packaged = named.map((path) => inside(folder, path.trim(), 'files'));
  for (const path of needed.map((each) => below(folder, each))) {
    if (packaged.some((each) => `${path}/`.startsWith(`${each}/`))) continue;
    throw new UsageError(
      `${file} reads ${path}, which is not packaged. To put it in the package, where anyone who can download the function can read it, add --param files=${path}`,
    );
  }
  return {
    patterns: [file, ...packaged.flatMap((path) => [path, `${path}/**`])],
    tokens: {
      event: variablesIn([...secrets, ...sharedSecrets]),
      others: variablesIn(sharedSecrets),
    },
    statements: await statementsFor({ clusters, hub, issuers }, parameters.secretsPrefix),
    expirySeconds: Number(parameters.expirySeconds) || expiryThreshold(config),
  };
}

function variablesIn(secrets: readonly (SecretRef | undefined)[]): string[] {
  return [...new Set(secrets.flatMap((ref) => (ref && 'env' in ref ? ref.env : [])))];
}

function below(folder: string, path: string): string {
  return relative(folder, resolve(folder, path)).replaceAll(sep, '/');
}

function checkParameters(parameters: Parameters): void {
  const { fanOut, subnets, securityGroups, secretsPrefix } = parameters;
  for (const name of [
    'expirySeconds',
    'silenceSeconds',
    'eventsPerSecond',
    'eventConcurrency',
  ] as const) {
    const value = String(parameters[name]);
    if (!/^[1-9]\d*$/.test(value) && (value !== '' || name === 'eventsPerSecond'))
      throw new UsageError(`the parameter ${name} must be a whole number above 0, not "${value}"`);
  }
  if (!['true', 'false'].includes(String(fanOut)))
    throw new UsageError(`the parameter fanOut must be true or false, not "${String(fanOut)}"`);
  if (Boolean(subnets) !== Boolean(securityGroups))
    throw new UsageError('the parameters subnets and securityGroups go together; give both');
  if (!/^[\w/+=.@-]+$/.test(secretsPrefix))
    throw new UsageError(
      "the parameter secretsPrefix must be the start of a secret's name, such as certrotor/clusters/",
    );
}

function inside(folder: string, path: string, parameter: string): string {
  const within = below(folder, path);
  if (isAbsolute(path) || within === '' || within.split('/')[0] === '..')
    throw new UsageError(
      `the parameter ${parameter} must be a relative path below the folder of serverless.yml, not "${path}"`,
    );
  if (!existsSync(resolve(folder, within)))
    throw new UsageError(`there is no ${path}; create it, or change --param ${parameter}=PATH`);
  return within;
}
