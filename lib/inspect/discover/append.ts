import { isDeepStrictEqual } from 'node:util';
import { isMap, parseDocument } from 'yaml';
import { z } from 'zod';
import { messageOf, UsageError } from '../../util/errors.js';
import { decodeText } from '../../util/text.js';
import { parseJson } from '../../util/values.js';
import { parseYaml } from '../../util/yaml.js';
import { appendToList, editYaml } from '../../util/yaml-edit.js';
import { parseConfig } from '../../config/load.js';
import type { Proposal } from './merge.js';
import { listItems } from './print.js';

const KEY = 'certificates';
const contentSchema = z.looseObject({ [KEY]: z.array(z.unknown()).nullish() });

/** Throws a `UsageError` unless the outcome loads, and holds all that the file did and the new entries. */
export function withCertificates(
  bytes: Buffer,
  file: string,
  proposals: readonly Proposal[],
): Buffer {
  const json = proposals.map(({ entry }) => JSON.stringify(entry));
  const changed = editYaml(bytes, (text) => {
    const root = parseDocument(text, { uniqueKeys: false }).contents;
    return isMap(root) ? appendToList(text, root, KEY, { json, lines: listItems(proposals) }) : [];
  });

  const before = contentSchema.parse(parseYaml(decodeText(bytes), file).value);
  const added = json.map(parseJson);
  const wanted = { ...before, [KEY]: [...(before[KEY] ?? []), ...added] };
  if (!says(decodeText(changed), wanted)) {
    throw new UsageError(
      `cannot add to ${KEY} in ${file} and leave the rest as it is; write that list out in full, with no alias of it or for it`,
    );
  }
  try {
    parseConfig(decodeText(changed), file);
  } catch (error) {
    const faults = messageOf(error);
    throw new UsageError(`nothing was added, since ${file} would then not load:\n${faults}`);
  }
  return changed;
}

function says(text: string, wanted: object): boolean {
  try {
    return isDeepStrictEqual(parseYaml(text, '').value, wanted);
  } catch {
    return false;
  }
}
