import { isScalar, parseDocument, visit } from 'yaml';
import { editYaml, pairNamed, setKey, type Splice } from '../../../../util/yaml-edit.js';
import type { Tokens } from './issuer.js';

/** Gives the new tokens to every user that holds the old refresh token. */
export function withTokens(bytes: Buffer, old: string, { idToken, refreshToken }: Tokens): Buffer {
  return editYaml(bytes, (text) => {
    const splices: Splice[] = [];
    visit(parseDocument(text, { schema: 'failsafe', uniqueKeys: false }), {
      Map(_, map) {
        const held = pairNamed(map, 'refresh-token')?.value;
        if (!isScalar(held) || held.value !== old) return;
        if (refreshToken) splices.push(...setKey(text, map, 'refresh-token', refreshToken));
        if (idToken) splices.push(...setKey(text, map, 'id-token', idToken));
      },
    });
    return splices;
  });
}
