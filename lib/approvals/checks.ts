// Everything that can be told about a request without asking the cluster.

import type { Finding, ReasonIn } from '../job/reasons.js';
import type { Csr } from '../kube/resources/csr.js';
import { CLIENT_AUTH, SERVER_AUTH } from '../pki/certificate.js';
import { type CertificateRequest, readRequest } from '../pki/request.js';
import { matchesParts } from '../util/glob.js';
import { formatDuration, SECOND } from '../util/time.js';
import { inRange, matchesGlob } from './patterns.js';
import { type ApprovalRule, CA_USAGES, hasPurpose, MASTERS } from './rule.js';

/** Why a rule does not approve a request. */
export type Refusal = Finding<ReasonIn<'refusal'>>;

const LONGEST_QUOTE = 100;

/** A requester's text: short, on one line, and with nothing that can pass for something else. */
export function quote(text: string): string {
  const short = text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}...` : text;
  return JSON.stringify(short).replace(
    /[^ -~]/g,
    (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, '0')}`,
  );
}

interface CheckInput {
  readonly rule: ApprovalRule;
  readonly spec: Csr['spec'];
  readonly request: CertificateRequest;
}
type Check = (about: CheckInput) => Refusal | undefined;

export const MAX_BYTES = 32 * 1024;
const HOST_NAME = /^[\w-]{1,63}(\.[\w-]{1,63})*\.?$/;
const PLAIN_TEXT = /^[!-~]+$/;
const USAGE_OF = new Map([
  [SERVER_AUTH, 'server auth'],
  [CLIENT_AUTH, 'client auth'],
]);

function refuse(reason: Refusal['reason'], message: string): Refusal {
  return { reason, message };
}

const unsigned: Check = ({ request }) => {
  if (request.isSigned) return undefined;
  const message = 'it is not signed by its own key with RSA PKCS #1 or ECDSA and SHA-2, or Ed25519';
  return refuse('RequestSignatureInvalid', message);
};

const masters: Check = ({ request }) => {
  const bare = (name: string): string => name.normalize('NFKC').replace(/[\p{C}\s]/gu, '');
  if (!request.organizations.some((name) => bare(name).toLowerCase() === MASTERS)) return undefined;
  return refuse('MastersRequested', `it asks for the group ${MASTERS}`);
};

const authority: Check = ({ request, spec }) => {
  if (!request.asksForCa && !spec.usages.some((usage) => CA_USAGES.includes(usage)))
    return undefined;
  return refuse('CaRequested', 'it asks for the powers of a CA');
};

const ambiguous: Check = ({ request: { commonNames, organizations, repeatsExtension } }) => {
  if (commonNames.length > 1) return refuse('RequestAmbiguous', 'it has more than one CN');
  if (repeatsExtension) return refuse('RequestAmbiguous', 'it has the same extension twice');
  const odd = [...commonNames, ...organizations].find((text) => /\p{C}|^\s|\s$/u.test(text));
  if (odd === undefined) return undefined;
  return refuse('RequestAmbiguous', `${quote(odd)} in its subject has invisible characters`);
};

const weakKey: Check = ({ request }) => {
  if (request.hasStrongKey) return undefined;
  const message = 'its key is not RSA of 2048 bits or more, P-256, P-384, P-521 or Ed25519';
  return refuse('RequestKeyWeak', message);
};

const unknownExtension: Check = ({ request }) => {
  const [id] = request.otherExtensions;
  if (id === undefined) return undefined;
  return refuse('ExtensionNotAllowed', `it asks for the extension ${quote(id)}`);
};

const wrongCommonName: Check = ({ request, spec, rule: { subject } }) => {
  const [name] = request.commonNames;
  if (!name) return refuse('CommonNameNotAllowed', 'it has no CN');
  const cn = `its CN ${quote(name)}`;
  if (!matchesGlob(subject.commonName, name))
    return refuse('CommonNameNotAllowed', `${cn} does not match ${subject.commonName}`);
  if (!subject.isRequester || name === spec.username) return undefined;
  return refuse('CommonNameNotAllowed', `${cn} is not the requester's own name`);
};

const wrongOrganizations: Check = ({ request: { organizations: asked }, rule }) => {
  const wanted = rule.subject.organizations;
  const extra = asked.find((name) => !wanted.includes(name));
  if (extra !== undefined)
    return refuse('OrganizationNotAllowed', `the O ${quote(extra)} is not allowed`);
  const missing = wanted.find((name) => !asked.includes(name));
  if (missing === undefined) return undefined;
  return refuse('OrganizationNotAllowed', `it lacks the O ${quote(missing)}`);
};

// An API server reads a user's UID from the subject too, and other servers read other parts.
const extraSubjectAttributes: Check = ({ request }) => {
  const [id] = request.otherSubjectParts;
  if (id === undefined) return undefined;
  return refuse('SubjectNotAllowed', `its subject has ${quote(id)} besides CN and O`);
};

