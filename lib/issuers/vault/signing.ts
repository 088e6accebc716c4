import { z } from 'zod';
import { stateOfCa, unusable } from '../../certificates/ca-issuer.js';
import type { IssuerState, SigningOrder } from '../../certificates/issuer.js';
import type { Run } from '../../job/run.js';
import { readCertificates } from '../../pki/certificate.js';
import { encode, TAG } from '../../pki/der.js';
import { MAX_COMMON_NAME } from '../../pki/spec.js';
import { MINUTE, SECOND } from '../../util/time.js';
import { sharedBy, type Signing } from '../remote.js';
import { createClient, type VaultClient } from './client.js';
import { createLogin, type Login } from './login.js';
import type { VaultSettings } from './settings.js';

/**
 * Vault refuses a leaf that would outlast its CA, and counts a lifetime from its own clock. So the
 * planner is told of an end two of these before the real one, and the last leaf aims between the two.
 */
const LEEWAY = MINUTE;
const NO_SUBJECT = encode(TAG.sequence);

const chainSchema = z.array(z.string()).nullish();
const signedSchema = z.object({
  data: z.object({ certificate: z.string(), ca_chain: chainSchema }),
});
const pemOfIssuer = signedSchema.transform(({ data }) =>
  [data.certificate, ...(data.ca_chain ?? [])].join('\n'),
);

/** Roles share these, so that the bounds on requests and logins hold for the whole sweep. */
const clients = sharedBy<VaultClient>();
const logins = sharedBy<Login>();
const renewals = sharedBy<Promise<void>>();
const cas = sharedBy<Promise<IssuerState>>();

export async function openVault(settings: VaultSettings, { sweep, mode }: Run): Promise<Signing> {
  const { server, auth, mount, role, issuerRef } = settings;
  const { config, clock, env } = sweep.fleet;
  const vault = clients(sweep, server, () =>
    createClient(server, config.requestTimeout, clock, sweep.signal),
  );
  const login = logins(sweep, [server, auth], () => createLogin(settings, vault, { env, clock }));
  const [state] = await Promise.all([
    cas(sweep, [server, mount, issuerRef], () => readCa(settings, vault, clock.now())),
    mode === 'apply' && renewals(sweep, [server, auth], () => login.keepAlive()),
  ]);

  return {
    state,
    async sign(order, ca, signal) {
      const csr = await requestFor(order);
      const body = (now: number): object => {
        const lifetime = Math.min(order.duration, ca.notAfter + LEEWAY - now);
        // To Vault, zero means the role's own lifetime.
        return { csr, ttl: `${Math.max(1, Math.floor(lifetime / SECOND))}s` };
      };
      const { data } = await login.withToken((token) =>
        vault({ path: `${mount}/sign/${role}`, body, signal, token, schema: signedSchema }),
      );
      return [...readCertificates(data.certificate).slice(0, 1), ca.certificate, ...ca.above];
    },
  };
}

/** Neither address needs a token. */
async function readCa(
  { mount, issuerRef }: VaultSettings,
  vault: VaultClient,
  now: number,
): Promise<IssuerState> {
  const chain = readCertificates(
    await (issuerRef
      ? vault({ path: `${mount}/issuer/${issuerRef}/json`, schema: pemOfIssuer })
      : vault({ path: `${mount}/ca_chain`, schema: z.string() })),
  );
  const place = `Vault's mount ${mount}`;
  if (!chain[0]) return unusable(`${place} has no CA`);
  const { ca, ...state } = stateOfCa(chain[0], chain, place, now);
  return { ...state, ca: ca && { ...ca, notAfter: ca.notAfter - 2 * LEEWAY } };
}

/** Vault holds the common name to the role's domains, so one that is cut short would be refused. */
async function requestFor({ key, template: { names } }: SigningOrder): Promise<string> {
  const commonName = names.dns.find(({ length }) => length <= MAX_COMMON_NAME);
  const { signingRequest } = await import('../../pki/issue.js');
  return signingRequest({ subject: commonName ? { commonName } : NO_SUBJECT, names }, key);
}
