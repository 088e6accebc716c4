import { defineConfig } from 'vitest/config';

// Apart from `npm test`, because buildah needs root, and a machine that allows mounts and chroot.
export default defineConfig({
  test: { include: ['test/image/*.test.ts'], testTimeout: 900_000, hookTimeout: 900_000 },
});
