export const bundleKeys = {};
