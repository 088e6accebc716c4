import { DescribeClusterCommand, EKSClient } from '@aws-sdk/client-eks';
import { awsAgents } from '../../../../util/proxy/agent.js';
import { systemClock } from '../../../../util/time.js';
import { KubeError } from '../../../errors.js';
import { sanitised } from '../../../redact.js';
import type { Credentials } from '../../credentials.js';
import { askAws, awsSession } from './token.js';

export interface EksCluster {
  readonly name: string;
  readonly region?: string;
  readonly roleArn?: string;
}

/** Asks EKS for a cluster's address and CA, as the role if there is one. Rejects with a `KubeError`. */
export async function describeEksCluster(wanted: EksCluster): Promise<Credentials> {
  const { name, roleArn } = wanted;
  const { region, keys } = await awsSession(wanted, systemClock);
  const eks = new EKSClient({ region, credentials: { ...keys }, requestHandler: awsAgents() });
  const subject = `the EKS cluster "${name}" in ${region}`;
  const { cluster } = await askAws(`describe ${subject}`, (abortSignal) =>
    eks.send(new DescribeClusterCommand({ name }), { abortSignal }),
  ).finally(() => eks.destroy());

  const ca = cluster?.certificateAuthority?.data;
  if (!cluster?.endpoint?.startsWith('https://') || !ca) {
    const status = cluster?.status ?? 'unknown';
    throw new KubeError(
      'BadCredentials',
      sanitised(`${subject} has no https:// address or no CA; its status is ${status}`),
    );
  }
  return {
    server: cluster.endpoint.replace(/\/+$/, ''),
    ca: { text: Buffer.from(ca, 'base64').toString() },
    login: { kind: 'eks', cluster: name, region, roleArn },
  };
}
