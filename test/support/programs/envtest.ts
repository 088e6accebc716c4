import { execFile } from 'node:child_process';
import { createHash } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { messageOf } from '../../../lib/util/errors.js';
import { cached } from './cache.js';
import { onPath } from './obtain.js';

export interface Archive {
  readonly url: string;
  readonly sha512: string;
}

const RELEASE = 'envtest-v1.34.1';
const SHA512: Record<string, string> = {
  'darwin-amd64':
    'd9e0464dc1708c36ab41147b5e364c8b8e201eafc14c299dcbe58ebeaa82c651b8e834647167a951ded8c6d08c616aadbae1673a54743f9c8fa15a278c78c0c0',
  'darwin-arm64':
    '43d7c10b74100d20044df7c73be03e26f8243a9cb7c1d3035e581ee7bb0c7ffcaf759b9e182186b5bb2f47d1608835414ca443181a02d9ecb6c9cf04b43e3809',
  'linux-amd64':
    'c5e7c237ae18a8c65d0df1214b864ecd19aa9ff4f1383dbd477c202546d778c0f74efe15750ec38f57d8de26ba17cd62f404446cdd3c975399a5d4589de35cdd',
  'linux-arm64':
    'bf13d2456183e66d084e28e1c9eed6a408fb77a06d8d1fd0461a7d9bc0c90b63d29ea67870b28f80d1f992acb026007d6f43987753c859c81d6a78bc1ca2c903',
};

export function officialArchive(): Archive {
  const platform = `${process.platform}-${process.arch === 'x64' ? 'amd64' : process.arch}`;
  const sha512 = SHA512[platform];
  if (!sha512) throw new Error(`there is no envtest archive for ${platform}`);
  const releases = 'https://github.com/kubernetes-sigs/controller-tools/releases/download';
  return { url: `${releases}/${RELEASE}/${RELEASE}-${platform}.tar.gz`, sha512 };
}

async function download(url: string): Promise<Buffer> {
  console.error(`Downloading ${url} (once)`);
  const response = await fetch(url, { signal: AbortSignal.timeout(600_000) }).catch(
    (error: Error) => {
      // Its own message is only "fetch failed".
      throw new Error(`cannot download ${url}: ${messageOf(error.cause ?? error)}`);
    },
  );
  if (!response.ok) throw new Error(`${url} answered ${response.status}`);
  return Buffer.from(await response.arrayBuffer());
}

/** The folder that holds the archive's programs. Nothing is unpacked unless its sum is right. */
export function envtestBin({ url, sha512 }: Archive, cache: string): Promise<string> {
  return cached(cache, `envtest-${sha512.slice(0, 12)}`, async (folder) => {
    const tar = onPath(['tar']);
    const bytes = await download(url);
    const actual = createHash('sha512').update(bytes).digest('hex');
    if (actual !== sha512) throw new Error(`${url} has SHA-512 ${actual}, not ${sha512}`);

    const file = join(folder, 'envtest.tar');
    await mkdir(folder);
    await writeFile(file, gunzipSync(bytes));
    await promisify(execFile)(tar, ['-xf', file, '-C', folder, '--strip-components=2']);
    await rm(file);
  });
}
