import { execFile } from 'node:child_process';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { build } from 'esbuild';
import { afterAll, beforeAll } from 'vitest';

const HEAP = '--max-old-space-size=256';

/** Bundles a program of this folder. What it gives runs that, and resolves with what it printed. */
export function withSmallHeap(program: string): (...args: string[]) => Promise<string> {
  const folder = mkdtempSync(join(tmpdir(), 'certrotor-'));
  afterAll(() => rmSync(folder, { recursive: true }));
  beforeAll(async () => {
    await build({
      entryPoints: { main: fileURLToPath(new URL(program, import.meta.url)) },
      outdir: folder,
      outExtension: { '.js': '.mjs' },
      splitting: true,
      bundle: true,
      platform: 'node',
      format: 'esm',
      external: ['@aws-sdk/*'],
      banner: {
        js: "import { createRequire as makeRequire } from 'node:module'; const require = makeRequire(import.meta.url);",
      },
    });
  }, 60_000);

  return async (...args) => {
    const all = [HEAP, join(folder, 'main.mjs'), ...args];
    return (await promisify(execFile)(process.execPath, all, { timeout: 170_000 })).stdout.trim();
  };
}
