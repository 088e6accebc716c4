import { z } from 'zod';
import { ALGORITHMS } from '../pki/key.js';
import { parseSelector } from '../util/selector.js';
import { HOUR, SECOND } from '../util/time.js';
import { approvalKeys } from './approvals.js';
import { bundleKeys } from './bundles.js';
import { certManagerSchema } from './cert-manager.js';
import { discoverySchema } from './discovery.js';
import { eventKeys } from './events.js';
import { duration, parsedBy, renewBefore } from './fields.js';
import { issuerSchema } from './issuer.js';
import {
  parseAddress,
  parseCertificateName,
  parseDnsName,
  parseIpAddress,
  parseSecret,
  parseSecretKey,
  parseService,
  parseTarget,
  parseWorkload,
} from './names.js';
import { rolloutSchema } from './rollout.js';
import { scheduleKeys } from './schedule.js';
import { sourceKeys } from './sources.js';

// To add a key: describe it here, and give it its place in `Config` in resolve.ts.
// Lists and mappings are nullish, because commenting out their last entry leaves a null.

const service = parsedBy(parseService);
const secretKey = parsedBy(parseSecretKey).optional();

/** What a certificate may say for itself or take from `defaults`. */
export const settingsSchema = z.strictObject({
  secret: parsedBy(parseSecret)
    .optional()
    .describe('The Secret that the server mounts, as NAMESPACE/NAME.'),
  service: z
    .union([service, z.array(service).min(1, 'the list is empty; name at least one Service')])
    .optional()
    .describe('The Service in front of the server, as NAMESPACE/NAME, or a list of them.'),
  clusterSelector: parsedBy(parseSelector)
    .optional()
    .describe('A label selector for the clusters that have this certificate. Default: all.'),
  dnsNames: z
    .array(parsedBy(parseDnsName))
    .nullish()
    .describe("DNS names to cover besides the Service's own."),
  ipAddresses: z.array(parsedBy(parseIpAddress)).nullish().describe('IP addresses to cover.'),
  targets: z
    .array(parsedBy(parseTarget))
    .nullish()
    .describe(
      'The objects whose caBundle is kept, as KIND/NAME[/WEBHOOK]. Default: all that point at the Service.',
    ),
  keys: z
    .strictObject({
      cert: secretKey.describe('The key that holds the certificate.'),
      key: secretKey.describe('The key that holds the private key.'),
      ca: secretKey.describe('The key that holds the CA certificates.'),
    })
    .nullish()
    .describe(
      'Key names in the Secret. Default: as the Secret has them, else tls.crt, tls.key and ca.crt.',
    ),
  algorithm: z
    .enum(ALGORITHMS)
    .optional()
    .describe('For new keys. Default: as the Secret has it, else ecdsa-p256.'),
  usages: z
    .array(z.enum(['server auth', 'client auth']))
    .nullish()
    .describe('What it is for, besides server auth. Default: as the Secret has it.'),
  issuer: issuerSchema.nullish().describe('Who signs it. Default: a CA of its own.'),
  duration: duration(SECOND)
    .optional()
    .describe(
      'How long a new certificate lasts. Shorten it, and a longer one is due. Default: 365d.',
    ),
  renewBefore: renewBefore
    .optional()
    .describe(
      "How long before expiry to renew: a share of the certificate's own lifetime, or a duration. Default: 33%, and up to 50% for a duration under 30m.",
    ),
  ca: z
    .strictObject({
      duration: duration(SECOND).optional().describe('How long a new CA lasts. Default: 1825d.'),
      renewBefore: renewBefore.optional().describe('As for the certificate. Default: 33%.'),
      nameConstraints: z
        .boolean()
        .optional()
        .describe(
          "Confine new CAs to this certificate's names, so that trust bundles may carry them to other clusters. Default: false.",
        ),
      maxOverlap: duration(0)
        .optional()
        .describe(
          'The longest that a replaced CA stays trusted, even if calls then fail. Default: until its last certificate expires.',
        ),
    })
    .nullish()
    .describe("The lifetime of the certificate's CA."),
  propagationDelay: duration(0)
    .optional()
    .describe('How long every target must trust a new CA before it signs. Default: 2m.'),
  restart: z
    .union([
      z.array(parsedBy(parseWorkload)),
      z.enum(['auto', 'never'], {
        error: ({ input }) =>
          String(input).includes('/') ? 'must be a list, such as [deployment/NAME]' : undefined,
      }),
    ])
    .nullish()
    .describe(
      "auto restarts the workloads whose pods do not load a new certificate, and never only reports them. A list, as KIND/NAME in the Secret's namespace, is restarted for each new one. Default: auto.",
    ),
  workloads: z
    .array(parsedBy(parseWorkload))
    .nullish()
    .describe(
      "The workloads that serve it, as KIND/NAME. `manifests` grants the right to restart only these. Default: all in the Secret's namespace.",
    ),
  liveAddresses: z
    .array(parsedBy(parseAddress))
    .nullish()
    .describe(
      'Where to see what it serves, as HOST:PORT. Default: a port-forward to each ready pod.',
    ),
  mode: z
    .enum(['manage', 'monitor'])
    .optional()
    .describe('monitor reports and never writes. Default: manage.'),
  breakDeadlock: z
    .boolean()
    .optional()
    .describe(
      'Open a gap in its own webhook, when that blocks the write that would repair it. Default: false.',
    ),
  takeOver: z
    .boolean()
    .optional()
    .describe('Whatever else wrote this Secret is switched off. Default: false.'),
  awaitInstall: z
    .boolean()
    .optional()
    .describe(
      'true writes nothing until the Service exists. false always makes a missing Secret, as install hooks need. Default: true.',
    ),
});

export const certificateSchema = z.strictObject({
  name: parsedBy(parseCertificateName).describe('What reports and commands call this certificate.'),
  ...settingsSchema.shape,
});

const CONCURRENCY_RULE = 'must be a whole number from 1 to 1024';

export const fileSchema = z.strictObject({
  apiVersion: z.literal('certrotor/v1').optional().describe('The version of this format.'),
  kind: z.literal('Fleet').optional().describe('What this file describes.'),
  ...sourceKeys,
  concurrency: z
    .int(CONCURRENCY_RULE)
    .min(1, CONCURRENCY_RULE)
    .max(1024, CONCURRENCY_RULE)
    .optional()
    .describe('How many clusters are visited at once, up to 1024. Default: 32.'),
  requestTimeout: duration(1, HOUR)
    .optional()
    .describe('The deadline of each API request. Default: 10s.'),
  live: z
    .boolean()
    .optional()
    .describe('false never contacts a pod, and goes by mounts and start times. Default: true.'),
  rollout: rolloutSchema
    .nullish()
    .describe('Holds back the rotations that can wait. Default: none is.'),
  ...bundleKeys,
  ...approvalKeys,
  ...scheduleKeys,
  ...eventKeys,
  defaults: settingsSchema
    .nullish()
    .describe('Settings for each certificate that does not give its own.'),
  certificates: z.array(certificateSchema).nullish().describe('The certificates to keep valid.'),
  discovery: discoverySchema
    .nullish()
    .describe('Finds, at each run, the webhooks that are not listed. Default: off.'),
  certManager: certManagerSchema
    .nullish()
    .describe("Serves cert-manager's objects where it is not installed. Default: off."),
});

export type Settings = z.output<typeof settingsSchema>;
export type CertificateEntry = z.output<typeof certificateSchema>;
export type ConfigFile = z.output<typeof fileSchema>;
