import type { SQSBatchResponse, SQSRecord } from 'aws-lambda';
import type { Cluster } from '../../lib/clusters/cluster.js';
import { quoted } from '../../lib/service/cloudevents/message.js';
import { parseRequestEvent } from '../../lib/service/cloudevents/request-event.js';
import type { Service } from '../../lib/service/service.js';
import { isRetryable } from '../../lib/service/triggers/dispatcher.js';
import { certificateNamed } from '../../lib/sweep/job-config.js';
import { messageOf } from '../../lib/util/errors.js';
import type { Runtime } from './runtime.js';

export type Message = Pick<SQSRecord, 'messageId' | 'body'>;

/**
 * One sweep serves the whole batch, which bounds its parallelism and merges duplicates. A message
 * that can never succeed is reported as failed too: that is how SQS moves it to the dead letters.
 */
export async function handleBatch(
  service: Pick<Service, 'clusters' | 'config' | 'log'>,
  sweep: Runtime['sweep'],
  messages: readonly Message[],
  deadline: number,
): Promise<SQSBatchResponse> {
  const fleet = new Map((await service.clusters()).map((cluster) => [cluster.name, cluster]));

  function clusterOf({ messageId, body }: Message): Cluster | undefined {
    try {
      const { cluster: name, certificate } = parseRequestEvent(body);
      if (name === undefined) throw new Error('it names no cluster');
      if (!fleet.has(name)) throw new Error(`there is no cluster ${quoted(name)} in the fleet`);
      if (certificate && !certificateNamed(service.config, certificate))
        throw new Error(`there is no certificate ${quoted(certificate)} in the configuration`);
      return fleet.get(name);
    } catch (error) {
      service.log.error({ messageId }, `a message cannot be used: ${messageOf(error)}`);
      return undefined;
    }
  }

  const requests = messages.map((message) => ({ ...message, cluster: clusterOf(message) }));
  const clusters = [...new Set(requests.flatMap(({ cluster }) => cluster ?? []))];
  // A sweep of nothing would count as a sign of life.
  const { results, unreached } =
    clusters.length > 0 ? await sweep({ clusters, deadline }) : { results: [], unreached: [] };
  const again = new Set([...unreached, ...results.filter(isRetryable).map((each) => each.cluster)]);
  return {
    batchItemFailures: requests
      .filter(({ cluster }) => !cluster || again.has(cluster.name))
      .map(({ messageId }) => ({ itemIdentifier: messageId })),
  };
}
