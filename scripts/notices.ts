import { readdir, readFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { Metafile } from 'esbuild';

const PACKAGE_FOLDER = /node_modules\/(?:.*\/node_modules\/)?(?:@[^/]+\/)?[^/]+/;
const LEGAL_FILE = /^(licen[cs]e|copying|notice|copyrightnotice)\b/i;
const README_SECTION = /(?<=\n#+ Licen[cs]e\s+)[^\s#].*?(?=\n#|$)/is;

/** The licence and notice files of every package that has code in a bundle, as one text. */
export async function noticesOf({ outputs }: Metafile, root: string): Promise<string> {
  const folders = Object.values(outputs)
    .flatMap(({ inputs }) => Object.entries(inputs))
    .filter(([, { bytesInOutput }]) => bytesInOutput > 0)
    .flatMap(([path]) => PACKAGE_FOLDER.exec(path) ?? []);
  const notices = await Promise.all([...new Set(folders)].map((f) => noticeOf(join(root, f))));
  const heading = 'This build of certrotor contains code from the packages below.';
  return `${[heading, ...new Set(notices.sort())].join(`\n\n${'='.repeat(80)}\n`)}\n`;
}

async function noticeOf(folder: string): Promise<string> {
  const read = async (name: string): Promise<string> =>
    (await readFile(join(folder, name), 'utf8')).trim();
  const { name, version, license, author } = JSON.parse(await read('package.json'));
  const files = (await readdir(folder)).filter((file) => LEGAL_FILE.test(file)).sort();
  if (files.length === 0 && !license) throw new Error(`${name} ${version} states no licence`);
  const texts = await Promise.all(files.map(read));
  if (texts.length === 0) {
    const readme = await read('README.md').catch(() => '');
    const credit = `It has no licence file. Its author: ${author?.name ?? author ?? 'not stated'}.`;
    texts.push(credit, ...(README_SECTION.exec(readme) ?? []));
  }
  return [`${name} ${version}${license ? ` (${license})` : ''}`, ...texts].join('\n\n');
}
