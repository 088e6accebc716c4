import { expect, test } from 'vitest';
import { describeCalls, firstFault } from '../../../lib/servers/calls.js';
import type { Server } from '../../../lib/servers/server.js';
import { judgeServer } from '../../../lib/servers/verdict.js';
import { makeCa, makeLeaf } from '../../support/pki.js';
import {
  callersFrom,
  chainFrom,
  HOST,
  podServing,
  serverWith,
} from '../../support/webhook/observations.js';

const ca = await makeCa();
const chain = chainFrom(await makeLeaf(ca, { names: [HOST] }));

function wayOf(server: Server) {
  const now = Date.now();
  return describeCalls(
    [{ server, verdict: judgeServer(server, { now, isNear: () => false }) }],
    now,
  ).way;
}

test('an APIService that is not available is the first fault only where nothing explains that', () => {
  const callers = callersFrom({ pem: ca.cert, kind: 'APIService', failure: 'it is not available' });
  expect(firstFault(wayOf(serverWith(callers, [])))?.part).toBe('Endpoints');
  expect(firstFault(wayOf(serverWith(callers, [podServing('a', chain)])))?.part).toBe('Caller');
});

test('among hundreds of pods, the one that is not reached is shown', () => {
  const pods = Array.from({ length: 300 }, (_, n) =>
    podServing(`p${n}`, chain, n === 250 ? { arrival: { kind: 'lost', cause: 'timed out' } } : {}),
  );
  const way = wayOf(serverWith(callersFrom({ pem: ca.cert }), pods));
  expect(firstFault(way)).toMatchObject({ part: 'Pod', name: 'shop/p250:9443' });
  expect(way.filter(({ part }) => part === 'Pod')).toHaveLength(20);
});
