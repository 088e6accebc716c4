import { escaped } from '../util/words.js';
import { printYaml } from '../util/yaml-print.js';

/** YAML if that is the format, and JSON otherwise. Both hold the same data. */
export function formatData(data: object, format = 'json'): string {
  // JSON.stringify leaves some characters as they are that a terminal would obey.
  const json = JSON.stringify(data, null, 2);
  return format === 'yaml' ? printYaml(JSON.parse(json)) : `${escaped(json)}\n`;
}
