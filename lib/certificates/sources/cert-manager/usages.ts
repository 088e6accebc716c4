// cert-manager's names for what a certificate may be used for.

import { CLIENT_AUTH, KEY_USAGE, SERVER_AUTH } from '../../../pki/certificate.js';

const KEY_USAGES: Readonly<Record<string, number>> = {
  signing: KEY_USAGE.digitalSignature,
  'digital signature': KEY_USAGE.digitalSignature,
  'content commitment': 0x40,
  'key encipherment': KEY_USAGE.keyEncipherment,
  'data encipherment': 0x10,
  'key agreement': 0x08,
  'cert sign': KEY_USAGE.certSign,
  'crl sign': 0x02,
  'encipher only': 0x01,
};

const PURPOSES: Readonly<Record<string, string>> = {
  any: '2.5.29.37.0',
  'server auth': SERVER_AUTH,
  'client auth': CLIENT_AUTH,
  'code signing': '1.3.6.1.5.5.7.3.3',
  'email protection': '1.3.6.1.5.5.7.3.4',
  's/mime': '1.3.6.1.5.5.7.3.4',
  'ipsec end system': '1.3.6.1.5.5.7.3.5',
  'ipsec tunnel': '1.3.6.1.5.5.7.3.6',
  'ipsec user': '1.3.6.1.5.5.7.3.7',
  timestamping: '1.3.6.1.5.5.7.3.8',
  'ocsp signing': '1.3.6.1.5.5.7.3.9',
};

export const USAGES = [...Object.keys(KEY_USAGES), ...Object.keys(PURPOSES)];
const DEFAULT_USAGES = ['digital signature', 'key encipherment'];

export function usagesOf(
  usages: readonly string[] = DEFAULT_USAGES,
  isCa: boolean,
): { keyUsage: number; extendedKeyUsages: string[] } {
  return {
    keyUsage: usages.reduce<number>(
      (bits, usage) => bits | (KEY_USAGES[usage] ?? 0),
      isCa ? KEY_USAGE.certSign : 0,
    ),
    extendedKeyUsages: [...new Set(usages.flatMap((usage) => PURPOSES[usage] ?? []))],
  };
}
