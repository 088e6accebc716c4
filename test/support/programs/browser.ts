import { type Browser, chromium } from 'playwright-core';
import { obtain, onPath } from './obtain.js';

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

export async function launchBrowser(): Promise<Browser> {
  const advice = 'Put it on PATH, or name it in CHROMIUM_PATH.';
  const executablePath =
    process.env.CHROMIUM_PATH ||
    (await obtain({ name: 'Chromium', advice }, [() => onPath(NAMES)]));
  return chromium.launch({ executablePath, args: OFFLINE });
}
