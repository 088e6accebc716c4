import type { Resource } from './api.js';
import { type Metadata, metadataOnly } from './metadata.js';

/** For whoever only asks whether one exists. */
export const SERVICES: Resource<{ metadata: Metadata }> = {
  kind: 'Service',
  apiVersion: 'v1',
  plural: 'services',
  schema: metadataOnly,
};
