// Gatekeeper calls a Provider from its own pod, and by rules of its own.

import type { KubeApi } from '../../kube/api.js';
import { requestFailure } from '../../kube/errors.js';
import { SERVICES } from '../../kube/resources/core.js';
import type { FoundCaller } from '../../servers/caller.js';

/** A pod resolves `SERVICE.NAMESPACE`, which may also be a name outside the cluster. */
export function hasShortName({ source, service, host }: FoundCaller): boolean {
  return (
    source.kind === 'Provider' && host === `${service?.name ?? ''}.${service?.namespace ?? ''}`
  );
}

/** With a short name taken for the Service, where there is one. */
export async function resolved(api: KubeApi, caller: FoundCaller): Promise<FoundCaller> {
  if (!caller.service || !hasShortName(caller)) return caller;
  const found = await api
    .get(SERVICES, caller.service)
    .catch((error: unknown) => void requestFailure(error));
  return found ? { ...caller, byUrl: false } : caller;
}

/** The URL is not quoted, since it may hold a token. */
export function whyRefused({ source, field, host }: FoundCaller): string | undefined {
  if (source.kind !== 'Provider') return undefined;
  const lack =
    !host || !field.url?.startsWith('https://') ? 'https URL' : !field.caBundle && 'caBundle';
  return lack ? `Gatekeeper accepts no Provider that has no ${lack}` : undefined;
}
