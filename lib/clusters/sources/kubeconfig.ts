import { readdir, stat } from 'node:fs/promises';
import { basename, join } from 'node:path';
import pLimit from 'p-limit';
import { contextCredentials } from '../../kube/auth/context.js';
import { readCredentialFile } from '../../kube/auth/files.js';
import { parseKubeconfig } from '../../kube/auth/kubeconfig.js';
import { KubeError } from '../../kube/errors.js';
import { shownPath } from '../../kube/redact.js';
import { systemCode, UsageError } from '../../util/errors.js';
import { digest } from '../../util/values.js';
import { listOf } from '../../util/words.js';
import { asFailure, type Gap, type Listing, orFailure, unreadable } from '../cluster.js';
import { enrollmentIn } from '../enrollment.js';
import type { ClusterSource, KubeconfigSource } from '../settings.js';
import { listContexts, noContext, unmatchedGlobs } from './contexts.js';
import type { SourceProvider } from './source.js';

const OPEN_FILES = 16;
/** Dot files, which include the `..data` of a mounted Secret; documents; editors' leavings. */
const NEVER_A_KUBECONFIG = /^\.|^readme|\.(md|bak|orig|swp|lock)$|~$/i;
const NAMED_AS_KUBECONFIG = /\.(ya?ml|json|conf)$|config$/i;
const HAS_KUBECONFIG_KEYS = /^(contexts|clusters):|"(contexts|clusters)"\s*:/m;
const OF_ANOTHER_KIND = /^kind: *["']?(?!Config\b)\w/m;

export const kubeconfig: SourceProvider<KubeconfigSource> = {
  mustHaveClusters: true,
  name: ({ path }) => shownPath(path),
  async list(source, { sources, reportGap }) {
    const listings = await listKubeconfigSource(source);
    unmatchedGlobs(source.contexts, shownPath(source.path), listings).forEach(reportGap);
    (await unreadSubfolders(source, sources)).forEach(reportGap);
    return listings;
  },
  whyEmpty: ({ path, contexts }) => noContext(contexts, path),
  hubRights: () => [],
};

/** By each file's path and content. Parsing a thousand contexts again would stall a running service. */
const lastListed = new WeakMap<KubeconfigSource, ReadonlyMap<string, Listing[]>>();

/** Every context in a kubeconfig file, or in a folder of them. */
export async function listKubeconfigSource(source: KubeconfigSource): Promise<Listing[]> {
  const { files, inFolder } = await filesAt(source.path);
  const listed = new Map<string, Listing[]>();
  const listings = await pLimit(OPEN_FILES).map(files, async (file) => {
    // A link is followed. One that dangles is left for the read to report.
    if (inFolder && (await stat(file).catch(() => undefined))?.isFile() === false) return [];
    const text = await readCredentialFile(file).catch(asFailure);
    // Its contexts are unknown, so the file itself is reported, and the rest of the fleet goes on.
    if (text instanceof KubeError) return [unreadable(file, source.labels, text)];
    const version = `${digest(text)} ${file}`;
    const found = lastListed.get(source)?.get(version) ?? listText(text, file, source, inFolder);
    listed.set(version, found);
    return found;
  });
  lastListed.set(source, listed);
  return listings.flat();
}

/** A folder is not searched in depth, which whoever sorts its files into subfolders may not expect. */
async function unreadSubfolders(
  source: KubeconfigSource,
  sources: readonly ClusterSource[],
): Promise<Gap[]> {
  const paths = new Set(sources.flatMap((each) => (each.type === 'kubeconfig' ? each.path : [])));
  const entries = await readdir(source.path, { withFileTypes: true }).catch(() => []);
  const unread: string[] = [];
  for (const entry of entries) {
    const folder = join(source.path, entry.name);
    if (entry.isFile() || NEVER_A_KUBECONFIG.test(entry.name) || paths.has(folder)) continue;
    const files = (await filesIn(folder).catch(() => [])).filter((file) => !paths.has(file));
    if (await anyHasContext(files, source)) unread.push(entry.name);
  }
  if (unread.length === 0) return [];
  const message = `Subfolders of ${shownPath(source.path)} are not read, and these hold kubeconfigs: ${listOf(unread)}. List each as a source, or start its name with a dot.`;
  return [{ name: 'subfolders', reason: 'NothingMatches', message }];
}

async function anyHasContext(files: readonly string[], source: KubeconfigSource): Promise<boolean> {
  for (const file of files) {
    if (!(await stat(file).catch(() => undefined))?.isFile()) continue;
    const text = await readCredentialFile(file).catch(asFailure);
    if (text instanceof KubeError) continue;
    if (listText(text, file, source, true).some((each) => !each.unreadable)) return true;
  }
  return false;
}

async function filesIn(folder: string): Promise<string[]> {
  const names = (await readdir(folder)).filter((name) => !NEVER_A_KUBECONFIG.test(name));
  return names.sort().map((name) => join(folder, name));
}

async function filesAt(path: string): Promise<{ files: string[]; inFolder: boolean }> {
  try {
    if (!(await stat(path)).isDirectory()) return { files: [path], inFolder: false };
    return { files: await filesIn(path), inFolder: true };
  } catch (error) {
    const code = systemCode(error) ?? 'unreadable';
    const cause = code === 'ENOENT' ? 'there is no such file or folder' : code;
    throw new UsageError(`cannot read the kubeconfig ${shownPath(path)}: ${cause}`);
  }
}

function listText(
  text: string,
  file: string,
  source: KubeconfigSource,
  inFolder: boolean,
): Listing[] {
  const { labels } = source;
  const failed = (cause: KubeError): Listing[] => [unreadable(file, labels, cause)];
  if (inFolder && !isKubeconfig(file, text)) return [];

  const config = orFailure(() => parseKubeconfig(text, file));
  if (config instanceof KubeError) return failed(config);
  if (inFolder && config.contexts.size === 0 && (text.trim() === '' || config.clusters.size > 0)) {
    // What a write that was cut short leaves behind.
    return failed(new KubeError('BadCredentials', `${file} has no context`));
  }
  return listContexts(config, file, source, (context) => contextCredentials(config, context)).map(
    (listing) => {
      const { name, credentials } = listing;
      const context = credentials instanceof KubeError ? undefined : config.contexts.get(name);
      const enrollment = context && enrollmentIn(context);
      const store = { kind: 'file', path: file, context: name } as const;
      return { ...listing, store, enrollment, labels: { ...enrollment?.labels, ...labels } };
    },
  );
}

/** A folder also holds the certificates, tokens and scripts that its kubeconfigs refer to. */
function isKubeconfig(file: string, text: string): boolean {
  if (OF_ANOTHER_KIND.test(text) && !/^kind: *["']?Config\b/m.test(text)) return false;
  return NAMED_AS_KUBECONFIG.test(basename(file)) || HAS_KUBECONFIG_KEYS.test(text);
}
