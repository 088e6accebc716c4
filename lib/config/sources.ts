import { z } from 'zod';
import {
  type Allow,
  type ClusterSource,
  DEFAULT_RENEW,
  type HubConfig,
  OWN_IDENTITY,
  type Renew,
} from '../clusters/settings.js';
import { sourceProvider } from '../clusters/sources/index.js';
import { parseSelector } from '../util/selector.js';
import { DAY, MINUTE, SECOND } from '../util/time.js';
import {
  duration,
  labels,
  parsedBy,
  refuser,
  renewBefore,
  serverGlob,
  soleKind,
} from './fields.js';
import { parseSecretKey } from './names.js';
import {
  argocdProviders,
  profileProviders,
  resolveCommand,
  resolveProviders,
} from './providers.js';

const KINDS = [
  'kubeconfig',
  'secrets',
  'argocd',
  'clusterProfiles',
  'clusterApi',
  'awsSecretsManager',
  'exec',
] as const;

const text = z.string().min(1, 'is empty; give it a value');
const list = (item: z.ZodString): z.ZodOptional<z.ZodNullable<z.ZodArray<z.ZodString>>> =>
  z.array(item).nullish();

const namespace = z
  .string()
  .regex(
    /^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$/,
    'not a namespace; use up to 63 lower-case letters and digits, with - between them',
  );
/** Checked here and sent as it is written. */
const selector = parsedBy((given) => (parseSelector(given), given), text);
const region = z.string().regex(/^[a-z]+(-[a-z]+)+-\d+$/, 'not an AWS region, such as eu-west-1');

const allow = z.strictObject({
  commands: list(text).describe('The exec plugins that an entry may run, with any arguments.'),
  env: list(text).describe('The environment variables that an entry may set for its plugin.'),
  files: list(text).describe('Globs for the local files that an entry may name.'),
  insecureSkipTlsVerify: z
    .boolean()
    .optional()
    .describe("An entry may skip the check of its server's certificate, or use http://."),
  eksRoles: list(
    z
      .string()
      .regex(
        new RegExp(`^(arn:|\\*|${OWN_IDENTITY}$)`),
        `must be a role's ARN, a glob such as arn:aws:iam::*:role/certrotor, or ${OWN_IDENTITY}`,
      ),
  ).describe(`Globs for the roles that an EKS entry may assume; ${OWN_IDENTITY} for no role.`),
  gkeServers: z
    .array(serverGlob)
    .nullish()
    .describe(
      "Globs for the servers, as HOST[:PORT][/PATH], that a GKE entry may send a token of certrotor's Google identity to.",
    ),
  aksServers: z
    .array(serverGlob)
    .nullish()
    .describe(
      "Globs for the servers, as HOST[:PORT][/PATH], that an AKS entry may send a token of certrotor's Azure identity to.",
    ),
  servers: z
    .array(serverGlob)
    .nullish()
    .describe(
      "Globs for the servers that may get a token of certrotor's AWS identity, or of any other command. Default: EKS's endpoints for AWS, and any for another command.",
    ),
  hub: z
    .boolean()
    .optional()
    .describe("Argo CD's entry for its own cluster may use the hub's credential."),
});

const renew = z
  .strictObject(
    {
      renewBefore: renewBefore
        .optional()
        .describe('How long before its end a credential is renewed. Default: 33%.'),
      duration: duration(10 * MINUTE, 3650 * DAY)
        .optional()
        .describe('The lifetime to ask for. Default: 90d.'),
      approve: z
        .boolean()
        .optional()
        .describe('Approve our own requests for client certificates. Default: true.'),
    },
    {
      error: ({ input }) =>
        typeof input === 'boolean'
          ? 'write renew: {} for the defaults, or remove the key to renew nothing'
          : undefined,
    },
  )
  .refine(
    ({ renewBefore: before, duration = DEFAULT_RENEW.duration }) =>
      !(before && 'milliseconds' in before && before.milliseconds >= duration),
    { error: 'must be shorter than duration, which is 90d unless set', path: ['renewBefore'] },
  );

