import { X509Certificate } from 'node:crypto';
import { setTimeout } from 'node:timers/promises';
import { certificatesIn, fingerprints } from '../support/pki.js';
import type { Shop } from './fleet.js';

export interface History {
  /** New leaves, whether from the same CA or a new one. */
  leaves: number;
  /** Leaves from another CA than the one before. */
  switches: number;
  /** CAs that had signed, and have left the validating webhook's caBundle. */
  retirements: number;
  /** The least time that the certificate being served had left. */
  leastSecondsLeft: number;
}

/**
 * Counts rotations by what the cluster holds, not by what certrotor logs. With `sabotage`, it does
 * what a careless rotator would at the first switch: it trusts the new CA alone.
 */
export async function observe(shop: Shop, endAt: number, sabotage: boolean): Promise<History> {
  const history = { leaves: 0, switches: 0, retirements: 0, leastSecondsLeft: Infinity };
  const signers = new Set<string>();
  let last: { cert: string; signer: string } | undefined;

  while (Date.now() < endAt) {
    const { cert, ca } = await shop.stored();
    if (cert !== last?.cert) {
      const leaf = new X509Certificate(cert);
      const issuer = certificatesIn(ca).find(({ publicKey }) => leaf.verify(publicKey));
      if (!issuer) throw new Error(`${shop.label}: the Secret lacks the CA of its own leaf`);
      const signer = issuer.fingerprint256;
      if (last) history.leaves++;
      if (last && signer !== last.signer) {
        history.switches++;
        if (sabotage && history.switches === 1) await shop.setBundles(issuer.toString());
      }
      signers.add(signer);
      last = { cert, signer };
    }

    const trusted = fingerprints(await shop.bundle('validating'));
    for (const signer of signers) {
      if (trusted.includes(signer)) continue;
      signers.delete(signer);
      history.retirements++;
    }

    const { validTo } = new X509Certificate(shop.pod.serving() ?? '');
    const secondsLeft = (Date.parse(validTo) - Date.now()) / 1000;
    history.leastSecondsLeft = Math.min(history.leastSecondsLeft, secondsLeft);
    await setTimeout(500);
  }
  return history;
}
