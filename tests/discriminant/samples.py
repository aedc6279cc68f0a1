"""Simulated groups, and slow but plain versions of what the library does quickly."""

import numpy as np
import pandas as pd


def groups(sizes=(20, 25, 15), p=5, shift=1.0, seed=0):
    """Correlated normal variables, of which the first three differ between groups."""
    random = np.random.default_rng(seed)
    codes = random.permutation(np.repeat(np.arange(len(sizes)), sizes))
    values = random.standard_normal((len(codes), p)) + random.standard_normal((len(codes), 1)) / 2
    values[:, :3] += shift * random.standard_normal((len(sizes), min(p, 3)))[codes]
    frame = pd.DataFrame(values, columns=[f"x{at}" for at in range(p)])
    return frame.assign(g=np.array(list("abcdefgh"))[codes])


def wilks(frame, columns):
    if not columns:
        return 1.0
    within = (frame[columns] - frame.groupby("g")[columns].transform("mean")).to_numpy()
    total = (frame[columns] - frame[columns].mean()).to_numpy()
    return np.linalg.det(within.T @ within) / np.linalg.det(total.T @ total)
