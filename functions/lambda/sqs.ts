import { SendMessageBatchCommand, SQSClient } from '@aws-sdk/client-sqs';
import { awsAgents } from '../../lib/util/proxy/agent.js';
import { SECOND } from '../../lib/util/time.js';
import type { SendBatch } from './fan-out.js';

const client = new SQSClient({
  requestHandler: { ...awsAgents(), connectionTimeout: 5 * SECOND, socketTimeout: 10 * SECOND },
});

export function queueAt(QueueUrl: string): SendBatch {
  return async (bodies, abortSignal) => {
    const Entries = bodies.map((MessageBody, index) => ({ Id: String(index), MessageBody }));
    const command = new SendMessageBatchCommand({ QueueUrl, Entries });
    const { Failed = [] } = await client.send(command, { abortSignal });
    return new Map(Failed.map(({ Id, Code = 'refused' }) => [Number(Id), Code]));
  };
}
