import { createVisitor } from '../clusters/session.js';
import type { SweepOptions } from '../sweep/sweep.js';
import type { World } from './content.js';

/** The fleet and the hub, for reading what one cluster needs from elsewhere. */
export function worldOf(options: SweepOptions): World {
  const { config, clock, surroundings } = options;
  const visit = createVisitor(options);
  return {
    clock,
    certificates: config.certificates,
    clusters: surroundings.all.map((cluster) => ({
      name: cluster.name,
      labels: cluster.labels,
      unreadable: cluster.unreadable !== undefined,
      use: (work) => visit(cluster, work),
    })),
    useHub: async (work) => visit(await surroundings.hub(), work),
  };
}
