import { type AddCommand, examples } from '../command.js';

export const addPlan: AddCommand = (program, { sweep }) => {
  program
    .command('plan')
    .summary('show what reconcile would write, and why')
    .description('Shows what reconcile would write now, and why. Never writes.')
    .addHelpText(
      'after',
      examples(
        { does: 'Try a change of configuration before it is used', run: 'plan --config next.yaml' },
        {
          does: 'List the objects that would change',
          run: "plan -o json | jq -r '.results[].actions[].object'",
        },
      ),
    )
    .action(async () => {
      await sweep({ kind: 'reconcile', plan: true });
    });
};
