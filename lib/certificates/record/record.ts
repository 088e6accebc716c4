import type { Writer } from '../../kube/resources/metadata.js';
import { type Bundle, union } from '../../pki/bundle.js';
import type { Certificate } from '../../pki/certificate.js';
import type { PrivateKey } from '../../pki/key.js';
import { isOurs } from '../../pki/spec.js';
import type { Layout } from '../plan/facts/layout.js';

export interface Authority {
  readonly certificate: Certificate;
  readonly key?: PrivateKey | undefined;
  /** When the last leaf that it signed expires. For an inherited CA, when it expires itself. */
  readonly neededUntil: number;
}

interface Held {
  readonly since: number;
  /** A digest of the targets' stamps, which change with each write of ours. */
  readonly evidence: string;
}

export interface StagedAuthority extends Authority {
  /** When it was staged, if it is not new, so that targets may hold it from an earlier time. */
  readonly stagedAt?: number | undefined;
  /** Since when every target has held it, and the state of the targets that showed this. */
  readonly held?: Held | undefined;
}

/** It has its key only if it was set aside because of another writer, and may be staged again. */
export interface EarlierAuthority extends Authority {
  readonly replacedAt: number;
}

/** A pair from an outside issuer, on its way to the Secret. */
export interface Order {
  readonly key: PrivateKey;
  /** A digest of the settings that it was placed under. */
  readonly terms: string;
  readonly placedAt: number;
  /** Once it has been signed and checked. */
  readonly chain?: Bundle | undefined;
}

/** One of our writes, kept in order to notice a writer that undoes them. */
export interface Write {
  /** Tells it from an equal one, so that a record write whose reply was lost does not add it twice. */
  readonly id?: string | undefined;
  readonly at: number;
  readonly object: string;
  /** The field manager whose work we changed. */
  readonly by?: string | undefined;
  /** The field had been removed, and `by` only manages what is around it. */
  readonly guessed?: boolean | undefined;
  /** A digest of what we found there. */
  readonly found: string;
  /** What we found was not left by a rotation of ours. */
  readonly undone: boolean;
}

/** A key that someone else made and certrotor has written over, with its certificates. */
export interface ReplacedPair {
  readonly chain: Bundle;
  readonly key: PrivateKey;
}

/** A leaf that the Secret has had, and that a pod may serve still. */
export interface PastLeaf {
  readonly fingerprint: string;
  readonly notBefore: number;
  readonly notAfter: number;
  /** When its successor was first seen. */
  readonly replacedAt: number;
}

/** The restart of one workload. */
export interface Turn {
  readonly object: string;
  readonly at: number;
}

interface SettingsChange {
  readonly digest: string;
  readonly at: number;
  /** When the process that made it took up its configuration, by that process's clock. */
  readonly configuredAt?: number | undefined;
}

/** All that certrotor remembers about one certificate in one cluster. */
export interface RotationRecord {
  /** The CA of the leaf in the Secret. */
  readonly signer?: Authority | undefined;
  readonly staged?: StagedAuthority | undefined;
  readonly earlier: readonly EarlierAuthority[];
  /** CAs that are not ours to trust, by fingerprint, and when each was first seen. */
  readonly unknownCas: readonly { readonly fingerprint: string; readonly seenAt: number }[];
  /** Not every target has been seen yet, so an unknown CA may still be one that pods rely on. */
  readonly inheriting: boolean;
  /** Keys of CAs that were dropped, or replaced on request. `retire` retires these too. */
  readonly formerKeys: readonly string[];
  readonly retiredKeys: readonly string[];
  /** The fingerprints of the CAs that were dropped, by which `verify` knows them. */
  readonly formerCas?: readonly string[] | undefined;
  /** The last good leaf and the layout it had: what a lost Secret is rebuilt from. */
  readonly leaf?: Certificate | undefined;
  readonly layout?: Layout | undefined;
  /** The setting `duration`, as it was when that leaf was first seen. */
  readonly duration?: number | undefined;
  /** An unfinished `rotate`. It is done once the leaf or signer named here has been replaced. */
  readonly requested?: { readonly scope: 'leaf' | 'ca'; readonly replaces: string } | undefined;
  /** The oldest first. */
  readonly pastLeaves?: readonly PastLeaf[] | undefined;
  /** The leaf has changed since the workloads under `restart` were last restarted. */
  readonly restartOwed?: boolean | undefined;
  /** The last of each workload, for this leaf. */
  readonly restarts?: readonly Turn[] | undefined;
  readonly order?: Order | undefined;
  /** The last leaf that came from an order. Under an outside issuer, any other is a stranger's. */
  readonly delivered?: { readonly fingerprint: string; readonly at: number } | undefined;
  readonly replaced?: ReplacedPair | undefined;
  readonly replacedCa?: ReplacedPair | undefined;
  /** Digests of the Services and targets whose CAs have been inherited. */
  readonly adopted?: readonly string[] | undefined;
  /** The `dnsNames` and `ipAddresses` of the configuration, and earlier ones that the leaf still has. */
  readonly configuredNames?: readonly string[] | undefined;
  /** The last restore that was noticed. */
  readonly restore?: string | undefined;
  /** The Secret was made before anything called it, and nothing has since. */
  readonly createdBeforeInstall?: boolean | undefined;
  /** The Secret is a hook of an installer. `goneAt` is when it was first missed. */
  readonly hook?: { readonly goneAt?: number | undefined } | undefined;
  /** Digests of the settings that it was written under, one for each change. */
  readonly settings?: readonly SettingsChange[] | undefined;
  readonly requestIds: readonly string[];
  readonly writes: readonly Write[];
}

export const EMPTY_RECORD: RotationRecord = {
  earlier: [],
  unknownCas: [],
  inheriting: true,
  formerKeys: [],
  retiredKeys: [],
  requestIds: [],
  writes: [],
};

/** The CAs whose leaves pods may be serving, signer first. */
export function servingTrust({ signer, earlier }: RotationRecord): Bundle {
  return [...(signer ? [signer] : []), ...earlier].map(({ certificate }) => certificate);
}

/** What every target should hold, signer first. */
export function trust(record: RotationRecord): Bundle {
  return union(servingTrust(record), record.staged ? [record.staged.certificate] : []);
}

const REMEMBERED_KEYS = 50;

export function withFormerKeys(record: RotationRecord, cas: readonly Authority[]): RotationRecord {
  const latest = (known: readonly string[], field: 'keyId' | 'fingerprint'): string[] =>
    [...new Set([...known, ...cas.map(({ certificate }) => certificate[field])])].slice(
      -REMEMBERED_KEYS,
    );
  return {
    ...record,
    formerKeys: latest(record.formerKeys, 'keyId'),
    formerCas: latest(record.formerCas ?? [], 'fingerprint'),
  };
}

export function writtenBy(writer: Writer | undefined): Pick<Write, 'by' | 'guessed'> {
  return { by: writer?.name, guessed: writer?.guessed || undefined };
}

/** Whether certrotor made this certificate, or had it made. */
export function isOwnWork({ delivered }: RotationRecord, certificate: Certificate): boolean {
  return isOurs(certificate) || delivered?.fingerprint === certificate.fingerprint;
}
