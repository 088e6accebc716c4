import type { ApprovalRule } from '../approvals/rule.js';
import type { TrustBundle } from '../bundles/spec.js';
import type { CertManager } from '../certificates/sources/cert-manager/issuers.js';
import type { Discovery } from '../certificates/sources/discovered/namespace.js';
import type { CertificateSpec } from '../certificates/spec.js';
import type { FleetSettings } from '../clusters/settings.js';
import type { EventsConfig } from './events.js';
import type { Rollout } from './rollout.js';
import type { ScheduleConfig } from './schedule.js';

/** A checked configuration with every default applied. Times are in milliseconds. */
export interface Config extends FleetSettings, ScheduleConfig, EventsConfig {
  readonly certificates: readonly CertificateSpec[];
  readonly discovery?: Discovery | undefined;
  readonly certManager?: CertManager | undefined;
  readonly trustBundles?: readonly TrustBundle[];
  readonly csrApprovals?: readonly ApprovalRule[];
  readonly rollout?: Rollout;
}