const sourceFields = z.strictObject({
  kubeconfig: z
    .string()
    .min(1, 'is empty; give the path of a file or folder')
    .optional()
    .describe('A kubeconfig file or a folder of them, relative to this file.'),
  contexts: list(z.string().min(1, 'is empty; give a context name or a glob')).describe(
    'Globs for the contexts to use. Default: all.',
  ),
  secrets: z
    .strictObject({
      namespace: namespace.describe('Where the Secrets are in the hub.'),
      selector: selector.optional().describe('A label selector. Default: certrotor/cluster.'),
      key: parsedBy(parseSecretKey)
        .optional()
        .describe('Default: value, value.yaml, kubeconfig, config, or the only key.'),
    })
    .optional()
    .describe('Kubeconfig Secrets in the hub.'),
  argocd: z
    .strictObject({
      namespace: namespace.optional().describe("Argo CD's namespace. Default: argocd."),
      selector: selector.optional().describe('A label selector for the Secrets. Default: all.'),
      providers: argocdProviders
        .optional()
        .describe("Logins of your own, in place of Argo CD's. The first that matches is used."),
    })
    .optional()
    .describe("Argo CD's cluster Secrets in the hub."),
  clusterProfiles: z
    .strictObject({
      namespace: namespace.describe('Where the ClusterProfiles are in the hub.'),
      selector: selector.optional().describe('A label selector for them. Default: all.'),
      providers: profileProviders.describe('How to sign in. The first that matches is used.'),
    })
    .optional()
    .describe('ClusterProfile objects in the hub.'),
  clusterApi: z
    .strictObject({ namespace: namespace.describe('Where the Cluster objects are in the hub.') })
    .optional()
    .describe("Cluster API's kubeconfig Secrets in the hub."),
  awsSecretsManager: z
    .strictObject({
      prefix: z
        .string()
        .regex(/^[\w/+=.@-]+$/, "must be the start of the secrets' names, such as fleet/clusters/")
        .describe('What the names start with. The rest of a name is the name of its cluster.'),
      region: region.optional().describe("Default: the AWS SDK's."),
    })
    .optional()
    .describe('Kubeconfigs in AWS Secrets Manager.'),
  exec: z
    .strictObject({
      command: text.describe('A name on PATH, or a path relative to this file. No shell is used.'),
      args: list(z.string()).describe('Its arguments.'),
      timeout: duration(SECOND, 10 * MINUTE)
        .optional()
        .describe('How long it may run. Default: 1m.'),
      interval: duration(30 * SECOND, DAY)
        .optional()
        .describe('How long a running service uses its output. Default: 5m.'),
    })
    .optional()
    .describe('A command that prints a kubeconfig. Each context is a cluster.'),
  labels: labels
    .nullish()
    .describe(
      'Labels for these clusters, for clusterSelector to choose by. They win over those that the source finds.',
    ),
  allow: allow.nullish().describe('What the entries of this source may ask for. Default: nothing.'),
  renew: renew
    .optional()
    .describe('Renew these credentials before they expire. {} takes the defaults.'),
});
type SourceFields = z.output<typeof sourceFields>;

const source = sourceFields.superRefine((fields, context) => {
  const refuse = refuser(context);
  const kind = soleKind(fields, KINDS, refuse);
  if (!kind) return;
  if (fields.contexts && kind !== 'kubeconfig' && kind !== 'exec')
    refuse(`is for kubeconfig and exec sources, not ${kind}; remove it`, 'contexts');
  const { owner } = sourceProvider(kind);
  const hasProviders = Boolean((fields.argocd ?? fields.clusterProfiles)?.providers);
  if (fields.renew && hasProviders) refuse("does not renew a provider's login; remove it", 'renew');
  else if (fields.renew && owner) {
    refuse(`${owner} owns these credentials, so certrotor renews none; remove it`, 'renew');
  }
  if (fields.allow && kind === 'kubeconfig')
    refuse('is not needed, since your own kubeconfig files are trusted; remove it', 'allow');
  else if (fields.allow?.hub && kind !== 'argocd')
    refuse(`is for argocd sources, not ${kind}; remove it`, 'allow', 'hub');
  for (const key of hasProviders ? Object.keys(fields.allow ?? {}) : []) {
    if (key !== 'hub')
      refuse('is not needed, since providers give the logins; remove it', 'allow', key);
  }
});

