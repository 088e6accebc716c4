import { type AddCommand, examples } from '../command.js';

export const addVerify: AddCommand = (program, { host, flags, conclude }) => {
  program
    .command('verify')
    .summary('prove that a CA is no longer trusted')
    .description(
      'Looks at every caBundle, trust bundle and certificate. Fails unless every cluster answers, and none has that CA. A fingerprint of which there is no trace is Unknown. Never writes.',
    )
    .requiredOption(
      '--absent-ca <file|sha256>',
      "the CA's certificate: a PEM file, or its fingerprint",
    )
    .addHelpText(
      'after',
      examples({
        does: 'After rotate --all --ca and retire --all',
        run: 'verify --absent-ca leaked.pem',
      }),
    )
    .action(async ({ absentCa }: { absentCa: string }) => {
      const { verify } = await import('../verify.js');
      conclude(await verify(absentCa, flags(), host));
    });
};
