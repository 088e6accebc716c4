// What a document means once its aliases and merges are followed. Its size has been checked.

import {
  type Alias,
  isAlias,
  isMap,
  isNode,
  isScalar,
  isSeq,
  type Node,
  type Pair,
  type Scalar,
} from 'yaml';

export type KeyPath = readonly PropertyKey[];
export type Anchors = ReadonlyMap<Alias, Node>;
export type ScalarReader = (scalar: Scalar, path: KeyPath) => unknown;

interface Tree {
  value(): unknown;
  /** Where a path is missing there is no node, and the offset is that of its nearest parent. */
  find(path: KeyPath): { readonly node: unknown; readonly offset: number };
}

export function isMerge({ key }: Pair): boolean {
  return isScalar(key) && typeof key.value === 'symbol';
}

export function offsetOf(node: unknown): number {
  return isNode(node) ? (node.range?.[0] ?? 0) : 0;
}

export function treeOf(root: unknown, anchors: Anchors, asKubectl?: ScalarReader): Tree {
  const resolve = (node: unknown): unknown => (isAlias(node) ? anchors.get(node) : node);

  /** In YAML a mapping's own key beats a merged one. To kubectl, whichever is written last wins. */
  function pairsOf(written: unknown): Map<string, Pair> {
    const node = resolve(written);
    if (isSeq(node)) return new Map(node.items.toReversed().flatMap((each) => [...pairsOf(each)]));
    const pairs = new Map<string, Pair>();
    for (const pair of isMap(node) ? node.items : []) {
      const key = resolve(pair.key);
      if (isMerge(pair)) {
        for (const [name, merged] of pairsOf(pair.value))
          if (asKubectl || !pairs.has(name)) pairs.set(name, merged);
      } else if (isScalar(key)) {
        pairs.set(String(key.value), pair);
      }
    }
    return pairs;
  }

  function valueOf(written: unknown, path: KeyPath): unknown {
    const node = resolve(written);
    if (isScalar(node)) return asKubectl ? asKubectl(node, path) : node.value;
    if (isSeq(node)) return node.items.map((item, index) => valueOf(item, [...path, index]));
    if (!isMap(node)) return null;
    return Object.fromEntries(
      Array.from(pairsOf(node), ([key, { value }]) => [key, valueOf(value, [...path, key])]),
    );
  }

  return {
    value: () => valueOf(root, []),
    find(path) {
      let node = root;
      let offset = offsetOf(root);
      for (const step of path) {
        if (isSeq(node) && typeof step === 'number') {
          offset = offsetOf(node.items[step]);
          node = resolve(node.items[step]);
        } else {
          const pair = pairsOf(node).get(String(step));
          if (!pair) return { node: undefined, offset };
          offset = offsetOf(pair.key);
          node = resolve(pair.value);
        }
      }
      return { node, offset };
    },
  };
}
