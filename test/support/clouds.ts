/** Nothing listens on port 1. */
const CLOSED = '127.0.0.1:1';

/**
 * Left alone, the clouds' libraries dial their metadata addresses and read the developer's own
 * account. Every test process and every child that runs the product starts from these.
 */
export const NO_CLOUD = {
  AWS_EC2_METADATA_DISABLED: 'true',
  AZURE_AUTHORITY_HOST: `https://${CLOSED}`,
  AZURE_POD_IDENTITY_AUTHORITY_HOST: `http://${CLOSED}`,
  AZURE_REGIONAL_AUTHORITY_NAME: '',
  CLOUDSDK_CONFIG: '/dev/null',
  CLOUDSDK_CORE_CHECK_GCE_METADATA: 'false',
  GCE_METADATA_HOST: CLOSED,
  GCE_METADATA_IP: '',
  // A child with no PATH still finds a gcloud in /usr/bin, and this is its name for the host.
  GCE_METADATA_ROOT: CLOSED,
  GOOGLE_APPLICATION_CREDENTIALS: '',
  GOOGLE_CLOUD_PROJECT: 'none',
};
