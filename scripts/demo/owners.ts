// Stand-ins for the products' own controllers, which go on running beside certrotor.

import { setTimeout } from 'node:timers/promises';
import type { Product } from '../../test/support/webhook/product.js';

export interface Owner {
  readonly everyMilliseconds: number;
  act(): Promise<unknown>;
}

/** Copies `ca.crt` over the caBundle whenever the two differ. */
export function certController(product: Product, secret: string): Owner {
  return {
    everyMilliseconds: 100,
    async act() {
      const ca = await product.entry(secret, 'ca.crt');
      if (ca !== (await product.bundle())) await product.setBundle(ca);
    },
  };
}

/** Registers its webhook again now and then, with its own CA and no other. */
export function kyvernoOperator(product: Product): Owner {
  return {
    everyMilliseconds: 2000,
    act: async () => product.setBundle(await product.entry('kyverno-tls-ca', 'tls.crt')),
  };
}

export async function besideOwners(
  owners: readonly Owner[],
  work: () => Promise<unknown>,
): Promise<void> {
  let running = true;
  const loops = owners.map(async ({ everyMilliseconds, act }) => {
    while (running) {
      await setTimeout(everyMilliseconds);
      await act();
    }
  });
  await Promise.all([...loops, work().finally(() => (running = false))]);
}
