import type { Agent } from 'node:http';
import { MINUTE } from '../../util/time.js';
import type { Credentials } from '../auth/credentials.js';
import type { Identity } from '../auth/provider.js';
import { createAgent } from './agent.js';

/** Agents are made anew now and then, so that a changed certificate file is read. */
const MAX_AGE = 5 * MINUTE;

/** The sockets to one cluster. Any number of connections may share them. */
export interface Sockets {
  agentFor(credentials: Credentials, identity: Identity, timeout: number): Promise<Agent>;
  close(): void;
}

export function createSockets(): Sockets {
  /** By client certificate: a plugin may bring a new one, and a socket keeps its first. */
  const agents = new Map<Identity['client'], Promise<Agent>>();
  let madeAt = performance.now();

  return {
    agentFor(credentials, { client = credentials.client }, timeout) {
      if (performance.now() - madeAt > MAX_AGE) {
        agents.clear();
        madeAt = performance.now();
      }
      const known = agents.get(client);
      if (known) return known;
      const agent = createAgent({ ...credentials, client }, timeout);
      agents.set(client, agent);
      agent.catch(() => agents.delete(client));
      return agent;
    },
    close() {
      for (const agent of agents.values()) {
        agent.then(
          (made) => made.destroy(),
          () => undefined,
        );
      }
    },
  };
}
