/** Lets one piece of work at a time have a key, in the order of asking. */
export interface Locks {
  /** A point in time, to be given to `hold`. */
  moment(): number;
  /** `overtaken` says that someone has had the key after `since`, so that what was read then is old. */
  hold<T>(key: string, since: number, work: (overtaken: boolean) => Promise<T>): Promise<T>;
}

/** It remembers every key, so it suits a small set of them. */
export function createLocks(): Locks {
  /** For each key, the moment at which the last in line gives it back. */
  const released = new Map<string, Promise<number>>();
  let releases = 0;
  return {
    moment: () => releases,
    hold(key, since, work) {
      const result = (released.get(key) ?? Promise.resolve(0)).then((at) => work(at > since));
      const release = (): number => ++releases;
      released.set(key, result.then(release, release));
      return result;
    },
  };
}