const hub = z
  .strictObject({
    kubeconfig: text.optional().describe('A kubeconfig file, relative to this file.'),
    context: text.optional().describe("Default: the file's current context."),
    eks: z
      .strictObject({
        name: text.describe('The name of the EKS cluster.'),
        region: region.optional().describe("Default: the AWS SDK's."),
        roleArn: z
          .string()
          .regex(/^arn:[\w-]+:iam::\d+:role\/./, 'must be arn:aws:iam::ACCOUNT:role/NAME')
          .optional()
          .describe("A role to assume. Default: the function's own identity."),
      })
      .optional()
      .describe('An EKS cluster, looked up by name.'),
  })
  .refine(
    ({ kubeconfig, eks }) => (kubeconfig === undefined) !== (eks === undefined),
    'give either kubeconfig: PATH or eks: {name: NAME}',
  )
  .refine(({ context, eks }) => !(context && eks), {
    error: 'goes with kubeconfig, not eks; remove it',
    path: ['context'],
  });

export const sourceKeys = {
  clusters: z
    .array(source)
    .min(1, "the list is empty; add a source, or remove the key to use kubectl's current context")
    .optional()
    .describe(
      "Where the clusters come from. Default: kubectl's current context, or the pod's own cluster.",
    ),
  hub: hub
    .nullish()
    .describe(
      "The cluster that holds the others' Secrets. Default: kubectl's current context, or the pod's own cluster.",
    ),
};

type ResolvePath = (path: string) => string;
type HubFields = z.output<typeof hub>;

export function resolveSources(
  file: { readonly clusters?: readonly SourceFields[]; readonly hub?: HubFields | null },
  resolvePath: ResolvePath,
): { clusters?: ClusterSource[]; hub?: HubConfig } {
  return {
    clusters: file.clusters?.flatMap((fields) => resolveSource(fields, resolvePath) ?? []),
    hub: resolveHub(file.hub ?? {}, resolvePath),
  };
}

function resolveSource(fields: SourceFields, resolvePath: ResolvePath): ClusterSource | undefined {
  const { kubeconfig, contexts, secrets, argocd, clusterProfiles, clusterApi, awsSecretsManager } =
    fields;
  const labels = fields.labels ?? {};
  const renewed = fields.renew && { renew: resolveRenew(fields.renew) };
  if (kubeconfig) {
    const path = resolvePath(kubeconfig);
    return { type: 'kubeconfig', path, contexts: contexts ?? [], labels, ...renewed };
  }
  if (clusterProfiles) {
    const providers = resolveProviders(clusterProfiles.providers, resolvePath);
    return { type: 'clusterProfiles', ...clusterProfiles, providers, labels };
  }
  const shared = { labels, allow: resolveAllow(fields.allow ?? {}, resolvePath), ...renewed };
  if (secrets) return { type: 'secrets', selector: 'certrotor/cluster', ...secrets, ...shared };
  if (argocd) {
    const providers = argocd.providers && resolveProviders(argocd.providers, resolvePath);
    return { type: 'argocd', namespace: 'argocd', ...argocd, providers, ...shared };
  }
  if (fields.exec) {
    const { command, args, timeout = MINUTE, interval = 5 * MINUTE } = fields.exec;
    const run = { command: resolveCommand(command, resolvePath), args: args ?? [], timeout };
    return { type: 'exec', ...run, interval, contexts: contexts ?? [], ...shared };
  }
  if (clusterApi) return { type: 'clusterApi', ...clusterApi, ...shared };
  return awsSecretsManager && { type: 'awsSecretsManager', ...awsSecretsManager, ...shared };
}

function resolveRenew(given: z.output<typeof renew>): Renew {
  return {
    renewBefore: given.renewBefore ?? DEFAULT_RENEW.renewBefore,
    duration: given.duration ?? DEFAULT_RENEW.duration,
    approve: given.approve ?? DEFAULT_RENEW.approve,
  };
}

function resolveAllow(given: z.output<typeof allow>, resolvePath: ResolvePath): Allow {
  return {
    commands: (given.commands ?? []).map((name) => resolveCommand(name, resolvePath)),
    env: given.env ?? [],
    files: (given.files ?? []).map((glob) => resolvePath(glob)),
    insecureSkipTlsVerify: given.insecureSkipTlsVerify ?? false,
    eksRoles: given.eksRoles ?? [],
    gkeServers: given.gkeServers ?? [],
    aksServers: given.aksServers ?? [],
    servers: given.servers ?? [],
    hub: given.hub ?? false,
  };
}

function resolveHub(given: HubFields, resolvePath: ResolvePath): HubConfig | undefined {
  const { kubeconfig, context, eks } = given;
  if (kubeconfig) return { type: 'kubeconfig', path: resolvePath(kubeconfig), context };
  return eks && { type: 'eks', ...eks };
}
