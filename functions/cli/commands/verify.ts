import { InvalidArgumentError } from 'commander';
import { type AddCommand, examples } from '../command.js';

/** As `status -o json` gives it, or `openssl x509 -fingerprint -sha256`. */
function parseFingerprint(text: string): string {
  const digits = text
    .trim()
    .toLowerCase()
    .replace(/^sha256( fingerprint=|:)/, '')
    .replaceAll(':', '');
  if (/^[\da-f]{64}$/.test(digits)) return digits;
  throw new InvalidArgumentError(
    "Give the SHA-256 of the CA's certificate, in 64 hexadecimal digits.",
  );
}

export const addVerify: AddCommand = (program, { sweep }) => {
  program
    .command('verify')
    .summary('prove that a CA is no longer trusted')
    .description(
      'Looks at every caBundle, trust bundle and certificate. Succeeds only if every cluster answers, and none has that CA. Never writes.',
    )
    .requiredOption(
      '--absent-ca <sha256>',
      "the fingerprint of the CA's certificate",
      parseFingerprint,
    )
    .addHelpText(
      'after',
      examples({
        does: 'After rotate --all --ca and retire --all',
        run: 'verify --absent-ca "$(openssl x509 -in leaked.pem -noout -fingerprint -sha256)"',
      }),
    )
    .action(async ({ absentCa }: { absentCa: string }) => {
      await sweep({ kind: 'verify', absentCa });
    });
};
