import { isIP } from 'node:net';
import type { TargetName } from '../certificates/spec.js';
import { groupOf, type NamespacedName } from '../kube/api.js';
import { isLabel, isObjectName, MAX_LABEL, MAX_NAME } from '../kube/names.js';
import { CALLER_KINDS, type CallerKind, KINDS } from '../servers/kinds.js';
import { RECORD_SUFFIX } from '../servers/secret.js';
import type { WorkloadName } from '../servers/workloads.js';
import { UsageError } from '../util/errors.js';
import { isLabelValue } from '../util/selector.js';
import { suggest } from '../util/words.js';

function label(text: string, what: string): string {
  if (isLabel(text)) return text;
  throw new UsageError(
    `"${text}" is not a ${what} name; use up to ${MAX_LABEL} lower-case letters, digits and inner hyphens`,
  );
}

export function objectName(text: string, what: string): string {
  if (isObjectName(text)) return text;
  throw new UsageError(
    `"${text}" is not a ${what} name; use up to ${MAX_NAME} lower-case letters, digits, inner hyphens and dots`,
  );
}

function namespaced(text: string): NamespacedName {
  const [namespace, name, extra] = text.split('/');
  if (!namespace || !name || extra !== undefined) {
    const example = `my-namespace/${name === undefined && namespace ? namespace : 'my-name'}`;
    throw new UsageError(`"${text}" must be NAMESPACE/NAME, such as ${example}`);
  }
  return { namespace: label(namespace, 'namespace'), name };
}

export function parseEntryName(text: string, what: string): string {
  if (text !== '' && isLabelValue(text)) return text;
  throw new UsageError(
    `"${text}" is not a ${what} name; use up to ${MAX_LABEL} letters and digits, with - _ or . between them`,
  );
}

export function parseCertificateName(text: string): string {
  return parseEntryName(text, 'certificate');
}

export function parseObject(text: string, kind: string): NamespacedName {
  const { namespace, name } = namespaced(text);
  return { namespace, name: objectName(name, kind) };
}

export function parseService(text: string): NamespacedName {
  const { namespace, name } = namespaced(text);
  return { namespace, name: label(name, 'Service') };
}

export function parseSecret(text: string): NamespacedName {
  const { namespace, name } = namespaced(text);
  const longest = MAX_NAME - RECORD_SUFFIX.length;
  if (name.length > longest) {
    throw new UsageError(
      `the name is too long for its record, NAME${RECORD_SUFFIX}; use up to ${longest} characters`,
    );
  }
  return { namespace, name: objectName(name, 'Secret') };
}

export function parseSecretKey(text: string, kind = 'Secret'): string {
  if (/^[\w.-]{1,253}$/.test(text) && text !== '.' && !text.startsWith('..')) return text;
  throw new UsageError(
    `"${text}" is not a ${kind} key; use letters, digits and - _ . as in tls.crt`,
  );
}

export function parseDnsName(text: string): string {
  if (isIP(text)) throw new UsageError(`${text} is an IP address; move it to ipAddresses`);
  const name = text.toLowerCase().replace(/\.$/, '');
  if (name.length <= MAX_NAME && name.replace(/^\*\./, '').split('.').every(isLabel)) return name;
  throw new UsageError(
    `"${text}" is not a DNS name; write a host in ASCII with no scheme or port, such as hook.example.com or *.example.com`,
  );
}

export function parseIpAddress(text: string): string {
  if (isIP(text) === 4) return text;
  // URL gives an IPv6 address its one canonical spelling.
  if (isIP(text) === 6 && !text.includes('%'))
    return new URL(`https://[${text}]`).hostname.slice(1, -1);
  throw new UsageError(
    `"${text}" is not an IP address; write one such as 192.0.2.7 or 2001:db8::7, and put host names in dnsNames`,
  );
}

function targetKind(text: string): CallerKind {
  const found = CALLER_KINDS.find((kind) =>
    KINDS[kind].names
      .flatMap((singular) => [singular, `${singular}s`])
      .some((name) =>
        [name, `${name}.${groupOf(KINDS[kind].resource)}`].includes(text.toLowerCase()),
      ),
  );
  if (found) return found;
  const choices = new Set(
    CALLER_KINDS.flatMap((kind) => [kind.toLowerCase(), KINDS[kind].names[0]]),
  );
  throw new UsageError(`"${text}" is not a kind of target; ${suggest(text, [...choices])}`);
}

/** `KIND/NAME` as kubectl takes and prints it, with `/WEBHOOK` for one entry of a configuration. */
export function parseTarget(text: string): TargetName {
  const [kindText, name, webhook, extra] = text.split('/');
  if (!kindText || !name || extra !== undefined) {
    throw new UsageError(
      `"${text}" must be KIND/NAME, such as validatingwebhookconfiguration/shop or crd/carts.example.com`,
    );
  }
  const kind = targetKind(kindText);
  const target = { kind, name: objectName(name, kind) };
  if (webhook === undefined) return target;
  if (!KINDS[kind].hasWebhooks) {
    throw new UsageError(`only a webhook configuration has entries; write ${kindText}/${name}`);
  }
  return { ...target, webhook: objectName(webhook, 'webhook') };
}

const WORKLOAD_KINDS: readonly (readonly [WorkloadName['kind'], RegExp])[] = [
  ['Deployment', /^(deployments?|deploy)(\.apps)?$/i],
  ['StatefulSet', /^(statefulsets?|sts)(\.apps)?$/i],
  ['DaemonSet', /^(daemonsets?|ds)(\.apps)?$/i],
];

/** It has no namespace of its own: a pod can only mount a Secret from the one that it is in. */
export function parseWorkload(text: string): WorkloadName {
  const [kindText = '', name, extra] = text.split('/');
  const [kind] = WORKLOAD_KINDS.find(([, spelling]) => spelling.test(kindText)) ?? [];
  if (kind && name && extra === undefined) return { kind, name: objectName(name, kind) };
  throw new UsageError(`"${text}" must be deployment/NAME, statefulset/NAME or daemonset/NAME`);
}

export function parseAddress(text: string): { host: string; port: number } {
  const [, bracketed, plain, port] = /^(?:\[(.+)\]|([^:/*]+)):(\d{1,5})$/.exec(text) ?? [];
  if (!(Number(port) >= 1 && Number(port) <= 65535)) {
    throw new UsageError(`"${text}" must be HOST:PORT, such as hook.example.com:443`);
  }
  const host = bracketed ?? plain ?? '';
  return { host: isIP(host) ? parseIpAddress(host) : parseDnsName(host), port: Number(port) };
}
