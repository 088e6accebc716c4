import { z } from 'zod';
import type { SecretRef } from '../util/secret.js';
import { resolveSecret, secretRef } from './fields.js';

/** One OIDC identity that may send events. */
export interface OidcSender {
  readonly issuer: string;
  readonly audience: string;
  readonly subject: string;
  readonly clusters: readonly string[] | 'all';
  readonly jwksFile?: string;
  readonly discoveryUrl?: string;
  readonly discoveryToken?: SecretRef;
  readonly caFile?: string;
}

export interface EventAuth {
  readonly token?: SecretRef;
  readonly readToken?: SecretRef;
  readonly clusterTokenKey?: SecretRef;
  readonly oidc: readonly OidcSender[];
  readonly insecureAllowAnonymous: boolean;
}

export interface EventsConfig {
  readonly events?: {
    readonly sink?: string;
    readonly sinkToken?: SecretRef;
    readonly fanOut: boolean;
    readonly auth: EventAuth;
  };
}

const text = z.string().min(1, 'is empty; give it a value');
const url = (...schemes: string[]): z.ZodString =>
  z
    .string()
    .refine(
      (value) => URL.canParse(value) && schemes.includes(new URL(value).protocol.slice(0, -1)),
      `must be a URL that starts with ${schemes.map((scheme) => `${scheme}://`).join(' or ')}`,
    );

const secret = secretRef.optional();

const oidcSender = z
  .strictObject({
    issuer: text.describe("The token's iss claim."),
    audience: text.describe('An audience that the token must have.'),
    subject: text.describe("The token's sub claim, such as system:serviceaccount:NAMESPACE:NAME."),
    clusters: z
      .array(text)
      .min(1, 'the list is empty; name at least one cluster')
      .optional()
      .describe('The clusters that this sender speaks for.'),
    fleetWide: z.boolean().optional().describe('It speaks for every cluster and may start sweeps.'),
    jwksFile: text.optional().describe("The issuer's public keys. Default: found by discovery."),
    discoveryUrl: url('https')
      .optional()
      .describe('Default: ISSUER/.well-known/openid-configuration.'),
    discoveryToken: secret.describe('A bearer token for discovery, which an API server asks for.'),
    caFile: text.optional().describe("The CAs to trust in discovery. Default: the system's."),
  })
  .refine(
    ({ clusters, fleetWide = false }) => (clusters === undefined) === fleetWide,
    'give either clusters: [NAME] or fleetWide: true',
  )
  .refine(
    ({ issuer, jwksFile, discoveryUrl }) =>
      (jwksFile ?? discoveryUrl) !== undefined || url('https').safeParse(issuer).success,
    'keys cannot be discovered from an issuer that is not an https URL; add jwksFile or discoveryUrl',
  );

const auth = z
  .strictObject({
    token: secret.describe('A bearer token that speaks for the whole fleet.'),
    readToken: secret.describe('A bearer token for /status and /metrics, and nothing else.'),
    clusterTokenKey: secret.describe("The key from which each cluster's token is derived."),
    oidc: z.array(oidcSender).nullish().describe('The OIDC identities that may send events.'),
    insecureAllowAnonymous: z
      .boolean()
      .optional()
      .describe('Take events from anyone who can reach the function. Default: false.'),
  })
  .refine(
    ({ token, readToken, clusterTokenKey, oidc, insecureAllowAnonymous }) =>
      !insecureAllowAnonymous || !(token ?? readToken ?? clusterTokenKey ?? oidc?.length),
    'insecureAllowAnonymous would make the other keys here pointless; remove it or them',
  );

const events = z.strictObject({
  sink: url('http', 'https').optional().describe('Where results go when K_SINK is not set.'),
  sinkToken: secret.describe('A bearer token for the sink, such as the OIDC token for a Broker.'),
  fanOut: z
    .boolean()
    .optional()
    .describe('A ping sends the sink one event for each cluster, and sweeps none. Default: false.'),
  auth: auth.nullish().describe('How senders prove themselves.'),
});

export const eventKeys = { events: events.nullish().describe('The event function.') };

export function resolveEvents(
  file: { readonly events?: z.output<typeof events> | null },
  resolvePath: (path: string) => string,
): EventsConfig {
  if (!file.events) return {};
  const { sink, sinkToken, fanOut = false, auth } = file.events;
  const path = (given?: string): string | undefined => given && resolvePath(given);
  const ref = (given: z.output<typeof secret>): SecretRef | undefined =>
    given && resolveSecret(given, resolvePath);
  return {
    events: {
      sink,
      sinkToken: ref(sinkToken),
      fanOut,
      auth: {
        token: ref(auth?.token),
        readToken: ref(auth?.readToken),
        clusterTokenKey: ref(auth?.clusterTokenKey),
        oidc: (auth?.oidc ?? []).map((sender) => ({
          issuer: sender.issuer,
          audience: sender.audience,
          subject: sender.subject,
          clusters: sender.clusters ?? 'all',
          jwksFile: path(sender.jwksFile),
          discoveryUrl: sender.discoveryUrl,
          discoveryToken: ref(sender.discoveryToken),
          caFile: path(sender.caFile),
        })),
        insecureAllowAnonymous: auth?.insecureAllowAnonymous ?? false,
      },
    },
  };
}
