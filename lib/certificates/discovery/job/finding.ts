// What discovery makes of a server: a certificate for the planner, or else a verdict of its own.

import { statusOf } from '../../../job/failure.js';
import type { KubeError } from '../../../kube/errors.js';
import { issuedAt } from '../../../pki/spec.js';
import type { Judged } from '../../sources/source.js';
import { dueAt } from '../../plan/facts/renewal.js';
import type { CertificateSpec } from '../../spec.js';
import { judgeServer, type Sight } from '../../../servers/verdict.js';
import { type FoundServer, idOf } from '../../../servers/server.js';
import { isUnusual, type Tie } from '../../sources/discovered/binding.js';
import type { Discovery } from './settings.js';

export interface Planned {
  /** It is named after the first of its Services. */
  readonly spec: CertificateSpec;
  /** Why it is only monitored, under `mode: manage`. */
  readonly objection: string | undefined;
  readonly isCalled: boolean;
}

export interface Findings {
  readonly planned: readonly Planned[];
  readonly judged: readonly Judged[];
}

/** One certificate for the Services that share a Secret. The one that is trusted least decides. */
export function toPlanned(
  ties: readonly [Tie, ...Tie[]],
  servers: readonly FoundServer[],
  { template, issuerFor }: Discovery,
): Planned {
  const [{ service, secret }] = ties;
  const services = ties.map((tie) => tie.service);
  const name = idOf(service);
  const asks = ties.some((tie) => tie.asks);
  const found = ties.some((tie) => tie.isShortcut) ? 'shortcut' : asks ? 'annotation' : 'search';
  const objection =
    template.mode === 'manage' ? ties.find((tie) => tie.objection)?.objection : undefined;
  const mode = objection ? 'monitor' : template.mode;
  const callers = servers
    .filter((server) => services.some((each) => idOf(each) === server.name))
    .flatMap((server) => server.callers);
  const hosts = callers
    .map(({ host }) => host)
    .filter((host) => services.every((each) => isUnusual(host, each)));
  const spec: CertificateSpec = {
    ...template,
    name,
    secret: { namespace: service.namespace, name: secret },
    services,
    mode,
    // Else a caller that the leaf does not cover would be taken for another server's.
    dnsNames: asks ? [] : [...new Set(hosts)],
    keys: ties.find(({ keys }) => keys)?.keys ?? (found === 'annotation' ? template.keys : {}),
    issuer: asks || mode === 'monitor' ? undefined : issuerFor(name),
    awaitInstall: !ties.some(({ isAwaited }) => isAwaited),
    found,
  };
  return { spec, objection, isCalled: callers.length > 0 };
}

export function toJudged(
  server: FoundServer,
  sight: Sight,
  { template }: Discovery,
  now: number,
): Judged {
  const { state, reason, message, first } = judgeServer({
    server,
    sight,
    now,
    isDue: ({ role, certificate }) =>
      now >= dueAt(certificate, role === 'ca' ? template.ca : template, false),
  });
  return {
    name: server.name,
    state,
    reason,
    message,
    ready: state === 'Healthy' || state === 'Due',
    notBefore: first && issuedAt(first.certificate),
    notAfter: first?.certificate.notAfter,
  };
}

/** A refused read fails the result, as a listed certificate's does, unless the caBundles show worse. */
export function despite(failure: KubeError, judged: Judged): Judged {
  return judged.state === 'Broken' ? judged : { ...judged, ...statusOf(failure), ready: false };
}
