import { type DestinationStream, type Logger, pino } from 'pino';

/** JSON lines. Log messages, never error objects: those may carry a request with its headers. */
export function createLog(destination: DestinationStream): Logger {
  return pino(
    {
      base: undefined,
      timestamp: pino.stdTimeFunctions.isoTime,
      formatters: { level: (level) => ({ level }) },
    },
    destination,
  );
}
