import { type Browser, chromium } from 'playwright-core';
import { onPath } from './promtool.js';

const NAMES = ['chromium', 'chromium-browser', 'google-chrome', 'google-chrome-stable'];
/** Keeps the browser from calling its maker, or anyone else. */
const OFFLINE = [
  '--disable-gpu',
  '--disable-quic',
  '--disable-background-networking',
  '--disable-component-update',
  '--disable-sync',
  '--no-proxy-server',
  '--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1',
];

export const NO_BROWSER = 'Chromium was not found: put it on PATH, or name it in CHROMIUM_PATH';

/** Undefined on a machine without Chromium, unless CI is set. */
export async function launchBrowser(env = process.env): Promise<Browser | undefined> {
  const executablePath = env.CHROMIUM_PATH || onPath(NAMES, env);
  if (executablePath) return chromium.launch({ executablePath, args: OFFLINE });
  if (env.CI && env.CI !== 'false') throw new Error(NO_BROWSER);
  process.stderr.write(`The browser tests are SKIPPED. ${NO_BROWSER}.\n`);
  return undefined;
}
