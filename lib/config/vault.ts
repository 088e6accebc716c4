import { z } from 'zod';
import { isProtected, type VaultAuth, type VaultSettings } from '../issuers/vault/settings.js';
import { UsageError } from '../util/errors.js';
import { parsedBy, refuser, resolveSecret, secretRef } from './fields.js';

const SERVICE_ACCOUNT_TOKEN = '/var/run/secrets/kubernetes.io/serviceaccount/token';
/** A token, a secret ID or PEM. An error would show it as the path that cannot be read. */
const PASTED = /^(hv[sb]\.|s\.\w{20}|eyJ|[\da-f-]{36}$)|-----BEGIN/;
const NOT_A_PATH = 'must be the path of a file; its content does not belong here';

/** The text is never quoted, since it may hold a password. */
function parseAddress(text: string): string {
  const url = URL.canParse(text) ? new URL(text) : undefined;
  if (!url || !isProtected(url))
    throw new UsageError('must be an https:// URL; http:// is for loopback alone');
  if (url.username || url.password || url.search || url.hash)
    throw new UsageError('must have no user, query or fragment');
  const prefix = url.pathname.replace(/\/+$/, '');
  if (/\/(v1|ui)(\/|$)/.test(prefix))
    throw new UsageError('must be as in VAULT_ADDR, without /v1 or /ui');
  return url.origin + prefix;
}

const name = z.string().regex(/^\w[\w.@-]*$/, 'must be a name of letters, digits, and - _ or .');
/** Vault itself prints these with a slash at the end. */
const path = z
  .string()
  .regex(/^\/?\w[\w.-]*(\/\w[\w.-]*)*\/?$/, 'must be a path such as pki or team/pki')
  .transform((text) => text.replace(/^\/|\/$/g, ''));
const file = z
  .string()
  .min(1, 'is empty; give the path of a file')
  .refine((text) => !PASTED.test(text), NOT_A_PATH);

const auth = z
  .strictObject({
    tokenFile: file.optional().describe('A file with a token, such as that of Vault Agent.'),
    kubernetes: z
      .strictObject({
        role: name.describe('The role of the auth method.'),
        mount: path.optional().describe('Default: kubernetes.'),
        tokenFile: file.optional().describe("Default: the token of the pod's service account."),
      })
      .optional()
      .describe('Log in with a service account.'),
    appRole: z
      .strictObject({
        roleId: z.string().min(1).describe("The role's ID."),
        secretId: secretRef
          .refine(({ file = '' }) => !PASTED.test(file), NOT_A_PATH)
          .describe('Where its secret ID is.'),
        mount: path.optional().describe('Default: approle.'),
      })
      .optional()
      .describe('Log in with AppRole.'),
  })
  .superRefine((methods, context) => {
    if (Object.keys(methods).length !== 1)
      refuser(context)('give one of tokenFile, kubernetes and appRole');
  });

export const vaultSchema = z.strictObject({
  address: parsedBy(parseAddress).describe("Vault's URL, as in VAULT_ADDR."),
  mount: path.describe('The path of the PKI secrets engine.'),
  role: name.describe('The role that signs.'),
  issuerRef: name
    .optional()
    .describe("The role's issuer_ref. Default: the mount's default issuer."),
  namespace: path.optional().describe('The Vault namespace of the mount and of the auth method.'),
  caFile: file.optional().describe("The CAs of Vault's TLS certificate. Default: the system's."),
  auth: auth.describe('How to log in.'),
});

type ResolvePath = (path: string) => string;

export function resolveVault(
  { address, namespace, caFile, auth, ...signing }: z.output<typeof vaultSchema>,
  resolvePath: ResolvePath,
): VaultSettings {
  return {
    server: { address, namespace, caFile: caFile && resolvePath(caFile) },
    auth: resolveAuth(auth, resolvePath),
    ...signing,
  };
}

function resolveAuth(
  { tokenFile = '', kubernetes, appRole }: z.output<typeof auth>,
  resolvePath: ResolvePath,
): VaultAuth {
  if (kubernetes) {
    const { mount = 'kubernetes', role, tokenFile: file = SERVICE_ACCOUNT_TOKEN } = kubernetes;
    return { method: 'kubernetes', mount, role, secret: { file: resolvePath(file) } };
  }
  if (appRole) {
    const { mount = 'approle', roleId: role, secretId } = appRole;
    return { method: 'appRole', mount, role, secret: resolveSecret(secretId, resolvePath) };
  }
  return { method: 'token', secret: { file: resolvePath(tokenFile) } };
}
