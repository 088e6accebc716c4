import { awsCause } from '../kube/aws-failure.js';
import { KubeError } from '../kube/errors.js';
import { endsWithin } from '../util/async.js';
import { roughly } from '../util/time.js';

/** Any other failure would befall the next secret too. */
const ABOUT_ONE_SECRET =
  /^(AccessDenied|(De|En)cryption|Invalid(Parameter|Request)|LimitExceeded|Resource|Validation)/;

/** The SDK's own signal does not cover its search for credentials, so the deadline is ours. */
export async function call<T>(
  action: string,
  timeout: number,
  send: (options: { abortSignal: AbortSignal }) => Promise<T>,
): Promise<T> {
  const controller = new AbortController();
  const reply = send({ abortSignal: controller.signal });
  const settled = Promise.allSettled([reply]);
  if (!(await endsWithin(settled, timeout))) {
    controller.abort();
    throw new KubeError('Timeout', `${action} got no answer within ${roughly(timeout)}`);
  }
  return reply.catch((error: unknown) => {
    const name = error instanceof Error ? error.name : 'Error';
    throw new KubeError(
      ABOUT_ONE_SECRET.test(name) ? 'Rejected' : 'ConnectionFailed',
      `${action} failed: ${awsCause(error)}`,
    );
  });
}
