import { z } from 'zod';
import { systemCode } from '../util/errors.js';
import { ProxyError } from '../util/proxy/rules.js';
import { redact } from './redact.js';

/** AWS refuses a bad signature by quoting the request, with its session token. These quote nothing. */
const QUOTABLE =
  /^(AccessDenied|(De|En)cryption|Disabled|Invalid(KeyUsage|Parameter|Request)|KMSInvalidState|LimitExceeded|NotFound|QueueDoesNotExist|RegionDisabled|Resource|Unsupported|Validation)/;

const answered = z.object({ $metadata: z.object({ httpStatusCode: z.number() }) });

/** Undefined if there was no reply. */
export function awsStatus(error: unknown): number | undefined {
  return answered.safeParse(error).data?.$metadata.httpStatusCode;
}

/** Why a call of an AWS client failed, in words that are safe to show. */
export function awsCause(error: unknown): string {
  if (!(error instanceof Error)) return 'unknown error';
  if (error instanceof ProxyError) return error.message;
  if (error.name === 'CredentialsProviderError') return 'this process has no usable AWS identity';
  if (error.message === 'Region is missing')
    return 'there is no region; name one, or set AWS_REGION';
  if (error instanceof SyntaxError)
    return `HTTP ${awsStatus(error) ?? ''} from something that is not AWS`;
  if (QUOTABLE.test(error.name)) return `${error.name}: ${redact(error.message)}`;
  return redact(systemCode(error) ?? error.name);
}
