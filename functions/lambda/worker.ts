import type { SQSBatchResponse, SQSEvent } from 'aws-lambda';
import { handleBatch } from './batch.js';
import { type Invocation, startRuntime } from './runtime.js';

const { service, deadlineOf, sweep } = await startRuntime();

export function handler({ Records }: SQSEvent, invocation: Invocation): Promise<SQSBatchResponse> {
  return handleBatch(service, sweep, Records, deadlineOf(invocation));
}
