import type { Run } from '../job/run.js';
import { type Csr, decisionOf, getCsr, listCsrs } from '../kube/resources/csr.js';
import type { ApprovalRule } from './rule.js';

function isPending(csr: Csr): boolean {
  return !decisionOf(csr) && !csr.status.certificate && !csr.metadata.deletionTimestamp;
}

/** Oldest first, but requesters take turns: nobody's second comes before another's first. */
function inTurns(requests: readonly Csr[]): Csr[] {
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
export async function pendingRequests(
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
  return inTurns(lists.flat().filter(isPending));
}
