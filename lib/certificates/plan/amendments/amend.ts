import type { ActionReason, Finding } from '../../../job/reasons.js';
import { remember } from '../facts/conflict.js';
import { closeOrder, collectOrder } from '../facts/order.js';
import type { Amendment, Situation } from '../situation.js';
import { abandonOrder } from '../order.js';
import { closeRestart } from '../reload.js';
import { adoptNewcomers, disinheritTrustStore, inherit, readoptAfterRestore } from '../adopt.js';
import { noteConfiguredNames } from './configured-names.js';
import { noteSettings } from '../contend.js';
import { noteAhead } from './installation.js';
import { forgetReplaced } from './replaced-keys.js';
import { closeRequest, openRequest } from './requests.js';
import { dropUnneeded, forgetRetired, retireOnRequest } from '../expire.js';
import { follow, promoteStaged, rememberLeaf, takeCaKey } from '../follow.js';
import { abandonStaged, timePropagation } from './staging.js';
import { noteStrangers } from './strangers.js';

function noteWrites({ record, journal, now }: Situation): Amendment {
  return {
    record: { ...record, writes: remember([...record.writes, ...journal.unrecorded], now) },
  };
}

/** Each sees the record as those before it left it. */
const AMENDMENTS: readonly ((situation: Situation) => Amendment | undefined)[] = [
  noteWrites,
  noteSettings,
  noteConfiguredNames,
  noteAhead,
  forgetRetired,
  forgetReplaced,
  disinheritTrustStore,
  readoptAfterRestore,
  adoptNewcomers,
  inherit,
  promoteStaged,
  follow,
  takeCaKey,
  rememberLeaf,
  closeOrder,
  closeRestart,
  closeRequest,
  openRequest,
  abandonOrder,
  collectOrder,
  abandonStaged,
  retireOnRequest,
  dropUnneeded,
  noteStrangers,
  timePropagation,
];

/** Brings the record up to date with the cluster and the clock, in memory. */
export function amend(found: Situation): { situation: Situation; notes: Finding<ActionReason>[] } {
  let situation = found;
  const notes: Finding<ActionReason>[] = [];
  for (const rule of AMENDMENTS) {
    const amendment = rule(situation);
    if (amendment) situation = { ...situation, record: amendment.record };
    if (amendment?.note) notes.push(amendment.note);
  }
  return { situation, notes };
}
