// Loaded by a child whose stdin is a pipe. The kernel closes that however the parent ends.
process.stdin
  .on('end', () => process.exit())
  .resume()
  .unref();