const wrongUsages: Check = ({ request, spec, rule }) => {
  const embedded = request.extendedKeyUsages.map((id) => USAGE_OF.get(id) ?? id);
  const extra = [...spec.usages, ...embedded].find((usage) => !rule.usages.includes(usage));
  if (extra !== undefined)
    return refuse('UsageNotAllowed', `the usage ${quote(extra)} is not allowed`);
  const missing = rule.requiredUsages.find((usage) => !spec.usages.includes(usage));
  if (missing) return refuse('UsageNotAllowed', `it lacks the usage ${quote(missing)}`);
  if (hasPurpose(spec.usages)) return undefined;
  return refuse('UsageNotAllowed', 'it names no purpose, and so would be good for any');
};

const tooLong: Check = ({ spec: { expirationSeconds }, rule }) => {
  if (expirationSeconds === undefined) {
    if (rule.allowUnstatedDuration) return undefined;
    return refuse('DurationNotAllowed', 'it states no duration, and allowUnstatedDuration is off');
  }
  const asked = expirationSeconds * SECOND;
  if (asked <= rule.maxDuration) return undefined;
  const message = `it asks for ${formatDuration(asked)}, and the most is ${formatDuration(rule.maxDuration)}`;
  return refuse('DurationNotAllowed', message);
};

const wrongNames: Check = ({ request: { names, hasOtherNames }, rule: { sans, readsNodes } }) => {
  if (hasOtherNames)
    return refuse('SanNotAllowed', 'it has a SAN that is not DNS, IP, URI or email');
  const within = (globs: readonly string[], name: string, separators: RegExp): boolean =>
    PLAIN_TEXT.test(name) && globs.some((glob) => matchesParts(glob, name, separators));
  // With a last dot it is another name, and `shop.*` must not match `shop.`.
  const hostsLike = (name: string): string[] =>
    sans.dns
      .filter((glob) => glob.endsWith('.') === name.endsWith('.'))
      .map((glob) => glob.toLowerCase());
  const allows = {
    dns: (name: string) =>
      HOST_NAME.test(name) && (readsNodes || within(hostsLike(name), name.toLowerCase(), /\./)),
    ip: (name: string) => readsNodes || sans.ip.some((range) => inRange(range, name)),
    uri: (name: string) => !/%|\/\.\.?(\/|$)/.test(name) && within(sans.uri, name, /[/\\:@?#]/),
    email: (name: string) => within(sans.email, name, /@/),
  };
  for (const type of ['dns', 'ip', 'uri', 'email'] as const) {
    const name = names[type].find((each) => !allows[type](each));
    if (name !== undefined)
      return refuse('SanNotAllowed', `the ${type} SAN ${quote(name)} is not allowed`);
  }
  if (!readsNodes || names.dns.length + names.ip.length > 0) return undefined;
  return refuse('SanNotAllowed', 'it has no DNS or IP SAN');
};

const CHECKS: readonly Check[] = [
  unsigned,
  masters,
  authority,
  ambiguous,
  weakKey,
  unknownExtension,
  wrongCommonName,
  wrongOrganizations,
  extraSubjectAttributes,
  wrongUsages,
  tooLong,
  wrongNames,
];

function admitsRequester({ requester }: ApprovalRule, { username, groups }: Csr['spec']): boolean {
  const admits = (globs: readonly string[] | undefined, names: readonly string[]): boolean =>
    globs?.some((glob) => names.some((name) => matchesGlob(glob, name))) ?? true;
  return !!username && admits(requester?.users, [username]) && admits(requester?.groups, groups);
}

export type CheckOutcome =
  | { readonly refusal?: undefined; readonly request: CertificateRequest }
  /** `concernsRule`: the request is one of those that the rule was written for. */
  | { readonly refusal: Refusal; readonly concernsRule: boolean };

/** The first check that fails. The requester comes first, so a stranger's bytes are never parsed. */
export function check(rule: ApprovalRule, spec: Csr['spec']): CheckOutcome {
  if (!admitsRequester(rule, spec)) {
    const refusal = refuse(
      'RequesterNotAllowed',
      'the requester is not among its users and groups',
    );
    return { refusal, concernsRule: false };
  }
  const namesRequester = rule.requester !== undefined;
  if (Buffer.byteLength(spec.request, 'base64') > MAX_BYTES) {
    const refusal = refuse('RequestTooLarge', `it is larger than ${MAX_BYTES / 1024} KiB`);
    return { refusal, concernsRule: namesRequester };
  }
  const request = readRequest(Buffer.from(spec.request, 'base64').toString('latin1'));
  if (!request) {
    const refusal = refuse('RequestMalformed', 'it is not one plain PKCS #10 request in PEM');
    return { refusal, concernsRule: namesRequester };
  }
  const about = { rule, spec, request };
  const refusal = CHECKS.map((each) => each(about)).find(Boolean);
  if (!refusal) return { request };
  return { refusal, concernsRule: namesRequester || !wrongCommonName(about) };
}
