// What one cluster has: a finding for each serving Secret. Reads only.

import pLimit from 'p-limit';
import type { KubeApi } from '../../kube/api.js';
import { NAMESPACES } from '../../kube/resources/core.js';
import { paths } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import { describeFailure } from '../../util/errors.js';
import { memoize } from '../../util/memo.js';
import { distinct, type FoundCaller, listCallers, objectsOf } from '../../servers/caller.js';
import {
  type CalledServer,
  type Discovered,
  type FindingOptions,
  type Group,
  toFinding,
} from './proposal.js';
import { readNamespace } from '../../servers/view.js';
import { calledService, findServing } from '../../servers/locate-secret.js';

const SERVICES_AT_ONCE = 4;

export interface Survey {
  readonly findings: readonly Discovered[];
  /** What could not be worked out. */
  readonly open: readonly string[];
  /** What could not be read. */
  readonly failures: readonly string[];
  /** Omitted: unknown. */
  readonly namespaces?: readonly string[];
}

/** Never rejects: whatever goes wrong with one Service or Secret is told, and hides no other. */
export async function surveyCluster(api: KubeApi, options: FindingOptions = {}): Promise<Survey> {
  try {
    return await survey(api, options);
  } catch (error) {
    return { findings: [], open: [], failures: [describeFailure(error)] };
  }
}

async function survey(api: KubeApi, options: FindingOptions): Promise<Survey> {
  const { callers, ...listed } = await listCallers(api);
  const [open, failures] = [[...listed.open], [...listed.failures]];
  const readerOf = memoize(Infinity, (namespace) => readNamespace(api, namespace));

  const idOf = ({ service }: FoundCaller): string =>
    service ? `${service.namespace}/${service.name}` : '';
  const results = await pLimit(SERVICES_AT_ONCE).map(distinct(callers.map(idOf)), async (id) => {
    const own = callers.filter((caller) => idOf(caller) === id);
    const service = own[0]?.service;
    if (!service) return { id, own };
    const { namespace, name } = service;
    return findServing(readerOf(namespace), calledService(name, own)).then(
      (serving) => ({ id, own, namespace, serving }),
      (error: unknown) => ({ id, own, failure: describeFailure(error) }),
    );
  });

  const groups = new Map<string, Group>();
  const strays: FoundCaller[] = [];
  for (const { id, own, ...result } of results) {
    if ('failure' in result) failures.push(`Service ${id}: ${result.failure}`);
    else if (!('serving' in result)) strays.push(...own);
    else if ('stored' in result.serving) {
      const secret = `${result.namespace}/${result.serving.stored.name}`;
      const served = { id, serving: result.serving, callers: own };
      const earlier = groups.get(secret);
      groups.set(secret, earlier ? [...earlier, served] : [served]);
    } else if (own.every(({ byUrl, host }) => byUrl && !host.includes('.svc'))) strays.push(...own);
    else open.push(`Service ${id}, called by ${objectsOf(own)}: ${result.serving.why}`);
  }
  for (const stray of strays) {
    const served = [...groups.values()].flat().find((each) => answers(each, stray));
    if (served) served.callers.push(stray);
    else open.push(`${stray.target} calls ${stray.host} by URL, and no Secret found serves that`);
  }

  const findings = [...groups].flatMap(([secret, group]) => {
    try {
      return [toFinding(secret, group, options)];
    } catch (error) {
      failures.push(`Secret ${secret}: ${describeFailure(error)}`);
      return [];
    }
  });
  const namespaces = await api.list(NAMESPACES, { metadataOnly: true }).catch(() => undefined);
  return {
    findings,
    open: distinct(open),
    failures,
    namespaces: namespaces?.map(({ metadata }) => metadata.name),
  };
}

function answers({ serving }: CalledServer, { host, trust }: FoundCaller): boolean {
  const chain = serving.evidence?.chain ?? [];
  return chain[0] !== undefined && covers(chain[0].names, host) && paths(chain, trust).length > 0;
}
