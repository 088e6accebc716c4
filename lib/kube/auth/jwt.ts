import { z } from 'zod';
import { SECOND } from '../../util/time.js';
import { parseJson } from '../../util/values.js';

/** No server takes a longer header, and JSON is many times larger once it is parsed. */
const MAX_CLAIMS_LENGTH = 1024 * 1024;
/** The end of the year 9999, beyond which RFC 3339 has no dates. */
const claimsSchema = z.object({ exp: z.number().min(0).max(253_402_300_799) });

/** Undefined for a token that is no JWT, or that does not say. */
export function endOfToken(token = ''): number | undefined {
  const [, payload = ''] = /^[\w-]+\.([\w-]+)\.[\w-]*$/.exec(token) ?? [];
  if (payload.length > MAX_CLAIMS_LENGTH) return undefined;
  const claims = claimsSchema.safeParse(parseJson(Buffer.from(payload, 'base64url').toString()));
  return claims.success ? claims.data.exp * SECOND : undefined;
}
