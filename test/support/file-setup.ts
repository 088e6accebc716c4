import { afterAll, vi } from 'vitest';

// The worker's next file has the same modules and environment.
afterAll(() => void vi.restoreAllMocks().unstubAllEnvs().useRealTimers());
