// What was seen of one Service's Secret, reduced to the facts that `chooseMode` rests on.
import { ReconcileError } from '../../../job/failure.js';
import type { NamespacedName } from '../../../kube/api.js';
import { KubeError } from '../../../kube/errors.js';
import { writerOf } from '../../../kube/resources/metadata.js';
import { isMadeByUs, type Secret, secretText } from '../../../kube/resources/secrets.js';
import { type Bundle, holds, same } from '../../../pki/bundle.js';
import { covers } from '../../../pki/names.js';
import { isOurs } from '../../../pki/spec.js';
import { type Caller, targetName, trustOf } from '../../../servers/caller.js';
import { demandOf, locateCaKey, type Serving } from '../../../servers/locate-secret.js';
import { isFromInstaller, likelyController, markedOwner } from '../../../servers/owner.js';
import { livingCertificateOf } from '../../../servers/renewal.js';
import { type Evidence, KNOWN_KEY_NAMES, namesCa } from '../../../servers/secret.js';
import { type ClusterView, recordBeside } from '../../../servers/view.js';
import { decodeRecord } from '../../record/format.js';
import type { RotationRecord } from '../../record/record.js';
import type { SecretFacts } from './decision.js';

const decoded = new WeakMap<Secret, RotationRecord | undefined>();

/** Undefined if there is none that can be read: without evidence, less is managed. */
export async function recordOf(
  view: ClusterView,
  at: NamespacedName,
): Promise<RotationRecord | undefined> {
  const stored = await recordBeside(view, at);
  if (!stored || decoded.has(stored)) return stored && decoded.get(stored);
  try {
    decoded.set(stored, decodeRecord(secretText(stored), at.name));
  } catch (error) {
    if (!(error instanceof ReconcileError)) throw error;
  }
  return decoded.get(stored);
}

export async function gatherFacts(
  view: ClusterView,
  service: NamespacedName,
  serving: Serving,
  callers: readonly Caller[],
): Promise<SecretFacts> {
  const { stored, evidence, neighbours, mounts, hasPods } = serving;
  const at = { namespace: service.namespace, name: stored.name };
  const [record, hasRecord, { service: found }] = await Promise.all([
    recordOf(view, at),
    recordBeside(view, at).then(Boolean),
    view.backend(service),
  ]);
  const metadata = stored.secret?.metadata;
  const certificate = await livingCertificateOf(view.api, metadata);
  const { hosts, trust } = demandOf(callers);
  const leaf = evidence?.chain[0];
  const { cert, key, ca } = evidence?.entries ?? {};

  // OpenShift's mark is on the Service, with the Secret's name, before there is a Secret.
  const ofService = found && !(found instanceof KubeError) ? found.metadata.annotations : {};
  const annotations = Object.fromEntries(
    Object.entries(ofService).filter(([, value]) => value === stored.name),
  );
  const objects = [
    ...(metadata ? [{ of: 'the Secret', metadata }] : []),
    ...callers.map(({ source }) => ({ of: targetName(source), metadata: source.metadata })),
  ];
  const writer = metadata && writerOf(metadata, ['f:data', `f:${cert ?? ''}`]);
  const isRequired = mounts.some(({ optional }) => !optional);

  return {
    mount:
      mounts.length > 0 ? (isRequired ? 'required' : 'optional') : hasPods ? 'none' : 'unknown',
    content: evidence ? (evidence.named ? 'named' : 'misnamed') : metadata ? 'empty' : 'absent',
    trust: evidence?.trusted ? 'trusted' : trust.length > 0 ? 'other' : 'none',
    rival: neighbours.find((other) => other.evidence?.named && other.evidence.trusted)?.stored.name,
    calledCa: [stored.name, ...mounts.map(({ mountPath }) => mountPath)].some(namesCa),
    maySign: leaf?.maySign ?? false,
    combined: cert !== undefined && cert === key,
    copy: evidence?.copy,
    // A record outlives an install, and the next one may bring an owner of its own.
    isOurs: hasRecord
      ? !leaf || isOurs(leaf) || same(leaf, record?.leaf)
      : isMadeByUs(metadata?.labels),
    owner: markedOwner([...objects, { metadata: { annotations } }], hasRecord),
    certificate,
    controller: objects.flatMap(({ of, metadata }) => {
      const name = likelyController(metadata);
      return name ? { name, of } : [];
    })[0],
    caKey: locateCaKey(serving, { hosts, trust }),
    pinned:
      evidence !== undefined &&
      isPinned(
        evidence,
        hosts,
        trustOf(callers.filter((caller) => !isFromInstaller(writer, caller))),
      ),
    trustsCaEntry: evidence?.cas.some((member) => holds(trust, member)) ?? false,
    // The standard names are everybody's, and so say nothing of who made the Secret.
    knownMaker: KNOWN_KEY_NAMES.some(
      (known) => cert !== 'tls.crt' && known.cert === cert && known.key === key && known.ca === ca,
    ),
  };
}

/** An earlier leaf counts too: the operator may not have caught up with the Secret yet. */
function isPinned({ chain, cas }: Evidence, hosts: readonly string[], trust: Bundle): boolean {
  const [leaf] = chain;
  if (!leaf || holds(cas, leaf)) return false;
  return trust.some(
    (member) =>
      same(member, leaf) ||
      (!member.maySign && !holds(cas, member) && hosts.some((host) => covers(member.names, host))),
  );
}
