// What the planner knows of a certificate's calls, and its servers' verdicts do not.
import type { Calls, Hop, Result } from '../job/result.js';
import { idOf } from '../kube/api.js';
import { describeCalls, type Judged, type Keeping } from '../servers/calls.js';
import { ownerOf } from '../servers/owner.js';
import { renewalOf } from '../servers/renewal.js';
import { CA_KEY } from '../servers/secret.js';
import { type Expiry, soonest } from '../servers/tls.js';
import type { Look } from './apply/observe.js';
import type { CertificateSpec } from './spec.js';

/** `planned` is the planner's result. */
export function describerOf(
  spec: CertificateSpec,
  planned: Result,
  look: Look | undefined,
  now: number,
): (all: readonly Judged[]) => Calls {
  const keeping = { ...keepingOf(spec, planned, look, now), secret: unusableSecret(planned, spec) };
  const withDue = ({ server, verdict }: Judged): Judged => ({
    server,
    verdict: { findings: verdict.findings, due: dueFor(planned, verdict) },
  });
  return (all) => describeCalls(all.map(withDue), now, keeping);
}

/** No renewal of the Secret helps a pod that serves an earlier leaf. */
export function withServedEnd(result: Result, planned: Result): Result {
  const { calls, notAfter = Infinity } = result;
  return calls && notAfter < (planned.notAfter ?? Infinity)
    ? { ...result, calls: { ...calls, endsAt: notAfter } }
    : result;
}

/** Who renews a certificate that the planner has judged, and when it ends if they do not. */
function keepingOf(
  spec: CertificateSpec,
  result: Result,
  look: Look | undefined,
  now: number,
): Keeping {
  const { notBefore = now, notAfter } = result;
  const owner = look?.verdict.owner ?? (spec.mode === 'manage' ? 'certrotor' : undefined);
  if (!look) return { owner: owner ?? 'unknown', endsAt: notAfter };
  const {
    observation: { secret, snapshot },
    verdict: { leaf },
  } = look;
  const isBehind = result.state === 'Broken' || result.state === 'Due' || snapshot.secret?.paused;
  if (owner) return { owner, endsAt: isBehind ? notAfter : undefined };

  const caKey = { at: secret?.data?.[CA_KEY] ? 'usual' : 'nowhere' } as const;
  const clues = {
    callers: snapshot.targets,
    chain: leaf ? [leaf] : [],
    secret: secret && {
      object: 'its Secret',
      metadata: secret.metadata,
      caKey,
      // A record may be left from when it was managed.
      hasRecord: false,
    },
  };
  const keeper = { owner: ownerOf(clues), isAbsent: false, clues, certificate: undefined };
  const isRenewed =
    !isBehind &&
    notAfter !== undefined &&
    renewalOf(keeper, { role: 'leaf', notBefore, notAfter, certificate: leaf }, now).status ===
      'automatic';
  return { owner: keeper.owner.name, endsAt: isRenewed ? undefined : notAfter };
}

/** The end by which the planner has found it due. */
function dueFor({ reason }: Result, { findings }: Judged['verdict']): Expiry | undefined {
  const wanted = (reason === 'RenewalDue' && 'leaf') || (reason === 'CARenewalDue' && 'ca');
  return soonest(findings.flatMap(({ ends = [] }) => ends).filter(({ role }) => role === wanted));
}

/** Such a Secret is none to the server's verdict, which would leave it unmarked. */
function unusableSecret({ reason }: Result, { secret }: CertificateSpec): Hop | undefined {
  if (reason !== 'CertificateMissing' && reason !== 'CertificateUnreadable') return undefined;
  return {
    part: 'Secret',
    name: idOf(secret),
    state: 'Due',
    note: 'it holds no certificate that can be read',
  };
}
