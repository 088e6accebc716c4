import { randomUUID } from 'node:crypto';
import { mkdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import http from 'node:http';
import { createRequire } from 'node:module';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { build, type Metafile, type Plugin } from 'esbuild';
import { noticesOf } from './notices.js';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

const CLI = { certrotor: 'functions/cli/main.ts' };

const LIBRARY = 'functions/library.ts';

/** `cli` is for the image. All but the library need only Node. */
const BUNDLES = {
  cli: CLI,
  npm: { ...CLI, library: LIBRARY },
  lambda: {
    scheduled: 'functions/lambda/scheduled.ts',
    event: 'functions/lambda/event.ts',
    worker: 'functions/lambda/worker.ts',
    'osls-plugin': 'functions/lambda/osls-plugin.ts',
  },
};

/** The CommonJS packages in an ES module still `require` Node's own modules. */
const REQUIRE = `import { createRequire as bundleRequire } from 'node:module'; const require = bundleRequire(import.meta.url);`;

/**
 * client-node's KubeConfig takes two names from an index that also exports every generated API
 * class, and the package does not declare those free of side effects. Should a later release take
 * a third name, the build fails.
 */
const withoutGeneratedApis: Plugin = {
  name: 'without-generated-apis',
  setup({ onLoad }) {
    onLoad({ filter: /client-node[\\/]dist[\\/]gen[\\/]index\.js$/ }, () => ({
      contents: `export { createConfiguration } from './configuration.js';
                 export { ServerConfiguration } from './servers.js';`,
    }));
  },
};

/** Half of zod is translations, which its `z` object keeps alive. */
const withoutTranslations: Plugin = {
  name: 'without-translations',
  setup({ onLoad }) {
    onLoad({ filter: /zod[\\/]v4[\\/]locales[\\/]index\.js$/ }, () => ({
      contents: `export { default as en } from './en.js';`,
    }));
  },
};

/**
 * When it splits, esbuild gives `import()` of a CommonJS package a default export alone, where Node
 * gives its names too. The AWS SDK loads its credential providers that way.
 */
const namedCommonJsExports: Plugin = {
  name: 'named-commonjs-exports',
  setup({ onResolve, onLoad, resolve }) {
    const namespace = 'commonjs';
    onResolve({ filter: /^[^.]/ }, async ({ path, kind, resolveDir, pluginData }) => {
      if (kind !== 'dynamic-import' || pluginData === namespace) return undefined;
      const found = await resolve(path, { kind, resolveDir, pluginData: namespace });
      if (found.external || !/node_modules.*\.c?js$/.test(found.path)) return undefined;
      const isModule = /^(import|export)\b/m.test(await readFile(found.path, 'utf8'));
      return isModule ? undefined : { path: relative(ROOT, found.path), namespace };
    });
    onLoad({ filter: /.*/, namespace }, ({ path }) => {
      const file = join(ROOT, path);
      const names = new Set(['default', ...Object.keys(createRequire(file)(file))]);
      const contents = `export { ${[...names].join(', ')} } from ${JSON.stringify(file)};`;
      return { contents, resolveDir: ROOT };
    });
  },
};

/** To `import` its `http`, Node reads every export, and loads all of undici for those of WebSocket. */
const httpWithoutUndici: Plugin = {
  name: 'http-without-undici',
  setup({ onResolve, onLoad }) {
    const namespace = 'http';
    onResolve({ filter: /^(node:)?http$/ }, ({ kind }) =>
      kind === 'import-statement' ? { path: 'http', namespace } : undefined,
    );
    onLoad({ filter: /.*/, namespace }, () => {
      const names = Object.keys(http).filter((name) => !/^(WebSocket|\w+Event)$/.test(name));
      return {
        contents: `const http = require('node:http');
                   export default http; export const { ${names.join(', ')} } = http;`,
      };
    });
  },
};

/**
 * The library loads our `dependencies` as installed, so that its user's lockfile decides on them.
 * The CLI would take three times as long to start that way. So the library gets a second copy of
 * our own modules, told apart by a suffix, and the two share every other package.
 */
function libraryOnInstalled(packages: readonly string[]): Plugin {
  const suffix = '?library';
  return {
    name: 'library-on-installed',
    setup({ onResolve, onLoad, resolve }) {
      onResolve({ filter: /./ }, async ({ path, kind, resolveDir, pluginData }) => {
        const isEntry = kind === 'entry-point' && path.endsWith(LIBRARY);
        if (!isEntry && pluginData !== suffix) return undefined;
        if (packages.some((name) => `${path}/`.startsWith(`${name}/`))) return { external: true };
        if (!path.startsWith('.')) return undefined;
        return { ...(await resolve(path, { kind: 'import-statement', resolveDir })), suffix };
      });
      onLoad({ filter: /\.ts$/ }, async (file) => {
        if (file.suffix !== suffix) return undefined;
        return { contents: await readFile(file.path), loader: 'ts', pluginData: suffix };
      });
    },
  };
}

/**
 * Fills `folder` with a bundle. Each `import()` stays a file of its own, read
 * when first needed. Processes may bundle into one folder, and run from it, at the same time.
 */
export async function bundle(name: keyof typeof BUNDLES, folder: string): Promise<Metafile> {
  const { version, dependencies } = JSON.parse(await readFile(join(ROOT, 'package.json'), 'utf8'));
  const { outputFiles, metafile } = await build({
    absWorkingDir: ROOT,
    entryPoints: BUNDLES[name],
    outdir: folder,
    chunkNames: 'chunks/[name]-[hash]',
    bundle: true,
    splitting: true,
    platform: 'node',
    target: 'node20.19',
    format: 'esm',
    // Names are kept, for stack traces.
    minifyWhitespace: true,
    minifySyntax: true,
    banner: { js: REQUIRE },
    // The SDK warns that its later releases will drop Node 20, which cannot affect a bundled one.
    define: { 'process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED': '"true"' },
    // client-node loads node-fetch, which loads this polyfill and then prefers Node's own URL to it.
    // The polyfill requires Node's deprecated punycode, and Node warns of that outside node_modules.
    alias: { 'whatwg-url': 'node:url' },
    plugins: [
      libraryOnInstalled(Object.keys(dependencies)),
      withoutGeneratedApis,
      withoutTranslations,
      namedCommonJsExports,
      httpWithoutUndici,
    ],
    metafile: true,
    write: false,
  });
  await publish(join(folder, 'package.json'), JSON.stringify({ type: 'module', version }));
  // Chunks are named by their content, so an entry that is written last never lacks one of its own.
  const entries = outputFiles.filter(({ path }) => dirname(path) === folder);
  const chunks = outputFiles.filter((file) => !entries.includes(file));
  for (const { path, text } of [...chunks, ...entries]) await publish(path, text);
  return metafile;
}

async function publish(path: string, text: string): Promise<void> {
  const draft = `${path}.${randomUUID()}`;
  await mkdir(dirname(path), { recursive: true });
  await writeFile(draft, text, { mode: text.startsWith('#!') ? 0o755 : 0o644 });
  await rename(draft, path);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const output = join(ROOT, 'dist/bundle');
  await rm(output, { recursive: true, force: true });
  for (const name of ['cli', 'lambda', 'npm'] as const) {
    const metafile = await bundle(name, join(output, name));
    await publish(join(output, name, 'THIRD-PARTY-NOTICES.txt'), await noticesOf(metafile, ROOT));
  }
}
