import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import type { TestContext } from 'vitest';
import { startFront } from './front.js';
import type { Scenario, ScenarioOptions } from './scenario.js';
import { startVault } from './vault.js';

interface Fixtures extends Pick<TestContext, 'onTestFinished'> {
  scenario(options?: ScenarioOptions): Promise<Scenario>;
}

/** A certificate under a Vault of its own, whose requests are counted. */
export async function underVault(
  folder: string,
  { scenario, onTestFinished }: Fixtures,
  options: ScenarioOptions = {},
) {
  const vault = await startVault(folder);
  onTestFinished(() => vault.stop());
  const front = await startFront(vault.address);
  onTestFinished(front.stop);
  const auth = { tokenFile: './token' };
  const issuer = { vault: { address: front.url, mount: 'pki', role: 'webhooks', auth } };
  const made = await scenario({ lag: 0, ...options, settings: { issuer, ...options.settings } });
  const token = await vault.token();
  await writeFile(join(made.cli.folder, 'token'), `${token}\r\n`);
  const signatures = async (work: () => Promise<unknown>) =>
    (await front.during(work)).filter(({ url }) => url.includes('/sign/')).length;
  return { ...made, vault, front, issuer, token, signatures };
}
