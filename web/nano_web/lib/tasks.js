// Helpers for work that takes a while.

/** Returns a function that runs `work`, never twice at once. Calls that come meanwhile lead to one more run. */
export function coalesce(work) {
  let isRunning = false;
  let isWanted = false;
  return async () => {
    isWanted = true;
    if (isRunning) return;
    isRunning = true;
    try {
      while (isWanted) {
        isWanted = false;
        await work();
      }
    } finally {
      isRunning = false;
    }
  };
}
