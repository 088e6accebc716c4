import { isScalar, type Pair, parseDocument, visit, type YAMLMap } from 'yaml';
import { losslessly } from '../../../../util/text.js';
import type { Tokens } from './issuer.js';

interface Splice {
  readonly from: number;
  readonly to: number;
  readonly put: string;
}

/**
 * Gives the new tokens to every user that holds the old refresh token, and keeps every other byte.
 * A layout that it does not know comes back wrong or unchanged, so read the result.
 */
export function withTokens(bytes: Buffer, old: string, tokens: Tokens): Buffer {
  const { text, encode } = losslessly(bytes);
  const splices: Splice[] = [];
  visit(parseDocument(text, { schema: 'failsafe', uniqueKeys: false }), {
    Map(_, map) {
      const holder = pairOf(map, 'refresh-token');
      if (!isScalar(holder?.value) || holder.value.value !== old) return;
      const { idToken, refreshToken } = tokens;
      if (refreshToken) splices.push(...replacing(text, holder, refreshToken));
      if (!idToken) return;
      const present = pairOf(map, 'id-token');
      splices.push(
        ...(present ? replacing(text, present, idToken) : adding(text, map, holder, idToken)),
      );
    },
  });
  return encode(
    splices
      .toSorted((a, b) => b.from - a.from)
      .reduce((soFar, { from, to, put }) => soFar.slice(0, from) + put + soFar.slice(to), text),
  );
}

function pairOf(map: YAMLMap, name: string): Pair | undefined {
  return map.items.findLast(({ key }) => isScalar(key) && key.value === name);
}

function replacing(text: string, { value }: Pair, token: string): Splice[] {
  if (!isScalar(value) || !value.range) return [];
  const [from, end] = value.range;
  const to = from + text.slice(from, end).trimEnd().length;
  return [{ from, to, put: (from === to ? ' ' : '') + JSON.stringify(token) }];
}

function adding(text: string, map: YAMLMap, { key }: Pair, idToken: string): Splice[] {
  if (!isScalar(key) || !key.range) return [];
  const [from] = key.range;
  const indent = text.slice(text.lastIndexOf('\n', from) + 1, from);
  const separator = map.flow ? ', ' : (text.includes('\r\n') ? '\r\n' : '\n') + indent;
  return [{ from, to: from, put: `"id-token": ${JSON.stringify(idToken)}${separator}` }];
}
