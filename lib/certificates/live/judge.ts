import { compareReasons, REASONS } from '../../job/reasons.js';
import { type Bundle, effective, same } from '../../pki/bundle.js';
import { isExpired, shortId } from '../../pki/certificate.js';
import { allowsServerAuth, chainsTo } from '../../pki/chain.js';
import { covers } from '../../pki/names.js';
import { listOf } from '../../util/words.js';
import type { Probe, Served } from '../run.js';

export type LiveCheck = Parameters<Probe>[0];

/** `who` is a pod, a Service or an address, as people know it. */
export type Sighting =
  | { readonly kind: 'chain'; readonly who: string; readonly name: string; readonly chain: Bundle }
  | { readonly kind: 'failure'; readonly who: string; readonly cause: string }
  | { readonly kind: 'nobody'; readonly why: string; readonly elsewhere?: true | undefined };

interface Finding {
  readonly reason: Served['reason'];
  readonly who?: string;
  readonly what: string;
}

const MAX_NAMED = 5;
const NOTHING_SEEN: Finding = {
  reason: 'NoReadyPod',
  what: 'there is no service whose pods could be asked: set liveAddresses',
};
const REMEDY =
  'wait for the kubelet to update the volume, or restart the pods; `restart` in the configuration does that for each new certificate';

/** The worst finding decides. Each has a line, which names everyone that it is true of. */
export function judge(sightings: readonly Sighting[], question: LiveCheck): Served {
  const [worst = NOTHING_SEEN, ...others] = sightings
    .map((sighting) => findingOf(sighting, question))
    .sort((a, b) => compareReasons(a.reason, b.reason));
  const groups = new Map<string, string[]>();
  for (const { what, who } of [worst, ...others])
    groups.set(what, [...(groups.get(what) ?? []), ...(who ? [who] : [])]);
  const lines = [...groups].map(([what, who]) =>
    who.length > 0 ? `${listOf(who, MAX_NAMED)}: ${what}` : what,
  );
  return { state: REASONS[worst.reason].state, reason: worst.reason, message: lines.join('\n') };
}

function findingOf(sighting: Sighting, question: LiveCheck): Finding {
  if (sighting.kind === 'nobody') return { reason: 'NoReadyPod', what: sighting.why };
  const { who } = sighting;
  if (sighting.kind === 'failure')
    return { reason: 'ProbeFailed', who, what: `not checked: ${sighting.cause}` };

  const [leaf] = sighting.chain;
  // Whether the Secret's leaf is itself sound is for the certificate's own verdict to say.
  if (same(leaf, question.leaf))
    return { reason: 'CertificateServed', who, what: "serving the Secret's leaf" };
  const serving = `serving ${leaf ? `leaf ${shortId(leaf)}` : 'a leaf'} in place of the Secret's ${shortId(question.leaf)}`;
  const fault = faultOf(sighting.chain, sighting.name, question);
  return fault
    ? {
        reason: 'BadCertificateServed',
        who,
        what: `${serving}, and ${fault}: restart the pods now, and check that they mount this Secret`,
      }
    : {
        reason: 'StaleCertificateServed',
        who,
        what: `${serving}, though every target still trusts it: ${REMEDY}`,
      };
}

function faultOf(chain: Bundle, name: string, { targets, now }: LiveCheck): string | undefined {
  const [leaf] = chain;
  if (!leaf) return 'the API server cannot read it';
  if (isExpired(leaf, now)) return 'it has expired';
  if (leaf.notBefore > now) return 'it is not valid yet';
  if (!covers(leaf.names, name)) return `it lacks the name ${name}`;
  if (!allowsServerAuth(leaf)) return 'it is not a server certificate';
  const refusing = targets.filter(({ bundle }) => !chainsTo(chain, effective(bundle), now));
  return refusing.length > 0
    ? `it is not trusted by ${listOf(
        refusing.map(({ object }) => object),
        MAX_NAMED,
      )}`
    : undefined;
}
