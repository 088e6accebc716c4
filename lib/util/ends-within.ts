/** Whether the work ended in that many milliseconds. If not it goes on, with nobody waiting. */
export async function endsWithin(work: Promise<unknown>, limit?: number): Promise<boolean> {
  let timer: NodeJS.Timeout | undefined;
  const late = new Promise<boolean>((resolve) => {
    if (limit !== undefined) timer = setTimeout(resolve, Math.max(limit, 0), false);
  });
  try {
    return await Promise.race([work.then(() => true), late]);
  } finally {
    clearTimeout(timer);
  }
}
