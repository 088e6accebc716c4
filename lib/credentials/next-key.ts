// A new key waits beside the one in use, so that a later run, or another
// replica, can take up its request.

import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import type { Certificate } from '../pki/certificate.js';
import { signingRequest } from '../pki/issue.js';
import { keyTypeIn, PrivateKey } from '../pki/key.js';
import { NO_NAMES } from '../pki/names.js';
import { readRequest } from '../pki/request.js';
import { partsOf } from './held.js';
import type { Changes, UserFields } from './user-entry.js';

const NAME = 'certrotor/next-key';

const extensions = z.array(z.looseObject({ name: z.unknown(), extension: z.unknown() })).catch([]);
const nextKey = z.object({
  /** The fingerprint of the certificate that it is to follow. */
  replaces: z.string(),
  /** Omitted where the key in use has a file of its own: then so has this one. */
  key: z.string().optional(),
  request: z.string(),
});
export type NextKey = z.infer<typeof nextKey>;

export async function makeNextKey(present: Certificate): Promise<Required<NextKey>> {
  const key = await PrivateKey.generate(keyTypeIn(present) ?? 'ecdsa-p256', 'traditional');
  const request = await signingRequest({ subject: present.subject, names: NO_NAMES }, key);
  return { replaces: present.fingerprint, key: key.reveal(), request };
}

/** One that was made for another certificate may have another subject, and is passed over. */
export function nextKeyIn(user: UserFields, present: Certificate): NextKey | undefined {
  const ours = extensions.parse(user.extensions).find(({ name }) => name === NAME);
  const next = nextKey.safeParse(ours?.extension).data;
  return next?.replaces === present.fingerprint && asksToBe(present, next.request)
    ? next
    : undefined;
}

/** Whoever can write the kubeconfig could leave a request to be someone else, for us to approve. */
function asksToBe(present: Certificate, pem: string): boolean {
  const request = readRequest(pem);
  if (
    !request?.isSigned ||
    request.asksForCa ||
    request.hasOtherNames ||
    !isDeepStrictEqual(request.names, NO_NAMES)
  )
    return false;
  return isDeepStrictEqual(
    [request.commonNames, request.organizations],
    [partsOf(present, 'CN'), partsOf(present, 'O')],
  );
}

/** Puts a key among the user's extensions or, given none, takes ours out. */
export function withNextKey(user: UserFields, next?: NextKey): Changes {
  const others = extensions.parse(user.extensions).filter(({ name }) => name !== NAME);
  const all = next ? [...others, { name: NAME, extension: next }] : others;
  return { extensions: all.length > 0 ? all : undefined };
}
