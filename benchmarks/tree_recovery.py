"""How often `search_trees` ranks the generating tree first."""

import numpy as np
import pandas as pd

import polytomy


def random_tree(rng, labels):
    """Mostly two branches a node, sometimes three."""
    if len(labels) == 1:
        return labels[0]
    cuts = np.sort(rng.choice(np.arange(1, len(labels)), 1 + (len(labels) > 2 and rng.random() < 0.25), replace=False))
    return [random_tree(rng, part.tolist()) for part in np.split(np.array(labels), cuts)]


def descend(rng, tree, features, clear, rows):
    """Like Kruschke's, clear splits have slopes of length 5 and cut through their rows. Others may be nearly flat."""
    if not isinstance(tree, list):
        return np.full(len(features), tree, dtype=object)
    slopes = rng.normal(0, 1.5, (features.shape[1], len(tree)))
    centre = features[rows].mean(axis=0) if clear and rows.any() else 0
    log_odds = (features - centre) @ (np.linalg.qr(slopes)[0] * 5 / np.sqrt(2) if clear else slopes)
    branch = (log_odds + rng.gumbel(size=log_odds.shape)).argmax(axis=1)
    return np.choose(
        branch, [descend(rng, child, features, clear, rows & (branch == i)) for i, child in enumerate(tree)]
    )


def unordered(tree):
    return frozenset(map(unordered, tree)) if isinstance(tree, list) else tree


def recovered(categories, seed, clear=True, rows=2000):
    """Whether the generating tree came first, and the probability that the search gave its first tree."""
    rng = np.random.default_rng(seed)
    tree = random_tree(rng, rng.permutation(list("abcdefghijkl"[:categories])).tolist())
    features = rng.standard_normal((rows, 3))
    data = pd.DataFrame(features).add_prefix("x").assign(y=descend(rng, tree, features, clear, np.ones(rows, bool)))
    best = polytomy.search_trees("y ~ .", data, top=1).iloc[0]
    return unordered(best["tree"]) == unordered(tree), best.get("at_most", best["probability"])


if __name__ == "__main__":
    for categories, clear, runs in ((6, True, 50), (6, False, 50), (9, True, 20)):
        found, expected = np.sum([recovered(categories, seed, clear) for seed in range(runs)], axis=0)
        kind = "clear" if clear else "random"
        print(
            f"K = {categories}, {kind} splits: {found:.0f} of {runs}; its probabilities expect {expected:.1f}",
            flush=True,
        )
