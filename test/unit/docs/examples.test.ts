import { expect, it } from 'vitest';
import { stringify } from 'yaml';
import { parseConfig } from '../../../lib/config/load.js';
import { blocks, PAGES, read } from './manual.js';

/** A block that is not certrotor's says whose it is in its first line, so none is passed over by accident. */
const OTHER_FILE = /^# (Chart|(your chart's )?values|prometheus|alertmanager)\.ya?ml\n/;
const CERTIFICATE = { name: 'example', secret: 'example/tls', service: 'example/webhook' };

const examples = PAGES.flatMap((page) =>
  blocks(read(page), 'yaml').map((text, index) => ({ page, number: index + 1, text })),
);

/** A fragment with no job of its own gets a certificate. */
function completed(text: string): string {
  const hasJob = /^(certificates|discovery|certManager|trustBundles|csrApprovals):/m.test(text);
  return hasJob ? text : `${text}${stringify({ certificates: [CERTIFICATE] })}`;
}

it.each(examples.filter(({ text }) => !OTHER_FILE.test(text)))(
  'YAML example $number of $page loads',
  ({ page, text }) => {
    expect(() => parseConfig(completed(text), page)).not.toThrow();
  },
);
