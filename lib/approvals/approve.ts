import { statusOf } from '../job/failure.js';
import type { ResultReason } from '../job/reasons.js';
import type { Action, Result, State, Status } from '../job/result.js';
import type { Run } from '../job/run.js';
import { requestFailure } from '../kube/errors.js';
import { type Csr, CSRS, decideCsr, decisionOf, getCsr, listCsrs } from '../kube/resources/csr.js';
import { leaveEvents } from '../kube/resources/core.js';
import { oneLine, plural } from '../util/words.js';
import { createLookups, decideRequest, type RuleDecision } from './decide.js';
import { quote } from './checks.js';
import type { ApprovalRule } from './rule.js';

/** For one cluster in one run. Denials have their own, so that junk uses up no approvals. */
const MAX_WRITES = { approve: 100, deny: 20 };
const BURST = 10;
const PAUSE = 100;
/** For each state, of the requests that were not decided. */
const MAX_LISTED = 20;
const LONGEST_NAME = 253;
/** The name of a result that stands for many requests. No request can have a slash in its name. */
export const MANY = 'csr/*';

const WORDS = {
  approve: { type: 'Approved', done: 'AutoApproved', due: 'AwaitingApproval' },
  deny: { type: 'Denied', done: 'AutoDenied', due: 'AwaitingDenial' },
} as const;

interface RequestResult extends Status {
  readonly actions?: readonly Action[];
}
type Row = RequestResult & { readonly name: string };

function nameOf({ metadata }: Csr): string {
  return oneLine(metadata.name).slice(0, LONGEST_NAME);
}

function explain({ spec }: Csr, judgement: Exclude<RuleDecision, { kind: 'unknown' }>): string {
  const request = `The request of ${quote(spec.username ?? '')}`;
  const rule = `the rule ${judgement.rule.name}`;
  if (judgement.kind === 'approve') return `${request} meets ${rule}.`;
  return `${request} fails ${rule}: ${judgement.refusal.message}.`;
}

async function decide(
  { api, clock, mode }: Run,
  csr: Csr,
  kind: keyof typeof WORDS,
  message: string,
): Promise<RequestResult> {
  const { type, done: reason, due } = WORDS[kind];
  const object = `${CSRS.kind}/${nameOf(csr)}`;
  const actions = [{ verb: 'update', object, reason, message } as const];
  try {
    await decideCsr(api, csr, { type, reason, message });
  } catch (error) {
    const { code, message } = requestFailure(error);
    if (code !== 'Stale' && code !== 'NotFound') return { state: 'Broken', reason: code, message };
    const changed =
      'It changed after it was checked. If it is still pending, the next run decides.';
    return { state: 'Skipped', reason: 'RequestChanged', message: changed };
  }
  const { name, uid } = csr.metadata;
  const involved = { apiVersion: CSRS.apiVersion, kind: CSRS.kind, name, uid };
  await leaveEvents(api, involved, [{ reason, message, at: clock.now() }]);
  if (mode !== 'apply') return { state: 'Due', reason: due, message, actions };
  return { state: kind === 'approve' ? 'Healthy' : 'Skipped', reason, message, actions };
}

async function* work(run: Run, rules: readonly ApprovalRule[]): AsyncGenerator<Row> {
  const lookups = createLookups(run.api);
  const taken = { approve: 0, deny: 0 };
  let deferred = 0;

  for (const csr of await pendingRequests(run, rules)) {
    const judgement =
      taken.approve < MAX_WRITES.approve && (await decideRequest(csr, rules, lookups));
    const name = nameOf(csr);
    if (judgement === undefined) continue;
    if (judgement === false) deferred++;
    else if (judgement.kind === 'unknown') {
      const { code, message } = judgement.error;
      yield { name, state: 'Unreachable', reason: code, message };
    } else if (judgement.kind === 'leave') {
      const message = `${explain(csr, judgement)} It stays pending.`;
      yield { name, state: 'Skipped', reason: judgement.refusal.reason, message };
    } else if (taken[judgement.kind] === MAX_WRITES[judgement.kind]) deferred++;
    else {
      if (run.mode === 'apply' && taken.approve + taken.deny >= BURST) await run.clock.sleep(PAUSE);
      taken[judgement.kind]++;
      yield { name, ...(await decide(run, csr, judgement.kind, explain(csr, judgement))) };
    }
  }
  if (deferred === 0) return;
  const message = `${plural(deferred, 'request')} left for the next run: one run approves at most ${MAX_WRITES.approve} and denies at most ${MAX_WRITES.deny}.`;
  yield { name: MANY, state: 'Due', reason: 'RequestsDeferred', message };
}

/** Every write is listed. Of the rest, whatever is too much to read becomes one count. */
function summariseRest(rows: readonly Row[], { mode }: Run): Row[] {
  const seen = new Map<State, number>();
  const left = new Map<ResultReason, number>();
  const listed = rows.filter(({ name, state, reason, actions }) => {
    if (name === MANY || (actions?.length && mode !== 'status')) return true;
    const count = (seen.get(state) ?? 0) + 1;
    seen.set(state, count);
    if (count > MAX_LISTED) left.set(reason, (left.get(reason) ?? 0) + 1);
    return count <= MAX_LISTED;
  });
  if (left.size === 0) return listed;
  const counts = [...left].map(([reason, count]) => `${count} ${reason}`).join(', ');
  const message = `Pending and not listed: ${counts}.`;
  return [...listed, { name: 'csr/more', state: 'Skipped', reason: 'MoreRequests', message }];
}

/** Decides one cluster's pending requests. It never rejects. */
export async function approveRequests(run: Run, rules: readonly ApprovalRule[]): Promise<Result[]> {
  const rows: Row[] = [];
  try {
    for await (const row of work(run, rules)) rows.push(row);
  } catch (error) {
    rows.push({ name: MANY, ...statusOf(error) });
  }
  const about = { cluster: run.cluster.name, kind: 'CertificateSigningRequest' } as const;
  return summariseRest(rows, run).map(({ actions = [], ...row }) => ({
    ...about,
    ...row,
    actions,
  }));
}

function isPending(csr: Csr): boolean {
  return !decisionOf(csr) && !csr.status.certificate && !csr.metadata.deletionTimestamp;
}

/** Oldest first, but requesters take turns: nobody's second comes before another's first. */
function interleaveByRequester(requests: readonly Csr[]): Csr[] {
  const created = ({ metadata }: Csr): number => Date.parse(metadata.creationTimestamp ?? '') || 0;
  const turns = new Map<string | undefined, number>();
  return requests
    .toSorted((a, b) => created(a) - created(b))
    .map((csr) => {
      const turn = turns.get(csr.spec.username) ?? 0;
      turns.set(csr.spec.username, turn + 1);
      return { csr, turn };
    })
    .sort((a, b) => a.turn - b.turn)
    .map(({ csr }) => csr);
}

/** The undecided requests that this run is about, in the order in which to take them. */
async function pendingRequests(
  { api, focus }: Run,
  rules: readonly ApprovalRule[],
): Promise<Csr[]> {
  if (focus?.kind === 'request') {
    const csr = await getCsr(api, focus.name);
    return csr && isPending(csr) ? [csr] : [];
  }
  const signers = [...new Set(rules.map(({ signerName }) => signerName))];
  const lists = await Promise.all(
    signers.map((signer) => listCsrs(api, { fieldSelector: `spec.signerName=${signer}` })),
  );
  return interleaveByRequester(lists.flat().filter(isPending));
}
