import { z } from 'zod';
import { matchesGlob, parseRange } from '../approvals/patterns.js';
import {
  type ApprovalRule,
  hasPurpose,
  KEY_USAGES,
  MASTERS,
  PRESET_NAMES,
  PRESETS,
  PURPOSES,
} from '../approvals/rule.js';
import { NO_NAMES } from '../pki/names.js';
import { parseSelector } from '../util/selector.js';
import { MINUTE } from '../util/time.js';
import { distinctNames, duration, parsedBy } from './fields.js';
import { signerName } from './issuer.js';
import { parseEntryName } from './names.js';

/** What a rule of one's own has to say, and a preset says already. */
const REQUIRED = ['signerName', 'subject', 'usages', 'maxDuration'] as const;
const FIXED_BY_PRESET = [
  'signerName',
  'requester',
  'subject',
  'sans',
  'usages',
  'accessReview',
] as const;
const EVERYONE = ['system:authenticated', 'system:unauthenticated', 'system:anonymous'];
const CONTROL_PLANE_USER = 'system:kube-controller-manager';

const text = z.string().min(1, 'is empty; give it a value, or remove it');
const listOf = <T extends z.ZodType>(item: T): z.ZodArray<T> =>
  z.array(item).min(1, 'the list is empty; add to it, or remove it');
const saysSomething = (glob: string): boolean =>
  /[\p{L}\p{N}]/u.test(glob.replace(/^\w+:\/\//, ''));
const nameGlob = text.refine(saysSomething, 'would allow any name; spell out a part of it');
const range = text
  .refine(parseRange, 'must be an address or a range, such as 10.0.0.0/16')
  .refine((each) => parseRange(each)?.bits !== 0, 'would allow any address; narrow the range');

const subject = z.strictObject({
  commonName: text.describe('A glob for the CN.'),
  isRequester: z
    .boolean()
    .optional()
    .describe("The CN must be the requester's own user name. Default: false."),
  organizations: z
    .array(text.refine((name) => name !== MASTERS, `${MASTERS} is never approved; remove it`))
    .optional()
    .describe('Exactly the O values of the request. Default: none.'),
});

const ruleFields = z.strictObject({
  name: parsedBy((name) => parseEntryName(name, 'rule')).describe('What reports call this rule.'),
  clusterSelector: parsedBy(parseSelector)
    .optional()
    .describe('A label selector for the clusters that it holds in. Default: all.'),
  preset: z.enum(PRESET_NAMES).optional().describe('A ready-made rule.'),
  signerName: signerName.optional().describe('The signer that the request is for.'),
  requester: z
    .strictObject({
      users: listOf(text).optional().describe('Globs, one of which matches the user name.'),
      groups: listOf(text).optional().describe('Globs, one of which matches a group.'),
    })
    .refine(({ users, groups }) => users ?? groups, 'names nobody; add users or groups')
    .optional()
    .describe('Who may ask. With users and groups, both have to match.'),
  subject: subject.optional().describe('The subject that may be asked for.'),
  sans: z
    .strictObject({
      dns: z.array(nameGlob).optional().describe('Globs. A * stays within one label.'),
      ip: z.array(range).optional().describe('Addresses and CIDR ranges.'),
      uri: z.array(nameGlob).optional().describe('Globs. A * stays within one part of the URI.'),
      email: z.array(nameGlob).optional().describe('Globs. A * does not cross the @.'),
    })
    .optional()
    .describe('The subject alternative names that may be asked for. Default: none.'),
  usages: z
    .array(z.enum([...KEY_USAGES, ...PURPOSES]))
    .refine(hasPurpose, 'would allow any purpose; add one, such as client auth or server auth')
    .optional()
    .describe('The usages that may be asked for.'),
  maxDuration: duration(10 * MINUTE)
    .optional()
    .describe('The longest duration that may be asked for.'),
  allowUnstatedDuration: z
    .boolean()
    .optional()
    .describe(
      "Pass a request that states no duration, and so gets its signer's longest. Default: only if maxDuration is left to a preset.",
    ),
  accessReview: z
    .strictObject({
      verb: text.describe('The verb.'),
      group: z.string().optional().describe('The API group. Default: the core group.'),
      resource: text.describe('The resource, in the plural.'),
      subresource: text.optional().describe('The subresource.'),
      namespace: text.optional().describe('The namespace. Default: all.'),
      name: text.optional().describe('The name of one object. Default: all.'),
    })
    .optional()
    .describe('What a SubjectAccessReview must find the requester allowed to do.'),
  deny: z
    .boolean()
    .optional()
    .describe('Deny what this rule is about and no rule approves. Default: false.'),
});
type RuleFields = z.output<typeof ruleFields>;

function narrows(globs: readonly string[] | undefined): boolean {
  const isNarrow = (glob: string): boolean =>
    saysSomething(glob) && !EVERYONE.some((name) => matchesGlob(glob, name));
  return globs?.every(isNarrow) ?? false;
}

const ruleSchema = ruleFields.superRefine((fields, context) => {
  const refuse = (message: string, ...path: string[]): void =>
    context.addIssue({ code: 'custom', message, path });
  const { preset, requester, accessReview, subject } = fields;
  if (preset) {
    for (const key of FIXED_BY_PRESET.filter((key) => fields[key] !== undefined))
      refuse(`is set by the preset ${preset}; remove one of the two`, key);
    return;
  }
  for (const key of REQUIRED.filter((key) => fields[key] === undefined))
    refuse('is required without a preset; add it', key);
  if (!accessReview && !narrows(requester?.users) && !narrows(requester?.groups))
    refuse('would let anyone ask; name users or groups, or add accessReview', 'requester');
  if (!subject || subject.isRequester) return;
  const glob = subject.commonName;
  if (!saysSomething(glob) || (glob.includes('*') && matchesGlob(glob, CONTROL_PLANE_USER))) {
    refuse(
      "would allow anyone's name; narrow it, or add isRequester: true",
      'subject',
      'commonName',
    );
  }
});

export const approvalKeys = {
  csrApprovals: z
    .array(ruleSchema)
    .superRefine(distinctNames('rule'))
    .nullish()
    .describe('Which CertificateSigningRequests to approve.'),
};

function resolveRule(fields: RuleFields): ApprovalRule {
  const { name, clusterSelector, preset, maxDuration, deny = false } = fields;
  const { allowUnstatedDuration = maxDuration === undefined } = fields;
  const common = { name, clusterSelector, allowUnstatedDuration, deny };
  if (preset)
    return {
      ...PRESETS[preset],
      ...common,
      maxDuration: maxDuration ?? PRESETS[preset].maxDuration,
    };

  const { signerName, requester, subject, sans, usages, accessReview } = fields;
  if (!signerName || !subject || !usages || !maxDuration)
    throw new TypeError(`The rule ${name} was not validated`);
  return {
    ...common,
    signerName,
    requester,
    subject: { isRequester: false, organizations: [], ...subject },
    sans: { ...NO_NAMES, ...sans },
    readsNodes: false,
    usages,
    requiredUsages: [],
    maxDuration,
    accessReview: accessReview && { group: '', ...accessReview },
  };
}

export function resolveApprovals(file: {
  readonly csrApprovals?: readonly RuleFields[] | null;
}): ApprovalRule[] {
  return (file.csrApprovals ?? []).map(resolveRule);
}
