import { InvalidArgumentError, Option } from 'commander';
import { type KmsKeyName, parseKmsKey } from '../../../lib/issuers/aws-kms/settings.js';
import { IssuerError } from '../../../lib/issuers/pacer.js';
import { MAX_COMMON_NAME } from '../../../lib/pki/spec.js';
import { DAY, parseDuration } from '../../../lib/util/time.js';
import { type AddCommand, examples, parsed } from '../command.js';

interface Flags {
  readonly keyId: KmsKeyName;
  readonly commonName: string;
  readonly organization?: string;
  readonly duration: number;
  readonly request?: boolean;
}

function namePart(text: string): string {
  if (text.trim() !== '' && text.length <= MAX_COMMON_NAME) return text;
  throw new InvalidArgumentError(`Use 1 to ${MAX_COMMON_NAME} characters.`);
}

function lifetime(text: string): number {
  const duration = parsed(parseDuration, text);
  if (duration >= DAY) return duration;
  throw new InvalidArgumentError('The least is 1d.');
}

export const addKmsCa: AddCommand = (program, { host, conclude }) => {
  program
    .command('kms-ca')
    .summary('make the CA certificate for a key in AWS KMS')
    .description(
      'Prints a root certificate for issuer.awsKms, signed by the key itself, or a request for your own CA to sign. It takes no configuration and contacts no cluster.',
    )
    .requiredOption('--key-id <arn>', 'the key: its ARN, ID or alias', (text) =>
      parsed(parseKmsKey, text),
    )
    .option('--common-name <name>', "the CA's CN", namePart, 'Webhook CA')
    .option('--organization <name>', "the CA's O", namePart)
    .addOption(
      new Option('--duration <time>', 'how long the certificate lasts')
        .argParser(lifetime)
        .default(3650 * DAY, '3650d'),
    )
    .addOption(new Option('--request', 'print a signing request instead').conflicts('duration'))
    .addHelpText(
      'after',
      examples(
        { does: 'A root of its own', run: 'kms-ca --key-id alias/webhooks > ca.pem' },
        {
          does: "An intermediate under your organisation's root",
          run: 'kms-ca --key-id alias/webhooks --request > ca.csr',
        },
      ),
    )
    .action(async ({ keyId: key, commonName, organization, duration, request = false }: Flags) => {
      const { makeKmsCa } = await import('../../../lib/issuers/aws-kms/key.js');
      const order = { key, subject: { commonName, organization }, duration, request };
      try {
        host.stdout.write(await makeKmsCa(order, host.clock, host.signal));
      } catch (error) {
        if (!(error instanceof IssuerError)) throw error;
        host.stderr.write(`error: ${error.message}\n`);
        conclude('failed');
      }
    });
};
