// Whoever can write a cluster's Secrets controls its CAs. Name constraints make such a CA harmless
// elsewhere: it can vouch for the names of its own certificate, and no others.

import type { Certificate } from '../../../pki/certificate.js';
import {
  canonicalIp,
  ipBytes,
  type NameConstraints,
  type Names,
  NO_NAMES,
} from '../../../pki/names.js';
import type { CertificateSpec } from '../../spec.js';

const EVERY_IP = [Buffer.alloc(8), Buffer.alloc(32)];

/**
 * A constraint takes in every name below it, so the short forms are left out: a Service called
 * `app` must not open up that top-level domain.
 */
export function confinedNames({ services, dnsNames, ipAddresses }: CertificateSpec): Names {
  const inCluster = services.flatMap(({ name, namespace }) => [
    `${name}.${namespace}.svc`,
    `${name}.${namespace}.svc.cluster.local`,
  ]);
  return {
    ...NO_NAMES,
    dns: [...new Set([...inCluster, ...dnsNames])],
    ip: ipAddresses.map(canonicalIp),
  };
}

/** A kind of name that has no constraint is free, so URIs and mailboxes are tied down as well. */
export function constraintsFor(spec: CertificateSpec): NameConstraints {
  const { dns, ip } = confinedNames(spec);
  const hosts = [...new Set(dns.map((name) => name.replace(/^\*\./, '')))];
  const exactly = (address: Buffer): Buffer =>
    Buffer.concat([address, Buffer.alloc(address.length, 0xff)]);
  return {
    permitted: {
      dns: hosts,
      ip: ip.map(ipBytes).map(exactly),
      uri: hosts.slice(0, 1),
      email: hosts.slice(0, 1),
    },
    excluded: { dns: [], ip: ip.length > 0 ? [] : EVERY_IP, uri: [], email: [] },
  };
}

/** Whether a client that trusts `ca` can be shown no name but this certificate's. */
export function isConfined(
  { nameConstraints, names }: Certificate,
  spec: CertificateSpec,
): boolean {
  if (!nameConstraints) return false;
  const { permitted, excluded } = nameConstraints;
  const ours = constraintsFor(spec).permitted;
  const onlyOurs = (hosts: readonly string[]): boolean =>
    hosts.length > 0 && hosts.every((host) => ours.dns.includes(host.toLowerCase()));
  const among = (ranges: readonly Buffer[]) => (range: Buffer) =>
    ranges.some((other) => other.equals(range));
  const ipsTied =
    EVERY_IP.every(among(excluded.ip)) ||
    (permitted.ip.length > 0 && permitted.ip.every(among(ours.ip)));
  // A CA can be served as its own leaf, where its constraints do not apply. With no DNS name of its
  // own, some clients would go by its common name.
  const harmlessItself =
    onlyOurs(names.dns) && names.ip.length + names.uri.length + names.email.length === 0;
  return (
    onlyOurs(permitted.dns) &&
    onlyOurs(permitted.uri) &&
    onlyOurs(permitted.email) &&
    ipsTied &&
    harmlessItself
  );
}
