import type { BundleSource } from '../../bundles/spec.js';
import { UsageError } from '../../util/errors.js';

export interface KmsKeyName {
  /** A key's ID or alias, or the ARN of either. */
  readonly keyId: string;
  /** That of the ARN. Omitted: the AWS SDK's. */
  readonly region?: string | undefined;
}

export interface KmsSettings {
  readonly key: KmsKeyName;
  /** The CA certificate for that key, and those above it. */
  readonly certificate: BundleSource;
}

const ARN = /^arn:[a-z-]+:kms:([a-z]+(?:-[a-z]+)+-\d+):\d{12}:(?:key\/[\w-]+|alias\/[\w/-]+)$/;
const ID_OR_ALIAS = /^([\da-f-]{36}|mrk-[\da-f]{32}|alias\/[\w/-]+)$/;

export function parseKmsKey(keyId: string): KmsKeyName {
  const region = ARN.exec(keyId)?.[1];
  if (region !== undefined || ID_OR_ALIAS.test(keyId)) return { keyId, region };
  throw new UsageError(
    "must be a key's ARN (arn:aws:kms:REGION:ACCOUNT:key/ID), its ID, or alias/NAME",
  );
}
