import { scheduledSweep } from '../../lib/service/triggers/scheduled-sweep.js';
import { type Invocation, startRuntime } from './runtime.js';

const { service, deadlineOf, sweep } = await startRuntime();

/** A broken cluster is a figure and not an error: the function fails only if it could not work. */
export async function handler(_event: unknown, invocation: Invocation): Promise<void> {
  const deadline = deadlineOf(invocation);
  const queueUrl = process.env.CERTROTOR_QUEUE_URL;
  if (!queueUrl) {
    await sweep({ deadline });
    return;
  }
  const [{ fanOut }, { queueAt }] = await Promise.all([import('./fan-out.js'), import('./sqs.js')]);
  await fanOut(service, queueAt(queueUrl), deadline);
  if (service.config.rollout) await scheduledSweep(service, { deadline, startsOnly: true });
}
